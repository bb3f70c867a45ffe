package file

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"ebb/engine/connector"
	"ebb/eventlog/disk"
)

// stage is a delivery's file before it has its name.
type stage struct {
	message uint64
	n       int
}

func (s stage) String() string { return strconv.FormatUint(s.message, 10) + "-" + strconv.Itoa(s.n) }

func (d *Destination) path(s stage) string { return filepath.Join(d.dir, d.prefix+s.String()) }

// stage makes every delivery durable under its staged name, or none.
func (d *Destination) stage(deliveries []connector.Delivery) ([]stage, error) {
	// Earlier files go first: that keeps the order, and a replay cannot overwrite a committed stage.
	if err := d.settle(); err != nil {
		return nil, err
	}
	if err := disk.MkdirAll(d.dir, folderMode); err != nil {
		return nil, err
	}
	staged := make([]stage, len(deliveries))
	for i, v := range deliveries {
		staged[i] = stage{v.Message, v.N}
	}
	var err error
	for group := range slices.Chunk(deliveries, openAtOnce) {
		if err = d.write(group); err != nil {
			break
		}
	}
	if err == nil {
		err = disk.Sync(d.dir)
	}
	if err != nil {
		for _, s := range staged {
			_ = os.Remove(d.path(s)) // what stays is replaced by the next attempt, or deleted by Recover
		}
		return nil, err
	}
	return staged, nil
}

// write syncs files together, so that they share flushes. One syncfs is faster on an idle disk, but
// waits for whatever any other program has written.
func (d *Destination) write(deliveries []connector.Delivery) error {
	var files []*os.File
	var err error
	for _, v := range deliveries {
		var f *os.File
		if f, err = create(d.path(stage{v.Message, v.N})); err != nil {
			break
		}
		files = append(files, f)
		if _, err = f.Write(v.Body); err != nil {
			break
		}
	}
	for _, f := range files {
		startFlush(int(f.Fd()))
	}
	var syncs errgroup.Group
	syncs.SetLimit(syncAtOnce)
	for _, f := range files {
		syncs.Go(func() error { return errors.Join(f.Sync(), f.Close()) })
	}
	return errors.Join(err, syncs.Wait())
}

// create always makes a new file, so it never writes through a link.
func create(path string) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	f, err := os.OpenFile(path, flags, fileMode)
	if errors.Is(err, fs.ErrExist) && os.Remove(path) == nil {
		return os.OpenFile(path, flags, fileMode)
	}
	return f, err
}

// stages lists this destination's stages, oldest first.
func (d *Destination) stages() ([]stage, error) {
	names, err := listNames(d.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var found []stage
	for _, name := range names {
		if rest, ours := strings.CutPrefix(name, d.prefix); ours {
			var s stage
			if _, err := fmt.Sscanf(rest, "%d-%d", &s.message, &s.n); err == nil && s.String() == rest {
				found = append(found, s)
			}
		}
	}
	slices.SortFunc(found, func(a, b stage) int { return cmp.Or(cmp.Compare(a.message, b.message), cmp.Compare(a.n, b.n)) })
	return found, nil
}
