package archive

import (
	"bufio"
	"context"
	"io"
	"iter"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"
)

// Info describes one archive.
type Info struct {
	File    string    `json:"file"`
	Channel string    `json:"channel"`
	Step    string    `json:"step"`
	Count   int       `json:"count"`
	Created time.Time `json:"created,omitzero"`
	KeyID   string    `json:"keyId"`
	// Size is the file's length in bytes.
	Size int64 `json:"size"`
	// Err is why VerifyEach could not verify the file.
	Err error `json:"-"`
}

// Verify reads a whole archive and checks its trailer. With an error, the
// Info has as much as could be learned.
func (f File) Verify(ctx context.Context, keys []Key) (Info, error) {
	info := Info{File: f.String()}
	r, err := f.Open(ctx, keys)
	if err != nil {
		return info, err
	}
	defer r.Close()
	info.Channel, info.Step = r.Header.Channel, r.Header.Step
	info.Created, info.KeyID = r.Header.Created, r.Header.KeyID
	err = r.drain()
	info.Count, info.Size = r.trailer.Count, r.source.size
	return info, err
}

// VerifyEach verifies archives on every core. One that does not verify is returned with its Err.
func VerifyEach(ctx context.Context, files []File, keys []Key) ([]Info, error) {
	infos := make([]Info, len(files))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, file := range files {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			info, err := file.Verify(ctx, keys)
			info.Err = err
			infos[i] = info
			return nil
		})
	}
	return infos, group.Wait()
}

// Header reads no more than the start of an archive.
func (f File) Header(ctx context.Context, keys []Key) (Header, error) {
	r, err := f.Open(ctx, keys)
	if err != nil {
		return Header{}, err
	}
	return r.Header, r.Close()
}

// Rows opens an archive and yields what [Reader.Rows] does.
func (f File) Rows(ctx context.Context, keys []Key, mode Mode) iter.Seq2[Row, error] {
	return f.SomeRows(ctx, keys, mode, nil)
}

// SomeRows is Rows for the ids that wanted accepts. The other lines are checked, and not decoded.
func (f File) SomeRows(ctx context.Context, keys []Key, mode Mode, wanted func(id uint64) bool) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		r, err := f.Open(ctx, keys)
		if err != nil {
			yield(Row{}, err)
			return
		}
		defer r.Close()
		r.rows(mode, wanted)(yield)
	}
}

// Cat writes an archive's NDJSON, header and trailer included. Of a damaged
// archive it writes the lines that it can read, and no trailer.
func (f File) Cat(ctx context.Context, w io.Writer, keys []Key) error {
	r, err := f.Open(ctx, keys)
	if err != nil {
		return err
	}
	defer r.Close()
	// out keeps its first error, so only the last call of each run is checked.
	out := bufio.NewWriterSize(w, 64<<10)
	_, _ = out.Write(r.headerLine)
	for line, err := range r.Lines() {
		if err != nil {
			_ = out.Flush()
			return err
		}
		_, _ = out.Write(line)
		if err := out.WriteByte('\n'); err != nil {
			return err
		}
	}
	_, _ = out.Write(r.trailerLine)
	return out.Flush()
}
