package keys

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"ebb/eventlog/disk"
)

// Shelf is where key files lie. Each change is durable when it returns, and
// the bytes that it replaced can no longer be read (but see Remote).
type Shelf interface {
	// List returns the files' numbers in order.
	List() ([]uint64, error)
	// Header returns a file's first HeaderSize bytes.
	Header(number uint64) ([]byte, error)
	// Load returns a file, or an error that is fs.ErrNotExist.
	Load(number uint64) ([]byte, error)
	// Replace creates a file or gives it new content, all or nothing.
	Replace(number uint64, data []byte) error
	// Overwrite changes a file from old to data, which is no shorter. A stop
	// may leave any mix of the two.
	Overwrite(number uint64, old, data []byte) error
	// Remove deletes a file that holds no key.
	Remove(number uint64) error
}

// Folder is a Shelf on a local disk.
type Folder string

func (d Folder) path(number uint64) string { return filepath.Join(string(d), FileName(number)) }

func (d Folder) List() ([]uint64, error) {
	entries, err := os.ReadDir(string(d))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	var numbers []uint64
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), ".keys")
		if number, err := strconv.ParseUint(name, 16, 64); ok && err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}

func (d Folder) Header(number uint64) ([]byte, error) {
	f, err := os.Open(d.path(number))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, HeaderSize))
}

func (d Folder) Load(number uint64) ([]byte, error) { return os.ReadFile(d.path(number)) }

func (d Folder) Replace(number uint64, data []byte) error {
	if err := disk.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	old, err := os.OpenFile(d.path(number), os.O_WRONLY, 0)
	if errors.Is(err, os.ErrNotExist) {
		return disk.Replace(d.path(number), data)
	} else if err != nil {
		return err
	}
	defer old.Close()
	if err := disk.Replace(d.path(number), data); err != nil {
		return err
	}
	// The old file has no name now, but its blocks still hold keys.
	if _, err := old.WriteAt(make([]byte, len(data)), 0); err != nil {
		return err
	}
	return old.Sync()
}

const page = 4096

func (d Folder) Overwrite(number uint64, old, data []byte) error {
	f, err := os.OpenFile(d.path(number), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	chunk := func(b []byte, at int) []byte { return b[min(at, len(b)):min(at+page, len(b))] }
	changed := func(at int) bool { return !bytes.Equal(chunk(old, at), chunk(data, at)) }
	for from, to := range runs(len(data), changed) {
		if _, err := f.WriteAt(data[from:to], int64(from)); err != nil {
			return err
		}
	}
	if err := f.Sync(); err != nil || isZero(data[HeaderSize:]) {
		return err
	}
	// So that one long-kept message does not pin a whole file's blocks.
	for from, to := range runs(len(data), func(at int) bool { return changed(at) && isZero(chunk(data, at)) }) {
		disk.Release(f, int64(from), int64(to-from))
	}
	return nil
}

// runs yields each stretch of whole pages, within size, for which is holds.
func runs(size int, is func(at int) bool) func(yield func(from, to int) bool) {
	return func(yield func(from, to int) bool) {
		for at := 0; at < size; at += page {
			from := at
			for at < size && is(at) {
				at += page
			}
			if at > from && !yield(from, min(at, size)) {
				return
			}
		}
	}
}

func (d Folder) Remove(number uint64) error { return os.Remove(d.path(number)) }

// Tidy deletes what a stop left of an unfinished Replace: it may hold copies
// of keys that will be destroyed later.
func (d Folder) Tidy() error {
	entries, err := os.ReadDir(string(d))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".partial") {
			err = errors.Join(err, os.Remove(filepath.Join(string(d), entry.Name())), disk.Sync(string(d)))
		}
	}
	return err
}
