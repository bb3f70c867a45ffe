package format

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// Scanner is the input of a codec's Scan. It gathers one message at a time, within the size limit.
type Scanner struct {
	source  io.Reader
	buffer  *[bufferSize]byte
	window  []byte // read, and not yet consumed
	err     error  // why the source ended
	inFrame bool   // the caller holds all the input in memory, and takes all of its messages or none
	charset string // what the input is being decoded from, if anything
	spool   *spool

	limit   int64
	discard bool // a preview keeps no bytes
	yield   func([]byte, error) bool
	onNote  func(string)
	stopped bool

	parts [][]byte // the message so far, without the part in last
	last  []byte
	size  int64
	count int
}

func (s *Scanner) close() {
	if s.buffer != nil {
		buffers.Put(s.buffer)
	}
	if s.spool != nil {
		s.spool.close()
	}
}

// Peek returns what is buffered, which is at least n bytes unless the input has ended. n is at most 64 KiB.
func (s *Scanner) Peek(n int) []byte {
	if len(s.window) >= n || s.err != nil {
		return s.window
	}
	if s.buffer == nil {
		s.buffer = buffers.Get().(*[bufferSize]byte)
	}
	size := copy(s.buffer[:], s.window)
	for size < n && s.err == nil {
		var read int
		read, s.err = s.source.Read(s.buffer[size:])
		size += read
	}
	s.window = s.buffer[:size]
	return s.window
}

func (s *Scanner) failed() bool {
	return s.err != nil && s.err != io.EOF //nolint:errorlint // readers return io.EOF itself
}

// Skip moves past n bytes that were peeked.
func (s *Scanner) Skip(n int) { s.window = s.window[n:] }

// Take adds n bytes that were peeked to the message, or only counts them once the message is too large.
func (s *Scanner) Take(n int) {
	text := s.window[:n]
	s.Skip(n)
	s.size += int64(n)
	switch {
	case n == 0, s.discard:
	case s.size > s.limit:
		s.parts, s.last = nil, nil
	case s.source == nil:
		s.share(text)
	default:
		// Growing one slice would copy a large message many times over.
		const partSize = 32 << 10
		if len(s.last) >= partSize {
			s.parts = append(s.parts, s.last)
			s.last = nil
		}
		s.last = append(s.last, text...)
	}
}

// share adds a piece of a frame to the message without copying it.
func (s *Scanner) share(text []byte) {
	end := len(s.last)
	switch {
	case end == 0:
		s.last = text
	case cap(s.last) > end && &s.last[:end+1][end] == &text[0]: // text follows last in memory
		s.last = s.last[:end+len(text)]
	default:
		s.parts = append(s.parts, s.last)
		s.last = text
	}
}

// TakeRest adds the rest of the input to the message.
func (s *Scanner) TakeRest() {
	for len(s.Peek(1)) > 0 {
		s.Take(len(s.window))
	}
}

// Finish ends the message and returns it, or the refusal that stands in for it.
func (s *Scanner) Finish() ([]byte, error) {
	defer s.Drop()
	s.count++
	if s.size > s.limit {
		return nil, &TooLargeError{Position: s.count, Size: s.size, Limit: s.limit}
	}
	message := slices.Clip(s.last)
	if s.parts != nil {
		message = slices.Concat(append(s.parts, s.last)...)
	}
	if s.charset != "" && bytes.Contains(message, []byte("\uFFFD")) {
		return nil, &IncompleteError{fmt.Errorf("message %d is cut short, or has bytes that are not %s", s.count, s.charset)}
	}
	return message, nil
}

// Drop forgets what has been gathered.
func (s *Scanner) Drop() { s.parts, s.last, s.size = nil, nil, 0 }

// Size returns how many bytes have been gathered.
func (s *Scanner) Size() int64 { return s.size }

// Limit returns the size in bytes that a message may have.
func (s *Scanner) Limit() int64 { return s.limit }

// Decodes reports whether the input is being turned into UTF-8.
func (s *Scanner) Decodes() bool { return s.charset != "" }

// Count returns how many messages have been finished.
func (s *Scanner) Count() int { return s.count }

// Stopped reports whether no more messages are wanted.
func (s *Scanner) Stopped() bool { return s.stopped }

// Note tells the caller of something that is odd but loses nothing.
func (s *Scanner) Note(text string) {
	if s.onNote != nil {
		s.onNote(text)
	}
}

// Emit yields a message or an error, unless a read has failed: what was gathered may then be cut short.
func (s *Scanner) Emit(message []byte, err error) {
	if !s.stopped && !s.failed() {
		s.stopped = !s.yield(message, err)
	}
}

// RefuseRest yields an IncompleteError in place of all that has not been yielded.
func (s *Scanner) RefuseRest(cause error) {
	if !s.failed() {
		s.Emit(nil, &IncompleteError{cause})
		s.stopped = true
	}
}

// EmitWhole emits all of the input as one message.
func (s *Scanner) EmitWhole() {
	for len(s.Peek(1)) > 0 {
		s.Take(len(s.window))
		if s.size > s.limit {
			s.Emit(nil, &TooLargeError{Position: 1, Limit: s.limit})
			return
		}
	}
	if s.size > 0 {
		s.Emit(s.Finish())
	}
}

// rest returns a reader of all that has not been consumed. It is valid until the next Peek.
func (s *Scanner) rest() io.Reader {
	if s.err != nil {
		return bytes.NewReader(s.window)
	}
	return io.MultiReader(bytes.NewReader(s.window), s.source)
}

// Decode turns the rest of the input into UTF-8. A message with bytes that the decoder cannot read is refused.
func (s *Scanner) Decode(from encoding.Encoding, name string) {
	if s.failed() {
		return
	}
	s.window = bytes.Clone(s.window)
	s.source = from.NewDecoder().Reader(s.rest())
	s.window, s.err, s.charset = nil, nil, name
}

// DecodeUTF16 decodes the input if it starts with the byte order mark of UTF-16, and reports whether it does.
func (s *Scanner) DecodeUTF16() bool {
	marked := hasUTF16Mark(s.Peek(2))
	if marked {
		s.Decode(unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM), "UTF-16")
	}
	return marked
}

// position returns the source as a file, and how much of it has been read. The file is nil if it cannot seek.
func (s *Scanner) position() (file io.ReadSeeker, at int64) {
	file, ok := s.source.(io.ReadSeeker)
	if !ok {
		return nil, 0
	}
	at, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, 0
	}
	return file, at
}

// Tail returns the last size bytes of the input, or nothing if the input cannot seek.
func (s *Scanner) Tail(size int) []byte {
	file, at := s.position()
	if file == nil {
		return nil
	}
	tail, err := readTail(file, size)
	if err == nil {
		_, err = file.Seek(at, io.SeekStart)
	}
	if err != nil {
		s.window, s.err = nil, err
	}
	return tail
}

func readTail(file io.ReadSeeker, size int) ([]byte, error) {
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	tail := make([]byte, min(end, int64(size)))
	if _, err := file.Seek(end-int64(len(tail)), io.SeekStart); err != nil {
		return nil, err
	}
	_, err = io.ReadFull(file, tail)
	return tail, err
}

// Preview gives scan a scanner of the rest of the input, which yields nothing, and leaves s where it was. If scan
// calls RefuseRest, so does s.
func (s *Scanner) Preview(scan func(*Scanner)) {
	if s.inFrame || s.failed() {
		return
	}
	var last error
	preview := &Scanner{source: s.rest(), charset: s.charset, limit: s.limit, discard: true, count: s.count}
	defer preview.close()
	preview.yield = func(_ []byte, err error) bool {
		last = err
		return true
	}
	rewind := s.bookmark(preview)
	scan(preview)
	switch {
	case preview.failed():
		s.window, s.err = nil, preview.err
	case preview.stopped:
		s.Emit(nil, last)
		s.stopped = true
	default:
		if err := rewind(); err != nil {
			s.window, s.err = nil, err
		}
	}
}

// bookmark returns a function that gives back to s what preview has read from its source.
func (s *Scanner) bookmark(preview *Scanner) (rewind func() error) {
	if file, at := s.position(); file != nil {
		return func() error {
			_, err := file.Seek(at, io.SeekStart)
			return err
		}
	}
	s.spool = new(spool)
	preview.source = io.TeeReader(preview.source, s.spool)
	return func() error {
		s.source, s.window, s.err = s.spool.reader(), nil, nil
		return nil
	}
}
