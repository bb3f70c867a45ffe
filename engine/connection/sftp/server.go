package sftp

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/sync/errgroup"

	"ebb/engine/connection/filesystem"
)

const (
	// atOnce is how many files one call works on, so that their round trips overlap.
	atOnce = 64
	// openPerChannel is how many files are written together on each of several channels.
	openPerChannel = 32
	// manyFiles is enough to be worth more channels.
	manyFiles = 32
)

// server is a filesystem.Server.
type server struct {
	settings Settings

	mu       sync.Mutex
	session  *session
	failure  error // of the last login
	failedAt time.Time
}

// current logs in if it must. Callers that waited behind a login that failed share its failure.
func (s *server) current(ctx context.Context) (*session, error) {
	asked := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.session != nil && s.session.usable():
		return s.session, nil
	case s.failure != nil && s.failedAt.After(asked):
		return nil, s.failure
	}
	s.session, s.failure = s.settings.connect(ctx)
	s.failedAt = time.Now()
	return s.session, s.failure
}

// do runs some requests. SFTP cannot take one back, so the end of ctx ends the session.
func (s *server) do(ctx context.Context, requests func(*session) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c, err := s.current(ctx)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, c.close)()
	return c.explain(requests(c))
}

func (s *server) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.session != nil {
		s.session.close()
	}
	return nil
}

func infoOf(name string, file fs.FileInfo) filesystem.Info {
	return filesystem.Info{Name: name, Size: file.Size(), Modified: file.ModTime().UnixNano()}
}

func (s *server) readDir(ctx context.Context, dir string) (entries []fs.FileInfo, err error) {
	err = s.do(ctx, func(c *session) (err error) {
		entries, err = c.ReadDir(dir)
		return err
	})
	return entries, err
}

func (s *server) List(ctx context.Context, dir string) (files []filesystem.Info, err error) {
	entries, err := s.readDir(ctx, dir)
	for _, entry := range entries {
		if entry.Mode().IsRegular() {
			files = append(files, infoOf(entry.Name(), entry))
		}
	}
	return files, err
}

func (s *server) Walk(ctx context.Context, dir string, visit func(filesystem.Info) error) error {
	for folders := []string{""}; len(folders) > 0; folders = folders[1:] {
		entries, err := s.readDir(ctx, path.Join(dir, folders[0]))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, entry := range entries {
			name := path.Join(folders[0], entry.Name())
			if entry.IsDir() {
				folders = append(folders, name)
			} else if entry.Mode().IsRegular() {
				if err := visit(infoOf(name, entry)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (s *server) Stat(ctx context.Context, name string) (info filesystem.Info, err error) {
	err = s.do(ctx, func(c *session) error {
		file, err := c.Lstat(name)
		if err != nil {
			return err
		}
		if !file.Mode().IsRegular() {
			return fs.ErrNotExist
		}
		info = infoOf(path.Base(name), file)
		return nil
	})
	return info, err
}

// ReadLink implements filesystem.Linked.
func (s *server) ReadLink(ctx context.Context, name string) (target string, err error) {
	err = s.do(ctx, func(c *session) error {
		file, err := c.Lstat(name)
		if err == nil && file.Mode()&fs.ModeSymlink != 0 {
			target, err = c.ReadLink(name)
		}
		return err
	})
	return target, err
}

func (s *server) Open(ctx context.Context, name string) (f filesystem.File, err error) {
	err = s.do(ctx, func(c *session) error {
		opened, err := c.Open(name)
		if err == nil {
			f = &file{opened: opened, session: c, stop: context.AfterFunc(ctx, c.close)}
		}
		return err
	})
	return f, err
}

// Write gives all of the files one time. SFTP has only whole seconds, and files that are written together would
// otherwise fall on either side of one in any order.
func (s *server) Write(ctx context.Context, dir string, files []filesystem.NewFile) error {
	return s.do(ctx, func(c *session) error {
		writers := []*sftp.Client{c.Client}
		if len(files) >= manyFiles {
			writers = c.writers()
		}
		now := time.Now()
		var err error
		for group := range slices.Chunk(files, max(atOnce, openPerChannel*len(writers))) {
			if err = writeTogether(writers, dir, group, now); err != nil {
				break
			}
		}
		if _, refused := errors.AsType[*sftp.StatusError](err); refused && c.isFull(dir) {
			return syscall.ENOSPC
		}
		return err
	})
}

// writeTogether writes all of the files before it flushes any, so that they share the flushes of the server's disk.
func writeTogether(writers []*sftp.Client, dir string, files []filesystem.NewFile, modified time.Time) error {
	var written sync.WaitGroup
	written.Add(len(files))
	var group errgroup.Group
	for i, file := range files {
		group.Go(func() error {
			f, err := write(writers[i%len(writers)], path.Join(dir, file.Name), file.Body, modified)
			written.Done()
			if err != nil {
				return err
			}
			written.Wait()
			return errors.Join(flush(f), f.Close())
		})
	}
	return group.Wait()
}

// write always makes a new file, so it never writes through a link. It leaves the file open.
func write(client *sftp.Client, name string, body io.Reader, modified time.Time) (*sftp.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_EXCL | os.O_TRUNC
	f, err := client.OpenFile(name, flags)
	if err != nil && client.Remove(name) == nil {
		f, err = client.OpenFile(name, flags)
	}
	if err != nil {
		return nil, err
	}
	_ = f.Chmod(0o640) // a server that refuses this has its own rules of access
	// The file's own ReadFrom would send one packet at a time.
	if _, err := io.Copy(struct{ io.Writer }{f}, body); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	_ = client.Chtimes(name, modified, modified) // a server that refuses this keeps its own time
	return f, nil
}

// flush does nothing on a server that cannot be asked to.
func flush(f *sftp.File) error {
	err := f.Sync()
	if status, ok := errors.AsType[*sftp.StatusError](err); ok && status.FxCode() == sftp.ErrSSHFxOpUnsupported {
		return nil
	}
	return err
}

// isFull asks after the disk, since OpenSSH has one status for a full disk and for most other faults.
func (c *session) isFull(dir string) bool {
	const little = 1 << 20
	disk, err := c.StatVFS(dir)
	return err == nil && (disk.Bavail*disk.Frsize < little || disk.Files > 0 && disk.Favail == 0)
}

// Rename looks first, except on OpenSSH: the protocol forbids replacing a file, but other servers may do so.
func (s *server) Rename(ctx context.Context, from, to string) error {
	return s.do(ctx, func(c *session) error {
		taken := func() bool {
			_, err := c.Lstat(to)
			return err == nil
		}
		if !c.isOpenSSH() && taken() {
			// A file that an earlier try has renamed is gone, and must not be tried under other names.
			if _, err := c.Lstat(from); err != nil {
				return err
			}
			return fs.ErrExist
		}
		err := c.Rename(from, to)
		if _, refused := errors.AsType[*sftp.StatusError](err); refused && taken() {
			return fs.ErrExist
		}
		return err
	})
}

func (s *server) Remove(ctx context.Context, name string) error {
	return s.do(ctx, func(c *session) error { return c.Remove(name) })
}

// SetModified lets the clock of a file that is set aside start then.
func (s *server) SetModified(name string, at time.Time) error {
	return s.do(context.Background(), func(c *session) error { return c.Chtimes(name, at, at) })
}

func (s *server) Erase(ctx context.Context, paths []string) error {
	var group errgroup.Group
	group.SetLimit(atOnce)
	folders := map[string]bool{}
	for _, name := range paths {
		folders[path.Dir(name)] = true
		group.Go(func() error { return unlessMissing(s.Remove(ctx, name)) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for dir := range folders {
		group.Go(func() error { return unlessMissing(s.Sync(ctx, dir)) })
	}
	return group.Wait()
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (s *server) MkdirAll(ctx context.Context, dir string) error {
	return s.do(ctx, func(c *session) error {
		if found, err := c.Stat(dir); err == nil && found.IsDir() {
			return nil
		}
		if err := c.MkdirAll(dir); err != nil {
			return err
		}
		_ = c.Chmod(dir, 0o750) // as for a file
		c.flushFolder(path.Dir(dir))
		return nil
	})
}

func (s *server) Sync(ctx context.Context, dir string) error {
	return s.do(ctx, func(c *session) error {
		c.flushFolder(dir)
		_, err := c.Stat(dir)
		return err
	})
}

// flushFolder does what it can: only OpenSSH opens a folder as a file, and only for a user who may read it.
func (c *session) flushFolder(dir string) {
	if !c.isOpenSSH() {
		return
	}
	if folder, err := c.Open(dir); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}

// file is open for reading.
type file struct {
	opened  *sftp.File
	session *session
	stop    func() bool
}

func (f *file) Read(p []byte) (int, error) {
	n, err := f.opened.Read(p)
	// A lost connection can look like the end of the file.
	if errors.Is(err, io.EOF) && !errors.Is(err, sftp.ErrSSHFxConnectionLost) {
		return n, io.EOF
	}
	return n, f.session.explain(err)
}

func (f *file) Seek(offset int64, whence int) (int64, error) {
	at, err := f.opened.Seek(offset, whence)
	return at, f.session.explain(err)
}

func (f *file) Info() (filesystem.Info, error) {
	now, err := f.opened.Stat()
	if err != nil {
		return filesystem.Info{}, f.session.explain(err)
	}
	return infoOf(path.Base(f.opened.Name()), now), nil
}

func (f *file) Close() error {
	defer f.stop()
	return f.session.explain(f.opened.Close())
}
