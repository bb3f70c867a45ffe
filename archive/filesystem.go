package archive

import (
	"io"
	"os"

	"ebb/eventlog/disk"
)

// filesystem is every call that writing an archive makes, so that tests can fail each in turn.
type filesystem interface {
	MkdirAll(dir string) error
	Create(path string) (file, error)
	Open(path string) (io.ReadCloser, error)
	Rename(from, to string) error
	Remove(path string) error
	SyncDir(dir string) error
}

type file interface {
	io.WriteCloser
	Sync() error
}

type localDisk struct{}

func (localDisk) MkdirAll(dir string) error               { return disk.MkdirAll(dir, 0o700) }
func (localDisk) Open(path string) (io.ReadCloser, error) { return os.Open(path) }
func (localDisk) Rename(from, to string) error            { return os.Rename(from, to) }
func (localDisk) Remove(path string) error                { return os.Remove(path) }
func (localDisk) SyncDir(dir string) error                { return disk.Sync(dir) }

func (localDisk) Create(path string) (file, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}
