package json

import (
	"bytes"
	"errors"
	"fmt"

	"ebb/engine/format"
)

var (
	errUnclosed     = errors.New("the array is not closed; the input may be cut short")
	errMissingComma = errors.New("the array lacks a comma here; nothing after it is taken")
	errExtraComma   = errors.New("the array has a comma too many here; nothing after it is taken")
)

// splitter finds where records end by their brackets alone, and leaves the
// rest to Check, so that one bad record does not hide those after it.
type splitter struct {
	*format.Scanner
	line int
}

func (codec) Scan(s *format.Scanner) {
	j := splitter{Scanner: s, line: 1}
	if !s.DecodeUTF16() && format.IsUTF16(s.Peek(4)) {
		j.TakeRest()
		j.emitRecord(1)
		return
	}
	for c, ok := j.next(); ok && !s.Stopped(); c, ok = j.next() {
		if c == '[' {
			j.array()
		} else {
			j.record(false)
		}
	}
}

// next skips what is no part of a record, and returns the byte after it.
func (j *splitter) next() (byte, bool) {
	for text := j.Peek(1); len(text) > 0; text = j.Peek(1) {
		switch c := text[0]; {
		case isSpace(c):
			if c == '\n' {
				j.line++
			}
			j.Skip(1)
		case c == format.BOM[0] && bytes.HasPrefix(j.Peek(len(format.BOM)), []byte(format.BOM)):
			j.Skip(len(format.BOM))
		case c == '/' || c == '`':
			if !j.skipCommentOrFence() {
				return c, true
			}
		default:
			return c, true
		}
	}
	return 0, false
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

// skipCommentOrFence refuses a comment or a code fence that lies between records, and reports whether there was one.
func (j *splitter) skipCommentOrFence() bool {
	text, end := j.Peek(3), []byte("\n")
	cause := commentOrFence(text)
	if cause == nil {
		return false
	}
	if text[1] == '*' {
		end = []byte("*/")
	}
	j.refuse(cause)
	for text = j.Peek(len(end)); len(text) > 0 && !bytes.HasPrefix(text, end); text = j.Peek(len(end)) {
		if text[0] == '\n' {
			j.line++
		}
		j.Skip(1)
	}
	if len(end) > 1 && len(text) > 0 {
		j.Skip(len(end))
	}
	return true
}

func (j *splitter) refuse(cause error) {
	j.Emit(nil, &format.IncompleteError{Cause: j.here(cause)})
}

func (j *splitter) here(cause error) error { return fmt.Errorf("line %d: %w", j.line, cause) }

func (j *splitter) array() {
	j.Skip(1)
	for previous := byte('['); !j.Stopped(); {
		c, ok := j.next()
		afterRecord := previous != '[' && previous != ','
		switch {
		case !ok:
			j.refuse(errUnclosed)
			return
		case c == ']':
			if previous == ',' {
				j.refuse(errTrailingComma)
			}
			j.Skip(1)
			return
		case c == ',' && afterRecord:
			j.Skip(1)
			previous = ','
		case c == ',':
			j.RefuseRest(j.here(errExtraComma))
			return
		case afterRecord:
			j.RefuseRest(j.here(errMissingComma))
			return
		default:
			j.record(true)
			previous = 0
		}
	}
}

// record gathers and yields the value that the input is at.
func (j *splitter) record(inArray bool) {
	line := j.line
	first := j.Peek(1)[0]
	b := boundary{inArray: inArray, bare: first != '{' && first != '['}
	for text := j.Peek(1); len(text) > 0; text = j.Peek(1) {
		n, ended := b.scan(text)
		j.line += bytes.Count(text[:n], []byte("\n"))
		j.Take(n)
		if ended {
			break
		}
	}
	j.emitRecord(line)
}

func (j *splitter) emitRecord(line int) {
	record, err := j.Finish()
	if err == nil {
		if !format.IsUTF16(record) {
			record = bytes.TrimRight(record, " \t\r\n")
		}
		if cause := Check(record); cause != nil {
			err = &format.RecordError{Position: j.Count(), Line: line, Cause: cause}
		}
	}
	j.Emit(record, err)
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
		b.previous = c
		if !isSpace(c) {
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
	valueMayFollow := b.significant == ':' || b.significant == '[' || (b.significant == ',' && b.depth != 1)
	return c == '{' && b.previous == '\n' && !valueMayFollow
}
