// Package mllp owns MLLP: its frames, the source that answers them and the destination that sends them.
package mllp

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"ebb/engine/format"
	"ebb/engine/format/hl7"
)

const (
	readBuffer = 32 << 10
	headKept   = 4 << 10 // of a frame that is not kept: enough to answer it by its control id
	lookahead  = 16      // how far past a 0B a header is looked for

	// In release 2 of MLLP, a frame with only one of these bytes says whether the last frame was stored.
	commitAck = "\x06"
	commitNak = "\x15"
)

var frameEnd = []byte{hl7.EndBlock, '\r'}

var (
	errTooLarge = errors.New("the frame is over the limit")
	errNoRoom   = errors.New("there is no memory for the frame")
	errCutShort = errors.New("a frame broke off, and the next began")
)

func appendFrame(out, body []byte) []byte {
	out = append(out, hl7.StartBlock)
	out = append(out, body...)
	return append(out, frameEnd...)
}

// frameReader reads frames. 1C 0D ends one. 0B is also the vertical tab, which word processors put in reports, so
// within a frame it begins the next only if an HL7 header or the end of a frame follows.
type frameReader struct {
	in      *bufio.Reader
	limit   int64
	reserve func(size int) bool // nil, or asked as a frame grows
	noTabs  bool                // the format has no vertical tab, so any 0B begins a frame
	inside  bool                // a frame has begun and not ended
	stray   bool                // more than white space has come since the last frame
}

func newFrameReader(r io.Reader, limit int64, reserve func(size int) bool) *frameReader {
	return &frameReader{in: bufio.NewReaderSize(r, readBuffer), limit: limit, reserve: reserve}
}

// next returns the next frame's body, which is the caller's to keep. With errTooLarge or errNoRoom the frame was read
// to its end and only its head is returned. The reader can go on after those, and after errCutShort.
func (r *frameReader) next() ([]byte, error) {
	if err := r.begin(); err != nil {
		return nil, err
	}
	var (
		body    []byte
		refusal error
	)
	for r.inside {
		part, err := r.part()
		if errors.Is(err, errCutShort) && len(body) == 0 {
			_, _ = r.in.Discard(1) // only a 0B too many
			continue
		}
		if err != nil {
			return nil, err
		}
		size := len(body) + len(part)
		switch {
		case refusal != nil:
			continue
		case int64(size) > r.limit:
			refusal = errTooLarge
		case r.reserve != nil && !r.reserve(size):
			refusal = errNoRoom
		case size > cap(body) && len(body) > 0:
			// append grows large slices by a quarter, which would copy a frame five times over.
			body = append(make([]byte, 0, min(2*int64(size), r.limit)), body...)
		}
		if refusal != nil {
			head := make([]byte, 0, headKept)
			head = append(head, body[:min(len(body), headKept)]...)
			body = append(head, part[:min(len(part), headKept-len(head))]...)
			continue
		}
		body = append(body, part...)
	}
	return body, refusal
}

func (r *frameReader) begin() error {
	for {
		b, err := r.in.ReadByte()
		if err != nil {
			return err
		}
		if b == hl7.StartBlock {
			r.inside, r.stray = true, false
			return nil
		}
		r.stray = r.stray || b > ' '
	}
}

// peek returns all that is buffered, which is at least n bytes.
func (r *frameReader) peek(n int) ([]byte, error) {
	_, err := r.in.Peek(n)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return r.buffered(), err
}

// part returns more of the frame's body, valid until the next read.
func (r *frameReader) part() ([]byte, error) {
	part, err := r.peek(len(frameEnd))
	if err == nil && part[0] == hl7.StartBlock {
		err = r.checkTab()
		part = r.buffered()
	}
	if err != nil {
		return nil, err
	}
	whole := true // part is all that is buffered
	if i := bytes.IndexByte(part[1:], hl7.StartBlock); i >= 0 {
		part, whole = part[:1+i], false
	}
	used := len(part)
	if i := bytes.Index(part, frameEnd); i >= 0 {
		part, used = part[:i], i+len(frameEnd)
		r.inside = false
	} else if whole && part[used-1] == hl7.EndBlock {
		used-- // the next byte says whether this one is data
		part = part[:used]
	}
	_, err = r.in.Discard(used)
	return part, err
}

// checkTab returns errCutShort if the 0B that comes next begins a frame. It never waits for more than the frame's end.
func (r *frameReader) checkTab() error {
	for n := 2; ; n++ {
		text, err := r.peek(n)
		if err != nil {
			return err
		}
		text = text[1:n]
		if r.noTabs || beginsFrame(text) {
			return errCutShort
		}
		if n == lookahead || bytes.Contains(text, frameEnd) {
			return nil
		}
	}
}

// beginsFrame reports whether text, which follows a 0B, starts a message or an empty frame.
func beginsFrame(text []byte) bool {
	if bytes.HasPrefix(text, frameEnd) {
		return true
	}
	text = bytes.TrimLeft(text, "\r\n\t\v "+format.BOM)
	// "MSH|^~": a line of a report may start with the same letters, as in "MSH-2 is absent".
	const punctuation = "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"
	isHeader := hl7.IsHeader(text) || hl7.IsEnvelope(text)
	return isHeader && len(text) >= 6 && len(bytes.Trim(text[3:6], punctuation)) == 0
}

// ready reports whether next would return without waiting.
func (r *frameReader) ready() bool {
	_, rest, _ := bytes.Cut(r.buffered(), []byte{hl7.StartBlock})
	return bytes.Contains(rest, frameEnd)
}

func (r *frameReader) buffered() []byte {
	b, _ := r.in.Peek(r.in.Buffered())
	return b
}
