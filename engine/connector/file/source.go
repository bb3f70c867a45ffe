package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fsnotify/fsnotify"

	"ebb/engine/connection/filesystem"
	"ebb/engine/connector"
	"ebb/eventlog/wait"
)

const (
	// A writer raises a notice with every write; this keeps them from causing a pass each.
	passGap = 20 * time.Millisecond
	// drainTimeout is how long past minAge Drain waits for a file that keeps changing.
	drainTimeout = 30 * time.Second
)

// Source takes the files that appear in a folder.
type Source struct {
	settings       SourceSettings
	options        connector.SourceOptions
	fs             FileSystem
	where          string
	known          map[string]*entry // by name: what earlier passes saw and left
	gone           []string          // cursors that can go once the folder is synced
	unsynced       map[string]bool   // subfolders that files were moved to
	alarms         map[string]string
	lastRefusal    string
	staleForgotten bool // cursors that an earlier run left behind are gone
}

// entry is one state of one file.
type entry struct {
	Info
	progress           // its messages on disk
	readyAt  time.Time // when it will have been unchanged for minAge
	stored   bool      // all of its messages are on disk
	refusal  string    // why a part of it could not be taken
	// declined is set once one of its messages did not go through. Its cursor must not pass that one,
	// or after a stop the file would be removed as if it were whole.
	declined bool
	// unremovable is why it is still there. The next try is at retryAt.
	unremovable error
	retryAt     time.Time
}

// Open makes a local folder if it is missing.
func (c SourceSettings) Open(o connector.SourceOptions) (connector.Source, error) {
	files, err := openFileSystem(c.Remote)
	if err == nil && c.Remote == nil {
		err = files.MkdirAll(context.Background(), c.Dir)
	}
	if err != nil {
		return nil, fmt.Errorf("source folder: %w", err)
	}
	return &Source{
		settings: c, options: o, fs: files, where: where(c.Remote, c.Dir),
		known: map[string]*entry{}, unsynced: map[string]bool{}, alarms: map[string]string{},
	}, nil
}

// Run makes a pass whenever the folder changes or a file reaches minAge. What a pass could not do, the next tries again.
func (s *Source) Run(ctx context.Context) error {
	if s.settings.Schedule != nil {
		s.runOnSchedule(ctx)
		return nil
	}
	work, cancel := connector.Linger(ctx)
	defer cancel()
	defer s.fs.Close()
	changed, watch, stop := s.watcher()
	defer stop()
	pollEvery := cmp.Or(s.settings.Every, pollLocal)
	if s.settings.Remote != nil {
		pollEvery = cmp.Or(s.settings.Every, pollRemote)
	}
	var failure string
	refusals := 0
	for {
		watch()
		p := s.newPass(ctx, work)
		began := time.Now()
		err := p.run(nil)
		if ctx.Err() != nil {
			return nil
		}
		// The next pass starts after gap at the soonest, and after next at the latest.
		gap, next := passGap, pollEvery
		if err == nil {
			failure = ""
		} else if err.Error() != failure {
			failure = err.Error()
			s.options.Log.Error("source files are left in place", "dir", s.where, "cause", err)
		}
		if err != nil {
			gap = pollEvery
		} else if !p.nextReady.IsZero() {
			next = min(next, time.Until(p.nextReady))
		}
		if errors.Is(err, filesystem.ErrLogin) {
			refusals++
			gap = max(gap, wait.Backoff(refusals, time.Second, 5*time.Minute)) // servers lock out a user who keeps trying
		} else {
			refusals = 0
		}
		if p.stored == 0 && err == nil {
			gap = max(gap, 4*time.Since(began)) // a great many files that stay must not occupy a core
		}
		if !wait.Sleep(ctx, gap) {
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-time.After(next - gap):
		}
	}
}

// runOnSchedule drains the folder at each time. After a failure it does not wait for the next.
func (s *Source) runOnSchedule(ctx context.Context) {
	for s.settings.Schedule.Await(ctx, time.Now(), connector.Zone(s.options.Project)) {
		for failures := 1; ; failures++ {
			err := s.Drain(ctx)
			if err == nil || ctx.Err() != nil {
				break
			}
			if failures == 1 {
				s.options.Log.Error("source files are left in place", "dir", s.where, "cause", err)
			}
			if errors.Is(err, errUnreadable) || !wait.Sleep(ctx, wait.Backoff(failures, time.Second, time.Minute)) {
				break
			}
		}
	}
}

// Drain takes the files that are there now, waiting for those that are younger than minAge.
func (s *Source) Drain(ctx context.Context) error {
	work, cancel := connector.Linger(ctx)
	defer cancel()
	defer s.fs.Close()
	giveUp := time.Now().Add(s.settings.MinAge + drainTimeout)
	for names := map[string]bool(nil); ; {
		p := s.newPass(ctx, work)
		if err := p.run(names); err != nil {
			return err
		}
		names = p.young
		if len(names) == 0 {
			return p.unreadable
		}
		if p.nextReady.After(giveUp) {
			s.options.Log.Warn("files still being written are left in place", "dir", s.settings.Dir, "files", len(names))
			return p.unreadable
		}
		if !wait.Sleep(ctx, max(passGap, time.Until(p.nextReady))) {
			return ctx.Err()
		}
	}
}

// Close has nothing to free: Run and Drain close the file system when they end.
func (s *Source) Close() error { return nil }

// watcher only hastens passes, so the source goes on without it when the system has no watches left.
// watch is called before each pass, since a folder that was made anew is no longer watched.
func (s *Source) watcher() (changed <-chan struct{}, watch, stop func()) {
	if s.settings.Remote != nil {
		return nil, func() {}, func() {}
	}
	w, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, func() {}, func() {}
	}
	changes := make(chan struct{}, 1)
	go func() {
		for open := true; open; {
			select {
			case _, open = <-w.Events:
			case _, open = <-w.Errors:
			}
			wait.Signal(changes)
		}
	}()
	return changes, func() { _ = w.Add(s.settings.Dir) }, func() { w.Close() }
}

// alarm passes on changes only. A nil cause clears it.
func (s *Source) alarm(code string, cause error) {
	var message string
	if cause != nil {
		message = cause.Error()
	}
	if s.alarms[code] != message {
		s.alarms[code] = message
		s.options.Alarm(code, message)
	}
}

func (s *Source) identity(e *entry) string {
	return Identity(e.Info, s.options.Format.Name, s.options.MaxMessage)
}

// Identity names what a cursor counts. The format and the limit decide which messages a file has, so a
// count made under others would skip the wrong ones.
func Identity(f Info, format string, maxMessage int64) string {
	return fmt.Sprintf("%s/%d/%d/%s/%s/%d", f.Name, f.Size, f.Modified, f.Version, format, min(f.Size, maxMessage))
}

// release lets go the cursor of a file that has left the folder or changed.
func (s *Source) release(e *entry) {
	if e.taken > 0 && !s.options.DryRun {
		s.gone = append(s.gone, cursorNames(s.identity(e))...)
	}
}
