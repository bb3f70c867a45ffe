package archive

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/klauspost/pgzip"
)

// Text is compressed in blocks of zipBlock bytes, up to zipBlocks of them at once.
const (
	zipBlock  = 256 << 10
	zipBlocks = 4
)

// idleZips keeps the compressors' tables, which take longer to make than a small archive takes to write.
var idleZips = sync.Pool{New: func() any {
	zip, _ := pgzip.NewWriterLevel(io.Discard, pgzip.BestSpeed) // fails only for an unknown level
	return zip
}}

// zipper writes one gzip stream, compressing on other goroutines. It must be closed, even after an error.
type zipper struct {
	zip *pgzip.Writer
	out *firstFailure
}

func newZipper(to io.Writer) *zipper {
	z := &zipper{zip: idleZips.Get().(*pgzip.Writer), out: &firstFailure{to: to}}
	z.zip.Reset(z.out)
	_ = z.zip.SetConcurrency(zipBlock, zipBlocks) // fails only for a smaller block
	return z
}

// Write may report the failure of an earlier Write.
func (z *zipper) Write(text []byte) (int, error) {
	n, err := z.zip.Write(text)
	return n, z.out.or(err)
}

// Close ends the stream and its goroutines. A second call does nothing.
func (z *zipper) Close() error {
	if z.zip == nil {
		return nil
	}
	err := z.zip.Close()
	z.zip.Reset(io.Discard)
	idleZips.Put(z.zip)
	z.zip = nil
	return z.out.or(err)
}

// firstFailure keeps a writer's error from pgzip, which would leave a goroutine running if it saw one.
type firstFailure struct {
	to  io.Writer
	err atomic.Pointer[error]
}

func (f *firstFailure) Write(data []byte) (int, error) {
	if f.err.Load() == nil {
		if _, err := f.to.Write(data); err != nil {
			f.err.Store(&err)
		}
	}
	return len(data), nil
}

// or returns the writer's error if it has had one, and else err.
func (f *firstFailure) or(err error) error {
	if failure := f.err.Load(); failure != nil {
		return *failure
	}
	return err
}
