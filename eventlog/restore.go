package eventlog

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"ebb/eventlog/audit"
	"ebb/eventlog/crash"
	"ebb/eventlog/disk"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// restoringDir holds a store until it is whole. It lies inside the data folder,
// which may be a mount point, and while it is there the folder does not open.
const restoringDir = "restore.partial"

// ErrNotEmpty means that a restore would overwrite something.
var ErrNotEmpty = errors.New("the data folder is not empty")

// A Restoration is a backup on its way into an empty data folder.
type Restoration struct {
	BackupHeader
	Root keys.Root
	// Staged opens the store, which can be changed before Finish.
	Staged Options

	options Options
	folder  *folder
	loader  *loader
	lastAt  int64 // of the backup's last commit
	done    bool
}

// Restore locks an empty data folder and unpacks a backup. Close undoes it, unless Finish came first.
func Restore(ctx context.Context, options Options, backup io.Reader) (*Restoration, error) {
	f := &folder{dir: options.Dir, lock: flock.New(filepath.Join(options.Dir, lockFile))}
	if err := errors.Join(disk.MkdirAll(filepath.Dir(f.dir), 0o755), disk.MkdirAll(f.dir, 0o700)); err != nil {
		return nil, err
	}
	if ok, err := f.lock.TryLock(); err != nil {
		return nil, err
	} else if !ok {
		return nil, ErrLocked
	}
	r := &Restoration{options: options, folder: f, Staged: Options{Dir: f.path(restoringDir), Ring: options.Ring, Log: options.Log, Now: options.Now}}
	if names, err := r.contents(); err != nil || len(names) > 0 && !slices.Contains(names, restoringDir) {
		f.unlock()
		return nil, errors.Join(ErrNotEmpty, err)
	}
	err := errors.Join(r.empty(), os.Chmod(f.dir, 0o700))
	if err == nil {
		err = r.unpack(ctx, backup)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// contents lists what is in the data folder, other than what an empty one may have.
func (r *Restoration) contents() (names []string, err error) {
	entries, err := os.ReadDir(r.folder.dir)
	for _, entry := range entries {
		if name := entry.Name(); name != lockFile && name != "lost+found" {
			names = append(names, name)
		}
	}
	return names, err
}

// empty removes what a restore put in the data folder. The staged folder goes last, since it marks the rest as unfinished.
func (r *Restoration) empty() error {
	names, err := r.contents()
	for _, name := range names {
		if name != restoringDir {
			err = errors.Join(err, os.RemoveAll(r.folder.path(name)))
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(disk.Sync(r.folder.dir), os.RemoveAll(r.Staged.Dir))
}

func (r *Restoration) unpack(ctx context.Context, backup io.Reader) error {
	shelf := keys.Folder(filepath.Join(r.Staged.Dir, keysDir))
	err := readSections(backup, r.options.Ring, func(kind byte, number uint64, data []byte) (err error) {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case (kind == headerSection) != (r.loader == nil):
			return ErrBadBackup
		case kind == headerSection:
			return r.begin(data)
		case kind == keysSection:
			return shelf.Replace(number, data)
		case kind == recordSection && len(data) > headerSize:
			if data[1]&lastPart != 0 && len(data) >= headerSize+8 {
				r.lastAt = int64(binary.BigEndian.Uint64(data[len(data)-8:]))
			}
			err = r.loader.record(number, data)
		case kind == entrySection:
			err = r.loader.entry(data)
		default:
			return ErrBadBackup
		}
		if _, onDisk := errors.AsType[*os.PathError](err); err != nil && !onDisk {
			return ErrBadBackup
		}
		return err
	})
	if err != nil {
		return err
	}
	if r.loader == nil || r.loader.end.Seq != r.Last {
		return ErrBadBackup
	}
	store, err := keys.Open(shelf, r.options.Ring)
	if err != nil {
		return err
	}
	if r.Root, err = store.Root(false); err != nil {
		return err
	}
	return r.loader.flush()
}

func (r *Restoration) begin(header []byte) (err error) {
	if json.Unmarshal(header, &r.BackupHeader) != nil || r.Format < 1 {
		return ErrBadBackup
	}
	if r.Format > Format {
		return fmt.Errorf("%w: the backup has format %d, and this release reads up to %d", event.ErrNewer, r.Format, Format)
	}
	if r.loader, err = newLoader(filepath.Join(r.Staged.Dir, logDir), r.Staged); err != nil {
		return err
	}
	return WriteFormat(r.Staged.Dir, r.Format)
}

// WriteFormat sets the version of a data folder.
func WriteFormat(dir string, version int) error {
	return disk.Replace(filepath.Join(dir, formatFile), fmt.Appendln(nil, version))
}

// Adopt adds signed entries that follow the backup's last, before the staged
// store is opened. Their commit has the time of the backup's last, so that the
// store can still tell how long it has been at rest.
func (r *Restoration) Adopt(lines [][]byte) error {
	events := make([]event.Event, len(lines))
	for i, line := range lines {
		events[i] = &event.Audited{Line: line}
		// While AUDIT is up to date, this spares the relay a flush for each.
		if audit.LineID(line) == r.loader.filled[auditStream].last+1 {
			if err := r.loader.entry(line); err != nil {
				return err
			}
		}
	}
	if err := r.loader.commit(r.lastAt, nil, events); err != nil {
		return err
	}
	return r.loader.flush()
}

// Finish puts the staged store, which must be closed, in its place.
func (r *Restoration) Finish(ctx context.Context) error {
	if r.options.Cluster != nil {
		if err := r.upload(ctx); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(r.Staged.Dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); name != lockFile {
			if err := move(filepath.Join(r.Staged.Dir, name), r.folder.path(name)); err != nil {
				return err
			}
			crash.At("restore.moved")
		}
	}
	if err := errors.Join(os.RemoveAll(r.Staged.Dir), disk.Sync(r.folder.dir)); err != nil {
		return err
	}
	r.done = true
	return nil
}

// Close unlocks the data folder, and leaves it empty unless Finish succeeded.
func (r *Restoration) Close() error {
	defer r.folder.unlock()
	if r.done {
		return nil
	}
	return errors.Join(r.empty(), os.Remove(r.folder.path(lockFile)))
}
