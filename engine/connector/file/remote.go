package file

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"

	"ebb/engine/connection"
	"ebb/engine/connection/filesystem"
	"ebb/eventlog/disk"
)

// Each request to a server is a round trip, so a source works on several of its files at once.
const (
	remoteAtOnce = 32
	aheadFiles   = 256
	aheadSize    = 32 << 10 // a larger file is read in its turn
)

// atOnce runs work for each number below n.
func (s *Source) atOnce(n int, work func(i int)) {
	if s.settings.Remote == nil {
		for i := range n {
			work(i)
		}
		return
	}
	var group errgroup.Group
	group.SetLimit(remoteAtOnce)
	for i := range n {
		group.Go(func() error {
			work(i)
			return nil
		})
	}
	_ = group.Wait() // work returns no error
}

// fetched is a small file that was read ahead of its turn.
type fetched struct {
	*bytes.Reader
	info Info // just after it was read
	err  error
}

func (f *fetched) Info() (Info, error) { return f.info, nil }
func (*fetched) Close() error          { return nil }

// readAhead fetches those of some files that are small, and due to be read from a server.
func (p *pass) readAhead(entries []*entry) {
	if p.settings.Remote == nil {
		return
	}
	files := make([]*fetched, len(entries))
	p.atOnce(len(entries), func(i int) {
		if e := entries[i]; e.Size <= aheadSize && !p.skips(e) && !e.readyAt.After(p.now) {
			files[i] = p.fetch(e)
		}
	})
	p.ahead = map[*entry]*fetched{}
	for i, e := range entries {
		p.ahead[e] = files[i]
	}
}

func (p *pass) fetch(e *entry) *fetched {
	f, err := p.fs.Open(p.work, p.path(e.Name))
	if err != nil {
		return &fetched{err: err}
	}
	defer f.Close()
	content := make([]byte, e.Size)
	_, err = io.ReadFull(f, content)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return &fetched{Reader: bytes.NewReader(nil)} // it has shrunk, and its empty info says that it has changed
	}
	if err != nil {
		return &fetched{err: err}
	}
	info, err := f.Info()
	return &fetched{Reader: bytes.NewReader(content), info: info, err: err}
}

func (p *pass) open(e *entry) (File, error) {
	if f := p.ahead[e]; f != nil {
		return f, f.err
	}
	return p.fs.Open(p.work, p.path(e.Name))
}

// timeUntilReady is how long a file that has just been seen to change must wait, given its age by its own time.
func (s SourceSettings) timeUntilReady(age time.Duration) time.Duration {
	if s.Remote == nil {
		return s.MinAge - age
	}
	// A server's clock may be behind, and gives whole seconds, so the file must also be seen to stay as it is.
	return max(s.MinAge-max(0, age-time.Second), min(s.MinAge, pollRemote))
}

// Try lists the folder, for `ebb validate --connect`.
func (s SourceSettings) Try(ctx context.Context) error {
	if s.Remote == nil {
		return tryFolder(ctx, nil, s.Dir, willBeMade(s.Dir))
	}
	folder := where(s.Remote, s.Dir)
	err := tryFolder(ctx, s.Remote, s.Dir, fmt.Errorf("cannot list %s: %w", folder, errNoFolder))
	if err == nil && isEmptyPrefix(ctx, s.Remote, s.Dir) {
		return connection.Warning("nothing is under " + folder + "; a bucket has no folders, so check `dir`")
	}
	return err
}

// isEmptyPrefix reports whether dir is in a bucket that is known to have no object under it.
func isEmptyPrefix(ctx context.Context, remote Remote, dir string) bool {
	server, err := remote.Open()
	if err != nil {
		return false
	}
	defer server.Close()
	_, isBucket := server.(filesystem.Versioned)
	return isBucket && server.Walk(ctx, dir, func(Info) error { return fs.ErrExist }) == nil
}

// Try lists the folder, as each start does. It writes nothing.
func (d DestinationSettings) Try(ctx context.Context) error {
	return tryFolder(ctx, d.Remote, d.Dir, willBeMade(where(d.Remote, d.Dir)))
}

func willBeMade(folder string) error {
	return connection.Warning(folder + " does not exist, so Ebb will make it; check its name")
}

func tryFolder(ctx context.Context, remote Remote, dir string, ifMissing error) error {
	files, err := openFileSystem(remote)
	if err != nil {
		return err
	}
	defer files.Close()
	switch _, err := files.List(ctx, dir); {
	case errors.Is(err, fs.ErrNotExist):
		return ifMissing
	case err != nil:
		return fmt.Errorf("cannot list %s: %w", where(remote, dir), disk.WithoutPath(err))
	}
	return nil
}
