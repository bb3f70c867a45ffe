package archive

import (
	"bufio"
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"
	"slices"

	"filippo.io/age"
	"github.com/klauspost/compress/gzip"
)

// Reader streams one archive, once. The trailer is checked after the last
// row, so act on rows only when the sequence has ended without an error.
type Reader struct {
	Header Header

	source *source
	closer io.Closer
	text   *bufio.Reader
	// long holds a line that is longer than text's buffer.
	long       []byte
	size       int64
	mac        hash.Hash
	count      int
	headerLine []byte
	// trailer and trailerLine are set once the whole file has checked.
	trailer     trailer
	trailerLine []byte
	err         error
}

// source notes how the file itself ended, which the layers above it blur.
type source struct {
	io.Reader
	size int64
	err  error
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	s.size += int64(n)
	if err != nil {
		s.err = err
	}
	return n, err
}

// explain turns a failure to decrypt or inflate into its cause.
func (s *source) explain() error {
	switch {
	case s.err == nil:
		return ErrDamaged
	case errors.Is(s.err, io.EOF):
		return ErrCut
	}
	return s.err
}

// Open opens an archive with whichever of keys sealed it, and reads its header.
func (f File) Open(ctx context.Context, keys []Key) (*Reader, error) {
	src, err := f.Store.Open(ctx, f.Name)
	if err != nil {
		return nil, err
	}
	return readAndClose(src, keys)
}

// readAndClose is NewReader for a stream that the Reader is to close.
func readAndClose(f io.ReadCloser, keys []Key) (*Reader, error) {
	r, err := NewReader(f, keys)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	r.closer = f
	return r, nil
}

// NewReader is Open for a stream.
func NewReader(src io.Reader, keys []Key) (*Reader, error) {
	r := &Reader{source: &source{Reader: src}}
	plain, err := r.decrypt(keys)
	if err != nil {
		return nil, err
	}
	text, err := gzip.NewReader(plain)
	if errors.Is(err, gzip.ErrHeader) {
		return nil, ErrNotArchive
	} else if err != nil {
		return nil, r.source.explain()
	}
	r.text = bufio.NewReaderSize(text, 64<<10)
	if err := r.readHeader(keys); err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Reader) decrypt(keys []Key) (io.Reader, error) {
	const magic = "age-encryption.org/"
	sealed := bufio.NewReader(r.source)
	if start, err := sealed.Peek(len(magic)); !bytes.HasPrefix([]byte(magic), start) {
		return nil, ErrNotArchive
	} else if err != nil {
		return nil, r.source.explain()
	}
	if len(keys) == 0 {
		return nil, ErrNoKey
	}
	identities := make([]age.Identity, len(keys))
	for i, k := range keys {
		identities[i] = k.Identity
	}
	plain, err := age.Decrypt(sealed, identities...)
	if _, ok := errors.AsType[*age.NoIdentityMatchError](err); ok {
		return nil, ErrNoKey
	} else if err != nil {
		return nil, r.source.explain()
	}
	return plain, nil
}

func (r *Reader) readHeader(keys []Key) error {
	line, err := r.readLine(maxHeader)
	if errors.Is(err, ErrTooLarge) {
		return ErrNotArchive
	} else if err != nil {
		return err
	}
	// Unmarshal fills what it can, so a later version is named even if its header has another shape.
	err = json.Unmarshal(line, &r.Header)
	switch {
	case r.Header.Format == Format && r.Header.Version > Version:
		return fmt.Errorf("version %d: %w", r.Header.Version, ErrNewer)
	case err != nil || r.Header.Format != Format || r.Header.Version < 1:
		return ErrNotArchive
	}
	macKey, err := unseal(keys, macPurpose, r.Header.MAC)
	if err != nil {
		return err
	}
	r.mac = hmac.New(sha256.New, macKey)
	r.headerLine = slices.Clone(line)
	r.mac.Write(line)
	return nil
}

// readLine returns the next line with its line end.
func (r *Reader) readLine(limit int64) ([]byte, error) {
	r.long = r.long[:0]
	for {
		part, err := r.text.ReadSlice('\n')
		r.size += int64(len(part))
		if int64(len(r.long)+len(part)) > limit || r.size > maxSize {
			return nil, ErrTooLarge
		}
		if err == nil && len(r.long) == 0 {
			return part, nil
		}
		r.long = append(r.long, part...)
		if err == nil {
			return r.long, nil
		} else if !errors.Is(err, bufio.ErrBufferFull) {
			return nil, r.source.explain()
		}
	}
}

// next returns a row's line without its line end, or io.EOF after a good trailer.
func (r *Reader) next() ([]byte, error) {
	if r.err != nil {
		return nil, r.err
	}
	line, err := r.readLine(maxLine)
	if err == nil && bytes.HasPrefix(line, []byte(trailerPrefix)) {
		err = r.end(slices.Clone(line))
	}
	if err != nil {
		r.err = err
		return nil, err
	}
	r.mac.Write(line)
	r.count++
	return line[:len(line)-1], nil
}

func (r *Reader) end(line []byte) error {
	var t trailer
	if json.Unmarshal(line, &t) != nil {
		return ErrDamaged
	}
	sum, err := hex.DecodeString(t.HMAC)
	if err != nil || !hmac.Equal(sum, r.mac.Sum(nil)) || t.Count != r.count {
		return ErrBadHMAC
	}
	// Reading on makes gzip and age check their own ends.
	if _, err := r.text.ReadByte(); err == nil {
		return ErrDamaged
	} else if !errors.Is(err, io.EOF) {
		return r.source.explain()
	}
	r.trailer, r.trailerLine = t, line
	return io.EOF
}

// Lines yields each line between the header and the trailer, without its line
// end. A line is valid until the next. An error ends the sequence.
func (r *Reader) Lines() iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		for {
			line, err := r.next()
			if errors.Is(err, io.EOF) || !yield(line, err) || err != nil {
				return
			}
		}
	}
}

// Rows yields each row, which the caller may keep. An error ends the
// sequence. An archive of audit entries has no rows: use Lines.
func (r *Reader) Rows(mode Mode) iter.Seq2[Row, error] { return r.rows(mode, nil) }

// rows is Rows for the ids that wanted accepts, unless that is nil.
func (r *Reader) rows(mode Mode, wanted func(id uint64) bool) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		for line, err := range r.Lines() {
			if err != nil {
				yield(Row{}, err)
				return
			}
			if r.Header.Step == AuditStep || leavesOut(wanted, line) {
				continue
			}
			row, err := decodeRow(line, mode)
			if !yield(row, err) || err != nil {
				return
			}
		}
	}
}

// leavesOut is false for a line that is not a row, so that decoding it names the fault.
func leavesOut(wanted func(id uint64) bool, line []byte) bool {
	if wanted == nil {
		return false
	}
	id, err := idOf(line)
	return err == nil && !wanted(id)
}

func (r *Reader) drain() error {
	for _, err := range r.Lines() {
		if err != nil {
			return err
		}
	}
	return nil
}

// Close closes the file that Open opened.
func (r *Reader) Close() error {
	if r.closer == nil {
		return nil
	}
	return r.closer.Close()
}
