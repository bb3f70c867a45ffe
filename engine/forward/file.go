package forward

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"ebb/eventlog/audit"
	"ebb/eventlog/disk"
)

// File appends entries to a file, one a line, exactly once.
type File struct {
	path   string
	resume int64 // the end of the last line that was found to be there already
}

// NewFile returns a target that makes the file, and its folder, when it first needs them.
func NewFile(path string) *File { return &File{path: path} }

// Send opens the path anew each time, so a rotated file needs no signal.
func (t *File) Send(ctx context.Context, lines [][]byte) (err error) {
	if err := disk.MkdirAll(filepath.Dir(t.path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(t.path, os.O_RDWR|os.O_CREATE|os.O_APPEND|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return &Error{CodeFile, t.path + " is not a regular file, so entries cannot be synced to it"}
	}

	last, torn, err := tail(f, info.Size())
	if err != nil {
		return err
	}
	if audit.LineID(last) >= audit.LineID(lines[0]) {
		if lines, err = t.missing(ctx, f, info.Size()-int64(len(torn)), lines); err != nil {
			return err
		}
	}
	if len(lines) > 0 {
		if err := appendLines(f, info.Size(), torn, lines); err != nil {
			return err
		}
	}
	// Even with nothing to add: the process that wrote the lines may have died before its sync.
	if err := f.Sync(); err != nil {
		return err
	}
	return disk.Sync(filepath.Dir(t.path))
}

// appendLines adds lines after torn, the unfinished line that f ends in. If torn is the start of the first line, as
// after a crash, that line is completed. Any other text keeps a line of its own.
func appendLines(f *os.File, size int64, torn []byte, lines [][]byte) error {
	// A power cut can leave a file longer than what reached it.
	if written := bytes.TrimRight(torn, "\x00"); len(written) < len(torn) {
		if err := f.Truncate(size - int64(len(torn)-len(written))); err != nil {
			return err
		}
		torn = written
	}
	text, completes := bytes.CutPrefix(append(bytes.Join(lines, []byte("\n")), '\n'), torn)
	if !completes {
		text = append([]byte("\n"), text...)
	}
	_, err := f.Write(text)
	return err
}

// LastLine returns the last whole line of a forwarded file, which is empty if there is none.
func LastLine(path string) ([]byte, error) {
	f, size, err := openSized(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	last, _, err := tail(f, size)
	return last, err
}

// OpenWhole reads a forwarded file without the line that a crash may have torn.
func OpenWhole(path string) (io.ReadCloser, error) {
	f, size, err := openSized(path)
	if err != nil {
		return nil, err
	}
	_, torn, err := tail(f, size)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(f, size-int64(len(torn))), f}, nil
}

func openSized(path string) (*os.File, int64, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, info.Size(), nil
}

// tail returns the last whole line of f, and what follows it.
func tail(f *os.File, size int64) (last, torn []byte, err error) {
	for n := min(size, 4096); ; n = min(size, 4*n) {
		text := make([]byte, n)
		if _, err := f.ReadAt(text, size-n); err != nil {
			return nil, nil, err
		}
		end := bytes.LastIndexByte(text, '\n')
		start := bytes.LastIndexByte(text[:max(end, 0)], '\n')
		if start >= 0 || n == size || n >= audit.MaxLine {
			return text[start+1 : max(end, 0)], text[end+1:], nil
		}
	}
}

// missing drops the leading lines that the first size bytes of f have already.
// It compares text, since a store restored from a backup uses ids again.
func (t *File) missing(ctx context.Context, f *os.File, size int64, lines [][]byte) ([][]byte, error) {
	for _, from := range []int64{min(t.resume, size), 0} {
		found := 0
		reader := bufio.NewReaderSize(io.NewSectionReader(f, from, size-from), 64<<10)
		for at := from; at < size && found < len(lines); {
			line, err := reader.ReadBytes('\n')
			if err = errors.Join(err, ctx.Err()); err != nil {
				return nil, err
			}
			at += int64(len(line))
			if bytes.Equal(bytes.TrimSpace(line), lines[found]) {
				found++
				t.resume = at
			}
		}
		if found > 0 || from == 0 {
			return lines[found:], nil
		}
	}
	return lines, nil
}
