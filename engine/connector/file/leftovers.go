package file

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"ebb/engine/connection/filesystem"
	"ebb/eventlog/disk"
)

// Leftovers is a folder in which a source sets aside the files that it has read: processed/ or refused/.
type Leftovers struct {
	Remote Remote
	Dir    string
	// Refused is set for refused/, whose files may hold the only copy of a message.
	Refused bool
	// Kept is set if the source adds files to it as a matter of course.
	Kept bool
}

// Leftovers returns the source's two folders. They may not exist.
func (s SourceSettings) Leftovers() []Leftovers {
	return []Leftovers{
		{Remote: s.Remote, Dir: path.Join(s.Dir, processedFolder), Kept: s.KeepProcessed},
		{Remote: s.Remote, Dir: path.Join(s.Dir, refusedFolder), Refused: true},
	}
}

// Reads reports whether the source reads a file of that name in its own folder.
func (s SourceSettings) Reads(name string) bool { return s.takes(name) && !ignored(name) }

// OldVersions counts the files that the source has taken or set aside, and of which a bucket still has an old version.
func (s SourceSettings) OldVersions(ctx context.Context) (count int, err error) {
	files, err := openFileSystem(s.Remote)
	if err != nil {
		return 0, err
	}
	defer files.Close()
	bucket, versioned := files.(filesystem.Versioned)
	if !versioned {
		return 0, nil
	}
	for _, folder := range []string{"", processedFolder, refusedFolder} {
		names, err := bucket.WithOldVersions(ctx, path.Join(s.Dir, folder))
		if err != nil {
			return 0, err
		}
		for _, name := range names {
			if folder != "" || s.Reads(name) {
				count++
			}
		}
	}
	return count, nil
}

func (l Leftovers) String() string { return where(l.Remote, l.Dir) }

// Open returns the folder for reading and changing.
func (l Leftovers) Open() (*LeftoverFolder, error) {
	files, err := openFileSystem(l.Remote)
	return &LeftoverFolder{files, l.Dir}, err
}

// LeftoverFolder is open Leftovers. None of its errors names a file.
type LeftoverFolder struct {
	files FileSystem
	dir   string
}

// Close hangs up.
func (f *LeftoverFolder) Close() error { return f.files.Close() }

// List returns the files. Each was last modified when it was set aside, where the file system allows that to be noted.
func (f *LeftoverFolder) List(ctx context.Context) ([]Info, error) {
	files, err := f.files.List(ctx, f.dir)
	return files, unlessAbsent(err)
}

// Read returns a whole file.
func (f *LeftoverFolder) Read(ctx context.Context, file Info) ([]byte, error) {
	opened, err := f.files.Open(ctx, path.Join(f.dir, file.Name))
	if err != nil {
		return nil, disk.WithoutPath(err)
	}
	defer opened.Close()
	data, err := io.ReadAll(io.LimitReader(opened, file.Size+1))
	if err == nil && int64(len(data)) != file.Size {
		err = errLeftoverChanged
	}
	return data, disk.WithoutPath(err)
}

var errLeftoverChanged = errors.New("a file changed while it was being read")

// rewritePrefix starts the name of a file's new content. A stop may leave one, which is then a leftover like any other.
const rewritePrefix = ".ebb-rest-"

// Shrink leaves only rest of a file, with the age that it had, or with no rest removes it. Sync makes that durable.
// What is left gets the name newName.
func (f *LeftoverFolder) Shrink(ctx context.Context, file Info, rest []byte, newName string) error {
	old := path.Join(f.dir, file.Name)
	if now, err := f.files.Stat(ctx, old); err != nil {
		return unlessAbsent(err)
	} else if !now.Same(file) {
		return errLeftoverChanged
	}
	if len(rest) == 0 {
		return disk.WithoutPath(f.erase(ctx, old))
	}
	name := rewritePrefix + strings.ToLower(rand.Text())
	err := f.files.Write(ctx, f.dir, []NewFile{{Name: name, Size: int64(len(rest)), Body: bytes.NewReader(rest)}})
	if err == nil {
		setModified(f.files, path.Join(f.dir, name), time.Unix(0, file.Modified))
		err = f.files.Sync(ctx, f.dir)
	}
	if err == nil {
		err = f.erase(ctx, old)
	}
	if filesystem.IsOutage(err) {
		return err // the old file may be gone, so the new one must stay
	}
	if err != nil {
		return errors.Join(disk.WithoutPath(err), unlessAbsent(f.files.Remove(ctx, path.Join(f.dir, name))))
	}
	return disk.WithoutPath(f.files.Rename(ctx, path.Join(f.dir, name), path.Join(f.dir, newName)))
}

// erase also takes the old versions that a bucket keeps.
func (f *LeftoverFolder) erase(ctx context.Context, name string) error {
	if server, remote := f.files.(filesystem.Server); remote {
		return server.Erase(ctx, []string{name})
	}
	return f.files.Remove(ctx, name)
}

// Sync makes the changes so far durable.
func (f *LeftoverFolder) Sync(ctx context.Context) error {
	return disk.WithoutPath(f.files.Sync(ctx, f.dir))
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return disk.WithoutPath(err)
}

// A Redater is a FileSystem that can change when a file was last modified.
type Redater interface {
	SetModified(path string, at time.Time) error
}

func (local) SetModified(path string, at time.Time) error {
	err := os.Chtimes(path, time.Time{}, at)
	if errors.Is(err, fs.ErrPermission) && time.Since(at).Abs() < time.Second {
		// Whoever may write to another user's file may set its time, but only to the present.
		return unix.UtimesNanoAt(unix.AT_FDCWD, path, nil, 0)
	}
	return err
}

func setModified(files FileSystem, path string, at time.Time) {
	if redater, ok := files.(Redater); ok {
		_ = redater.SetModified(path, at) // the file then keeps the time that it had
	}
}
