package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"sync"
)

// TooLargeError stands in for a message that is over the limit.
type TooLargeError struct {
	Position int   // which message of the input, from 1
	Size     int64 // its size in bytes; 0 if it was not read to its end
	Limit    int64
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("message %d is over the limit of %d bytes; raise limits.maxMessage to accept it", e.Position, e.Limit)
}

// RecordError says which record of an input is bad, and why. It comes with the record's bytes, which Parse refuses
// too, so that they can be kept as a failed message.
type RecordError struct {
	Position int // which record, from 1
	Line     int // the line it starts on, from 1
	Cause    error
}

func (e *RecordError) Error() string {
	return fmt.Sprintf("record %d (line %d): %v", e.Position, e.Line, e.Cause)
}

func (e *RecordError) Unwrap() error { return e.Cause }

// IncompleteError stands in for input that must not be stored, since it is cut short or cannot be told apart into
// whole messages.
type IncompleteError struct {
	Cause error // says where
}

func (e *IncompleteError) Error() string { return e.Cause.Error() }

func (e *IncompleteError) Unwrap() error { return e.Cause }

const bufferSize = 64 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// Split yields the messages in r, holding no more than one at a time. The caller may keep each slice. Empty input
// yields nothing.
//
// Iteration can go on after a *RecordError, a *TooLargeError or an *IncompleteError. Any other error is r's,
// and is the last thing yielded. A batch is checked to its end before any of it is yielded, which is cheapest when r
// is an io.ReadSeeker.
//
// onNote, which may be nil, is told of what is odd but loses nothing. A maxMessage of 0 means no limit.
func (f *Format) Split(r io.Reader, maxMessage int64, onNote func(string)) iter.Seq2[[]byte, error] {
	if maxMessage <= 0 {
		maxMessage = math.MaxInt64
	}
	return func(yield func([]byte, error) bool) {
		s := &Scanner{source: r, limit: maxMessage, yield: yield, onNote: onNote}
		defer s.close()
		f.Scan(s)
		if s.failed() && !s.stopped {
			yield(nil, s.err)
		}
	}
}

// SplitFrame returns the messages in one MLLP frame, which may share its memory. After an error nothing of the
// frame may be stored. A blank frame, which senders use as a keep-alive, holds no message. A frame with a bad
// record is returned whole, so that it is kept as one failed message.
func (f *Format) SplitFrame(frame []byte) (messages [][]byte, err error) {
	if len(bytes.TrimLeft(frame, " \r\n")) == 0 {
		return nil, nil
	}
	s := &Scanner{window: frame, err: io.EOF, inFrame: true, limit: math.MaxInt64}
	defer s.close()
	s.yield = func(message []byte, cause error) bool {
		messages = append(messages, message)
		err = cause
		return err == nil
	}
	f.Scan(s)
	if _, bad := errors.AsType[*RecordError](err); bad {
		return [][]byte{frame}, nil
	}
	if err != nil {
		return nil, err
	}
	return messages, nil
}
