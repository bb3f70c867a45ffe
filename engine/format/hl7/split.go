package hl7

import (
	"bytes"
	"fmt"

	"ebb/engine/format"
)

// lookahead is enough of a line to tell what it is, and to read a trailer's count.
const lookahead = 32

// splitter reads its input a line at a time.
type splitter struct {
	*format.Scanner
	codec     codec
	fromUTF16 bool
	previewed bool // the envelopes in the rest of the input have been checked
	envelopes envelopes

	separator     byte // the field separator of the open message; 0 between messages
	framed        bool // inside an MLLP frame
	needsFrameEnd bool // the open message, or the next, is whole only if its frame ends
	wrapped       bool // an envelope or a frame has been dropped
	loose         bool // text that is in no message has been gathered
	looseSegment  bool // some of that text is a segment
}

// Scan emits each message's exact bytes, less MLLP framing and batch envelopes. Other text stays in front of the
// message that follows it. If none follows, or the text has segments, it is emitted alone, and Parse refuses it.
func (c codec) Scan(s *format.Scanner) {
	h := splitter{Scanner: s, codec: c, fromUTF16: s.DecodeUTF16()}
	if endsInTrailer(s) { // a batch need not have a header
		h.preview()
	}
	h.scan()
}

func endsInTrailer(s *format.Scanner) bool {
	tail := s.Tail(512)
	return bytes.Contains(tail, []byte("BTS")) || bytes.Contains(tail, []byte("FTS"))
}

func (h *splitter) scan() {
	for !h.Stopped() && len(h.Peek(lookahead)) > 0 {
		h.line()
	}
	if err := h.envelopes.end(); err != nil {
		h.RefuseRest(err)
	}
	switch {
	case h.separator != 0 && h.needsFrameEnd:
		h.refuseMessage("its MLLP frame does not end")
	case h.separator != 0:
		h.endMessage()
	case h.loose, h.Size() > 0 && !h.wrapped:
		h.Emit(h.Finish())
	}
}

// preview refuses the rest of the input if a batch in it is cut short or miscounted.
func (h *splitter) preview() {
	if h.previewed {
		return
	}
	h.previewed = true
	ahead := *h
	h.Preview(func(s *format.Scanner) {
		ahead.Scanner, ahead.fromUTF16 = s, false
		ahead.scan()
	})
}

// line consumes at least one byte, from the start of a line, or stops the scan.
func (h *splitter) line() {
	text := h.Peek(lookahead)
	text = text[:min(len(text), lookahead)] // so that how much is buffered decides nothing
	start := bytes.TrimLeft(bytes.TrimPrefix(text, []byte(format.BOM)), " \t")
	indent := len(text) - len(start)
	switch {
	case text[0] == StartBlock && LineEnd(text) == 1: // alone on its line, as some loggers write it
		h.Skip(1)
		h.framed = true
		h.needsFrameEnd = h.needsFrameEnd || h.separator == 0
	case len(start) > 0 && start[0] == StartBlock && opensFrame(start[1:]):
		if h.separator != 0 && h.needsFrameEnd {
			h.refuseMessage("another MLLP frame begins before its own ends")
		}
		h.endMessage()
		h.dropBlank()
		h.Skip(indent + 1)
		h.framed, h.needsFrameEnd, h.wrapped = true, true, true
	case text[0] == EndBlock && (h.framed || h.separator != 0):
		h.endMessage()
		h.Skip(1)
		h.skipLineEnds()
		h.framed, h.needsFrameEnd, h.wrapped = false, false, true
	case IsHeader(start) && h.beginsMessage(start):
		h.beginMessage(start[3])
		h.Take(indent + len("MSH|"))
		h.takeLines()
	case IsEnvelope(start) && h.isEnvelope(start):
		h.envelope(string(start[:LineEnd(start)]))
	default:
		if h.separator == 0 && len(start) > 3 && isDelimiter(start[3]) && standardSegments[string(start[:3])] {
			h.looseSegment = true
		}
		h.takeLines()
	}
}

func opensFrame(next []byte) bool {
	next = bytes.TrimPrefix(next, []byte(format.BOM))
	return IsHeader(next) || IsEnvelope(next)
}

// beginsMessage tells a header from a line of a report that starts like "MSH-2".
func (h *splitter) beginsMessage(line []byte) bool {
	return h.separator == 0 || line[3] == h.separator || declaresDelimiters(line)
}

func (h *splitter) isEnvelope(line []byte) bool {
	switch {
	case line[1] == 'H':
		return line[3] == h.separator || declaresDelimiters(line)
	case h.separator == 0:
		return h.wrapped || h.Count() > 0
	case LineEnd(line) == 3:
		return h.wrapped
	}
	return line[3] == h.separator
}

// declaresDelimiters reports whether a header goes on with punctuation, as its second field must.
func declaresDelimiters(line []byte) bool {
	return len(line) >= 7 && isDelimiter(line[4]) && isDelimiter(line[5]) && isDelimiter(line[6])
}

func (h *splitter) beginMessage(separator byte) {
	h.endMessage()
	if h.looseSegment { // the end of some other message, which must not become part of this one
		h.Emit(h.Finish())
	} else if h.loose {
		const note = "message %d has text before its MSH segment; the text is stored with it, and not sent over MLLP"
		h.Note(fmt.Sprintf(note, h.Count()+1))
	}
	h.separator, h.loose, h.looseSegment = separator, false, false
	h.envelopes.addMessage()
}

func (h *splitter) endMessage() {
	if h.separator == 0 {
		return
	}
	h.separator = 0
	message, err := h.Finish()
	if err == nil && h.fromUTF16 {
		message, err = h.codec.fromUTF16(message)
		if err != nil {
			err = &format.IncompleteError{Cause: fmt.Errorf("message %d is UTF-16, and %w", h.Count(), err)}
		}
	}
	h.Emit(message, err)
}

// refuseMessage emits an error in place of the open message.
func (h *splitter) refuseMessage(why string) {
	h.separator = 0
	_, _ = h.Finish() // only to count it
	h.Emit(nil, &format.IncompleteError{Cause: fmt.Errorf("message %d is cut short: %s; send it again whole", h.Count(), why)})
}

// dropBlank forgets blank lines that belong to no message.
func (h *splitter) dropBlank() {
	if !h.loose {
		h.Drop()
	}
}

// envelope checks and drops a header or a trailer, of which line is the start.
func (h *splitter) envelope(line string) {
	if err := h.envelopes.add(line); err != nil {
		h.RefuseRest(err)
	}
	h.endMessage()
	h.dropBlank()
	h.wrapped = true
	for text := h.Peek(1); len(text) > 0; text = h.Peek(1) {
		end := h.lineEnd(text)
		h.Skip(end)
		if end < len(text) {
			break
		}
	}
	h.skipLineEnds()
	if !h.Stopped() {
		h.preview()
	}
}

func (h *splitter) skipLineEnds() {
	for text := h.Peek(1); len(text) > 0 && isLineEnd(text[0]); text = h.Peek(1) {
		h.Skip(1)
	}
}

// lineEnd returns the offset in text of a line end or the end of the frame.
func (h *splitter) lineEnd(text []byte) int {
	end := LineEnd(text)
	if h.framed {
		if i := bytes.IndexByte(text[:end], EndBlock); i >= 0 {
			return i
		}
	}
	return end
}

// takeLines gathers the rest of this line, and with it the buffered lines that
// plainly go on with the message, so that most messages are copied in one piece.
func (h *splitter) takeLines() {
	for {
		text := h.Peek(2 * lookahead)
		n, ended := h.plainLines(text)
		if at := embeddedHeader(text[:n]); at >= 0 && h.separator != 0 {
			h.Take(at)
			h.refuseMessage("another message begins in the middle of one of its segments")
			return
		}
		ended = ended || len(text) < 2*lookahead
		if !ended {
			n -= lookahead // a header may lie across the end of the buffer
		}
		if h.separator == 0 && !h.loose {
			h.loose = len(bytes.Trim(text[:n], " \t\r\n\x00\x1a"+format.BOM)) > 0
		}
		h.Take(n)
		if ended {
			return
		}
	}
}

// plainLines returns how much of text takeLines can gather, and whether that ends with a line.
func (h *splitter) plainLines(text []byte) (n int, ended bool) {
	for {
		n += h.lineEnd(text[n:])
		if n == len(text) {
			return n, false
		}
		if text[n] == EndBlock {
			return n, true
		}
		n++
		if h.separator == 0 || !isPlain(text[n:]) {
			return n, true
		}
	}
}

// isPlain reports whether a line is known to be neither a header, an envelope nor framing.
func isPlain(line []byte) bool {
	return len(line) > 3 && line[0] > ' ' && line[0] != format.BOM[0] && !IsHeader(line) && !IsEnvelope(line)
}

// embeddedHeader returns where a header, or the frame that holds it, starts in text, or -1.
func embeddedHeader(text []byte) int {
	for from := 0; ; {
		i := bytes.IndexByte(text[from:], 'H') // which MSH, BHS and FHS all have
		if i < 0 {
			return -1
		}
		i += from
		from = i + 1
		for at := max(i-2, 0); at < i; at++ {
			if isWholeHeader(text[at:]) {
				before := bytes.TrimSuffix(text[:at], []byte(format.BOM))
				return len(bytes.TrimSuffix(before, []byte{StartBlock}))
			}
		}
	}
}

// isWholeHeader reports whether text starts like MSH|^~\&|, with three to five delimiters that all differ. The letters
// alone are not enough, since MSH also appears in data as the name of a coding system.
func isWholeHeader(text []byte) bool {
	if len(text) < 8 || !isDelimiter(text[3]) {
		return false
	}
	if name := string(text[:3]); name != "MSH" && name != "BHS" && name != "FHS" {
		return false
	}
	declared, _, closed := bytes.Cut(text[4:min(len(text), 10)], text[3:4])
	for i, c := range declared {
		if !isDelimiter(c) || bytes.IndexByte(declared[:i], c) >= 0 {
			return false
		}
	}
	return closed && len(declared) >= 3 && bytes.IndexByte(declared, '^') >= 0
}
