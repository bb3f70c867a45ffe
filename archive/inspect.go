package archive

import (
	"bufio"
	"io"
	"iter"
	"os"
	"time"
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
	// Err is why List could not verify the file.
	Err error `json:"-"`
}

// Verify reads a whole archive and checks its trailer. With an error, the
// Info has as much as could be learned.
func Verify(path string, keys []Key) (Info, error) {
	info := Info{File: path}
	stat, err := os.Stat(path)
	if err != nil {
		return info, err
	}
	info.Size = stat.Size()
	r, err := Open(path, keys)
	if err != nil {
		return info, err
	}
	defer r.Close()
	info.Channel, info.Step, info.Created, info.KeyID = r.Header.Channel, r.Header.Step, r.Header.Created, r.Header.KeyID
	err = r.drain()
	info.Count = r.trailer.Count
	return info, err
}

// ReadHeader reads no more than the start of an archive.
func ReadHeader(path string, keys []Key) (Header, error) {
	r, err := Open(path, keys)
	if err != nil {
		return Header{}, err
	}
	return r.Header, r.Close()
}

// Scan opens an archive and yields what [Reader.Rows] does.
func Scan(path string, keys []Key, mode Mode) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		r, err := Open(path, keys)
		if err != nil {
			yield(Row{}, err)
			return
		}
		defer r.Close()
		r.Rows(mode)(yield)
	}
}

// Cat writes an archive's NDJSON, header and trailer included. Of a damaged
// archive it writes the lines that it can read, and no trailer.
func Cat(w io.Writer, path string, keys []Key) error {
	r, err := Open(path, keys)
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
