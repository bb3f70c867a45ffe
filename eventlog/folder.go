package eventlog

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"ebb/eventlog/disk"
	"ebb/eventlog/event"
)

// Format is the version of the data folder that this release writes.
const Format = 1

// What a data folder holds, beside the projections.
const (
	formatFile  = "format"
	lockFile    = "lock"
	stoppedFile = "stopped"
	keysDir     = "keys"
	logDir      = "log"
	damagedDir  = "damaged"
)

// ErrLocked means that another process has the data folder.
var ErrLocked = errors.New("another ebb process is using the data folder")

// folder is a locked data folder.
type folder struct {
	dir  string
	lock *flock.Flock
	// stop is how the last process left the folder, or nil if it did not stop cleanly.
	stop *cleanStop
}

type cleanStop struct {
	Last map[string]uint64 `json:"last"` // of each stream
	at   time.Time
}

// ReadFormat returns the version of a data folder, or 0 if there is no store in it.
func ReadFormat(dir string) (int, error) {
	path := filepath.Join(dir, formatFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	switch {
	case err != nil || version < 1:
		return 0, &DamageError{Path: path, Cause: "it does not hold a version number"}
	case version > Format:
		return version, fmt.Errorf("%w: the data folder has format %d, and this release reads up to %d", event.ErrNewer, version, Format)
	}
	return version, nil
}

func lockFolder(dir string) (*folder, error) {
	version, err := ReadFormat(dir)
	if err != nil {
		return nil, err
	}
	// The parent holds the socket, which members of an admitted group must reach.
	if err := errors.Join(disk.MkdirAll(filepath.Dir(dir), 0o755), disk.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	f := &folder{dir: dir, lock: flock.New(filepath.Join(dir, lockFile))}
	if ok, err := f.lock.TryLock(); err != nil {
		return nil, err
	} else if !ok {
		return nil, ErrLocked
	}
	if version == 0 {
		if err := disk.Replace(f.path(formatFile), fmt.Appendln(nil, Format)); err != nil {
			f.unlock()
			return nil, err
		}
	}
	// A mark that cannot be read counts as an unclean stop, which only means more checking.
	var stop cleanStop
	text, _ := os.ReadFile(f.path(stoppedFile))
	if info, err := os.Stat(f.path(stoppedFile)); err == nil && json.Unmarshal(text, &stop) == nil {
		stop.at, f.stop = info.ModTime(), &stop
	}
	return f, nil
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) unlock() { _ = f.lock.Unlock() }

func (f *folder) markRunning() error {
	if err := os.Remove(f.path(stoppedFile)); errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return disk.Sync(f.dir)
}

func (f *folder) markStopped(s streams) (err error) {
	stop := cleanStop{Last: map[string]uint64{}}
	for _, stream := range []string{eventStream, auditStream} {
		if stop.Last[stream], err = s.last(stream); err != nil {
			return err
		}
	}
	text, _ := json.Marshal(stop) // cannot fail
	return disk.Replace(f.path(stoppedFile), text)
}
