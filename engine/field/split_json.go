package field

import (
	"bytes"
	"errors"

	"ebb/engine/hl7"
)

var (
	errUnclosed = errors.New("the array is not closed; the input may be cut short")
	errComma    = errors.New("the array has a comma too many or too few")
)

// jsonSplitter finds where records end by their brackets alone, and leaves the
// rest to CheckJSON, so that one bad record does not hide those after it.
type jsonSplitter struct {
	*splitter
	line int
}

func (s *splitter) splitJSON() {
	j := jsonSplitter{splitter: s, line: 1}
	if hl7.IsUTF16(s.peek(4)) {
		j.takeRest()
		j.emitRecord(1)
		return
	}
	for c, ok := j.next(); ok && !s.stopped; c, ok = j.next() {
		if c == '[' {
			j.array()
		} else {
			j.record(false)
		}
	}
}

// next skips white space and byte order marks, and returns the byte after them.
func (j *jsonSplitter) next() (byte, bool) {
	for text := j.peek(1); len(text) > 0; text = j.peek(1) {
		switch c := text[0]; {
		case isSpace(c):
			if c == '\n' {
				j.line++
			}
			j.skip(1)
		case c == hl7.BOM[0] && bytes.HasPrefix(j.peek(len(hl7.BOM)), []byte(hl7.BOM)):
			j.skip(len(hl7.BOM))
		default:
			return c, true
		}
	}
	return 0, false
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func (j *jsonSplitter) array() {
	j.skip(1)
	for previous := byte('['); !j.stopped; {
		c, ok := j.next()
		afterRecord := previous != '[' && previous != ','
		switch {
		case !ok:
			j.emit(nil, &RecordError{j.count + 1, j.line, errUnclosed})
			return
		case c == ']' && previous != ',':
			j.skip(1)
			return
		case c == ',' && afterRecord:
			j.skip(1)
			previous = ','
		case c == ',' || c == ']' || afterRecord:
			// Nothing after this can be trusted to be a record, so it goes as one.
			line := j.line
			j.takeRest()
			rest, err := j.finish()
			if err == nil {
				err = &RecordError{j.count, line, errComma}
			}
			j.emit(rest, err)
			return
		default:
			j.record(true)
			previous = 0
		}
	}
}

func (j *jsonSplitter) takeRest() {
	for text := j.peek(1); len(text) > 0; text = j.peek(1) {
		j.take(text)
	}
}

// record gathers and yields the value that the input is at.
func (j *jsonSplitter) record(inArray bool) {
	line := j.line
	first := j.peek(1)[0]
	b := boundary{inArray: inArray, bare: first != '{' && first != '['}
	for text := j.peek(1); len(text) > 0; text = j.peek(1) {
		n, ended := b.scan(text)
		j.line += bytes.Count(text[:n], []byte("\n"))
		if j.take(text[:n]); ended {
			break
		}
	}
	j.emitRecord(line)
}

func (j *jsonSplitter) emitRecord(line int) {
	record, err := j.finish()
	if err == nil {
		if !hl7.IsUTF16(record) {
			record = bytes.TrimRight(record, " \t\r\n")
		}
		if cause := CheckJSON(record); cause != nil {
			err = &RecordError{j.count, line, cause}
		}
	}
	j.emit(record, err)
}

// boundary looks for the end of one record.
type boundary struct {
	nesting
	inArray     bool
	bare        bool // not an object or array
	previous    byte
	significant byte // the last byte that is not white space
}

// scan returns how much of text belongs to the record, and whether that is the end of it.
func (b *boundary) scan(text []byte) (n int, ended bool) {
	for i, c := range text {
		if b.endsBefore(c) {
			return i, true
		}
		b.step(c)
		if b.previous = c; !isSpace(c) {
			b.significant = c
		}
		if b.depth == 0 && !b.bare {
			return i + 1, true
		}
	}
	return len(text), false
}

func (b *boundary) endsBefore(c byte) bool {
	switch {
	case b.inArray:
		return b.bare && !b.inString && b.depth <= 0 && (c == ',' || c == ']')
	case c == '\n':
		return b.bare || b.inString // no string holds a line end, so this line was cut short
	}
	// A line that opens an object where none can go is the next record of NDJSON.
	return c == '{' && b.previous == '\n' && b.significant != ':' && b.significant != '[' && (b.significant != ',' || b.depth == 1)
}
