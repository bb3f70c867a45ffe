package script

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// fileRequest is one call of node:fs/promises, as js/fs.js sends it.
type fileRequest struct {
	Op, Path, To     string
	Data             []byte
	Flag             string
	Mode             uint32
	Recursive, Force bool
	Flush            bool
}

type fileAnswer struct {
	Code, Message string // set on failure
	Data          []byte
	Entries       []fileEntry
}

type fileEntry struct {
	Name               string
	File, Folder, Link bool
	Size               int64
	Modified           float64 // unix milliseconds
}

var writeFlags = map[string]int{"w": os.O_TRUNC, "wx": os.O_EXCL, "a": os.O_APPEND, "ax": os.O_APPEND | os.O_EXCL}

// errFolder is Node's own refusal to rm a folder without `recursive`.
var errFolder = errors.New("the path is a folder: pass { recursive: true }")

// in makes the request safe to use off the machine, with relative paths starting at dir.
func (r fileRequest) in(dir string) fileRequest {
	for _, path := range []*string{&r.Path, &r.To} {
		// An empty path must stay one: it names nothing, and joined it would name the whole project.
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(dir, *path)
		}
	}
	r.Data = bytes.Clone(r.Data)
	return r
}

func (r fileRequest) do(context.Context) (answer fileAnswer) {
	var err error
	switch r.Op {
	case "read":
		answer.Data, err = r.read()
	case "write":
		err = r.write()
	case "unlink":
		err = syscall.Unlink(r.Path)
	case "rm":
		err = r.remove()
	case "rename":
		err = syscall.Rename(r.Path, r.To)
	case "mkdir":
		if r.Recursive {
			err = os.MkdirAll(r.Path, fs.FileMode(r.Mode))
		} else {
			err = os.Mkdir(r.Path, fs.FileMode(r.Mode))
		}
	case "stat":
		answer.Entries, err = r.stat()
	case "readdir":
		answer.Entries, err = r.list()
	}
	if err == nil {
		return answer
	}
	code := "ERR_INVALID_ARG_VALUE"
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		code, err = unix.ErrnoName(errno), errno
	} else if errors.Is(err, errFolder) {
		code = "ERR_FS_EISDIR"
	} else if errors.Is(err, errTooLarge) {
		code = "ERR_FS_FILE_TOO_LARGE"
	}
	return fileAnswer{Code: code, Message: fmt.Sprintf("%s: %v, %s '%s'", code, err, r.Op, r.Path)}
}

var errTooLarge = fmt.Errorf("more than %d MiB to read", maxBytes>>20)

func readAll(from io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, maxBytes+1))
	if len(data) > maxBytes {
		return nil, errTooLarge
	}
	return data, err
}

func (r fileRequest) read() ([]byte, error) {
	file, err := os.Open(r.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAll(file)
}

func (r fileRequest) write() error {
	flag, ok := writeFlags[r.Flag]
	if !ok {
		return fmt.Errorf("the flag %q is not one of w, wx, a and ax", r.Flag)
	}
	file, err := os.OpenFile(r.Path, os.O_WRONLY|os.O_CREATE|flag, fs.FileMode(r.Mode))
	if err != nil {
		return err
	}
	if _, err = file.Write(r.Data); err == nil && r.Flush {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func (r fileRequest) remove() error {
	info, err := os.Lstat(r.Path)
	switch {
	case err != nil:
	case r.Recursive:
		err = os.RemoveAll(r.Path)
	case info.IsDir():
		err = errFolder
	default:
		err = os.Remove(r.Path)
	}
	if r.Force && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (r fileRequest) stat() ([]fileEntry, error) {
	info, err := os.Stat(r.Path)
	if err != nil {
		return nil, err
	}
	entry := entryOf(info.Name(), info.Mode())
	entry.Size, entry.Modified = info.Size(), float64(info.ModTime().UnixMicro())/1000
	return []fileEntry{entry}, nil
}

func (r fileRequest) list() ([]fileEntry, error) {
	found, err := os.ReadDir(r.Path)
	entries := make([]fileEntry, len(found))
	for i, entry := range found {
		entries[i] = entryOf(entry.Name(), entry.Type())
	}
	return entries, err
}

func entryOf(name string, mode fs.FileMode) fileEntry {
	return fileEntry{Name: name, File: mode.IsRegular(), Folder: mode.IsDir(), Link: mode&fs.ModeSymlink != 0}
}
