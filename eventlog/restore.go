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

	"ebb/eventlog/audit"
	"ebb/eventlog/backend"
	"ebb/eventlog/cluster"
	"ebb/eventlog/crash"
	"ebb/eventlog/disk"
	"ebb/eventlog/embedded"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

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
	f, err := lockFolder(options.Dir)
	if err != nil {
		return nil, err
	}
	// The store is staged inside the data folder, which may be a mount point.
	r := &Restoration{options: options, folder: f, Staged: options}
	r.Staged.Dir, r.Staged.Cluster = f.path(embedded.RestoringDir), nil
	names, err := r.contents()
	occupied := len(names) > 0 && !slices.Contains(names, embedded.RestoringDir)
	if err != nil || occupied {
		f.unlock()
		return nil, errors.Join(ErrNotEmpty, err)
	}
	err = errors.Join(r.empty(), os.Chmod(f.dir, 0o700))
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
		if name != embedded.RestoringDir {
			err = errors.Join(err, os.RemoveAll(r.folder.path(name)))
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(disk.Sync(r.folder.dir), os.RemoveAll(r.Staged.Dir))
}

func (r *Restoration) unpack(ctx context.Context, backup io.Reader) error {
	keyFiles := keys.Folder(filepath.Join(r.Staged.Dir, embedded.KeysDir))
	err := readSections(backup, r.options.Ring, func(kind byte, number uint64, data []byte) (err error) {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case (kind == headerSection) != (r.loader == nil):
			return ErrBadBackup
		case kind == headerSection:
			return r.begin(data)
		case kind == keysSection:
			return keyFiles.Replace(number, data)
		case kind == recordSection && len(data) > headerSize:
			if data[1]&lastPart != 0 && len(data) >= headerSize+8 {
				r.lastAt = int64(binary.BigEndian.Uint64(data[len(data)-8:]))
			}
			err = r.loader.record(number, data)
		case kind == entrySection:
			if _, err := audit.Parse(data); err != nil {
				return ErrBadBackup
			}
			err = r.loader.entry(data)
		default:
			return ErrBadBackup
		}
		if errors.Is(err, embedded.ErrOutOfOrder) {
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
	store, err := keys.Open(keyFiles, r.options.Ring)
	if err != nil {
		return err
	}
	if r.Root, err = store.Root(false); err != nil {
		return err
	}
	return r.loader.Flush()
}

func (r *Restoration) begin(header []byte) (err error) {
	if json.Unmarshal(header, &r.BackupHeader) != nil || r.Format < 1 {
		return ErrBadBackup
	}
	if r.Format > Format {
		return fmt.Errorf("%w: the backup has format %d, and this release reads up to %d",
			event.ErrNewer, r.Format, Format)
	}
	if r.loader, err = newLoader(r.Staged.Dir, r.Staged); err != nil {
		return err
	}
	return WriteFormat(r.Staged.Dir, r.Format)
}

// Adopt adds signed entries that follow the backup's last, before the staged
// store is opened. Their commit has the time of the backup's last, so that the
// store can still tell how long it has been at rest.
func (r *Restoration) Adopt(lines [][]byte) error {
	events := make([]event.Event, len(lines))
	for i, line := range lines {
		events[i] = &event.Audited{Line: line}
		// While AUDIT is up to date, this spares the relay a flush for each.
		if audit.LineID(line) == r.loader.Loaded(backend.Audit)+1 {
			if err := r.loader.entry(line); err != nil {
				return err
			}
		}
	}
	if err := r.loader.commit(r.lastAt, nil, events); err != nil {
		return err
	}
	return r.loader.Flush()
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
	r.loader.close()
	if r.done {
		return nil
	}
	return errors.Join(r.empty(), os.Remove(r.folder.path(lockFile)))
}

// upload moves the staged log and keys to a cluster that has no record under this name.
func (r *Restoration) upload(ctx context.Context) (err error) {
	from, _, err := Inspect(r.Staged)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := cluster.Open(*r.options.Cluster, r.folder.dir, r.options.Ring, r.options.Log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, to.Close(err == nil)) }()
	err = to.Import(ctx, keys.Folder(from.folder.path(embedded.KeysDir)), func() error {
		if err := copyStream(ctx, from.backend, to, backend.Events); err != nil {
			return err
		}
		return copyStream(ctx, from.backend, to, backend.Audit)
	})
	if err != nil {
		return err
	}
	err = errors.Join(from.Keys.Discard(1), from.Keys.Discard(keys.FirstExtra))
	for _, name := range []string{embedded.KeysDir, embedded.LogDir, embedded.StoppedFile} {
		err = errors.Join(err, os.RemoveAll(from.folder.path(name)))
	}
	return err
}

// copyStream copies records to an empty stream, with their numbers.
func copyStream(ctx context.Context, from, to backend.Streams, stream string) error {
	first, err := from.First(stream)
	if err == nil && first > 1 {
		err = to.Purge(stream, first) // which is where an empty stream then starts
	}
	if err != nil {
		return err
	}
	return scanThrough(ctx, from, stream, ToTheEnd, func(seq uint64, data []byte) error {
		if stream == backend.Audit {
			return appendEntry(to.Append, data)
		}
		return to.Append(stream, backend.EventSubject, seq, data)
	})
}

// IsRestoring reports whether a data folder holds a restore that was cut short.
func IsRestoring(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, embedded.RestoringDir))
	return err == nil
}
