package field

import (
	"bytes"
	"fmt"
	"strconv"

	"ebb/engine/hl7"
)

// lookahead is enough of a line to tell what it is, and to read a trailer's count.
const lookahead = 32

// hl7Splitter reads its input a line at a time.
type hl7Splitter struct {
	*splitter
	note      func(string)
	separator byte // the field separator of the open message; 0 between messages
	loose     bool // text that is in no message has been gathered
	framed    bool // inside an MLLP frame
	wrapped   bool // an envelope or a frame has been dropped
	inBatch   int  // messages since the batch began
}

func (s *splitter) splitHL7(note func(string)) {
	h := hl7Splitter{splitter: s, note: note}
	for !s.stopped && len(s.peek(lookahead)) > 0 {
		h.line()
	}
	if h.separator != 0 || h.loose || s.size > 0 && !h.wrapped {
		s.emit(s.finish())
	}
}

// line consumes at least one byte, from the start of a line.
func (h *hl7Splitter) line() {
	text := h.peek(lookahead)
	text = text[:min(len(text), lookahead)] // so that how much is buffered decides nothing
	start := bytes.TrimLeft(bytes.TrimPrefix(text, []byte(hl7.BOM)), " \t")
	switch {
	case text[0] == hl7.StartBlock && hl7.LineEnd(text) == 1: // alone on its line, as some loggers write it
		h.skip(1)
		h.framed = true
	case len(start) > 0 && start[0] == hl7.StartBlock && h.opensFrame(start[1:]):
		h.endMessage()
		h.dropBlank()
		h.skip(len(text) - len(start) + 1)
		h.framed, h.wrapped = true, true
	case text[0] == hl7.EndBlock && (h.framed || h.separator != 0):
		h.endMessage()
		h.skip(1)
		h.skipLineEnds()
		h.framed, h.wrapped = false, true
	case hl7.IsHeader(start) && h.beginsMessage(start):
		h.endMessage()
		if h.loose {
			h.note(fmt.Sprintf("message %d has text before its MSH segment; the text is stored with it, and not sent over MLLP", h.count+1))
		}
		h.separator, h.loose = start[3], false
		h.inBatch++
		h.takeLines()
	case hl7.IsEnvelope(start) && h.isEnvelope(start):
		h.endMessage()
		h.dropBlank()
		h.envelope(start)
	default:
		h.takeLines()
	}
}

func (h *hl7Splitter) opensFrame(next []byte) bool {
	next = bytes.TrimPrefix(next, []byte(hl7.BOM))
	return hl7.IsHeader(next) || hl7.IsEnvelope(next)
}

// beginsMessage tells a header from a line of a report that starts like "MSH-2".
func (h *hl7Splitter) beginsMessage(line []byte) bool {
	return h.separator == 0 || line[3] == h.separator || declaresDelimiters(line)
}

func (h *hl7Splitter) isEnvelope(line []byte) bool {
	switch {
	case line[1] == 'H':
		return line[3] == h.separator || declaresDelimiters(line)
	case h.separator == 0:
		return h.wrapped || h.count > 0
	}
	return hl7.LineEnd(line) == 3 && h.wrapped || len(line) > 3 && line[3] == h.separator
}

// declaresDelimiters reports whether a header goes on with punctuation, as its second field must.
func declaresDelimiters(line []byte) bool {
	return len(line) >= 7 && len(bytes.Trim(line[4:7], "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~")) == 0
}

func (h *hl7Splitter) endMessage() {
	if h.separator != 0 {
		h.separator = 0
		h.emit(h.finish())
	}
}

// dropBlank forgets blank lines that belong to no message.
func (h *hl7Splitter) dropBlank() {
	if !h.loose {
		h.drop()
	}
}

// envelope drops the line that starts with start, and checks a batch's count.
func (h *hl7Splitter) envelope(start []byte) {
	if line := start[:hl7.LineEnd(start)]; string(line[:3]) == "BTS" && len(line) > 4 {
		count, _, _ := bytes.Cut(line[4:], line[3:4])
		if n, err := strconv.Atoi(string(bytes.Trim(count, " \x1c"))); err == nil && n != h.inBatch {
			h.note(fmt.Sprintf("the batch trailer (BTS) counts %d messages, but the batch has %d", n, h.inBatch))
		}
	}
	h.inBatch, h.wrapped = 0, true
	for text := h.peek(1); len(text) > 0; text = h.peek(1) {
		end := h.lineEnd(text)
		if h.skip(end); end < len(text) {
			break
		}
	}
	h.skipLineEnds()
}

func (h *hl7Splitter) skipLineEnds() {
	for text := h.peek(1); len(text) > 0 && (text[0] == '\r' || text[0] == '\n'); text = h.peek(1) {
		h.skip(1)
	}
}

// lineEnd returns the offset in text of a line end or the end of the frame.
func (h *hl7Splitter) lineEnd(text []byte) int {
	end := hl7.LineEnd(text)
	if h.framed {
		if i := bytes.IndexByte(text[:end], hl7.EndBlock); i >= 0 {
			return i
		}
	}
	return end
}

// takeLines gathers the rest of this line, and with it the buffered lines that
// plainly go on with the message, so that most messages are copied in one piece.
func (h *hl7Splitter) takeLines() {
	for text := h.peek(1); len(text) > 0; text = h.peek(1) {
		n, ended := 0, false
		for more := true; more; {
			n += h.lineEnd(text[n:])
			if ended = n < len(text); !ended || text[n] == hl7.EndBlock {
				break
			}
			n++
			more = h.separator != 0 && isPlain(text[n:])
		}
		if h.separator == 0 && !h.loose {
			h.loose = len(bytes.Trim(text[:n], " \t\r\n\x00\x1a"+hl7.BOM)) > 0
		}
		if h.take(text[:n]); ended {
			return
		}
	}
}

// isPlain reports whether a line is known to be neither a header, an envelope nor framing.
func isPlain(line []byte) bool {
	return len(line) > 3 && line[0] > ' ' && line[0] != hl7.BOM[0] && !hl7.IsHeader(line) && !hl7.IsEnvelope(line)
}
