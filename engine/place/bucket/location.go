// Package bucket owns the loose files that Ebb reaches over a connection: `folders` in a bucket or on an SFTP server,
// and the files that a table's rows name.
package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"ebb/engine/config"
	"ebb/engine/connection"
	"ebb/engine/connection/filesystem"
	"ebb/engine/project"
	"ebb/eventlog/disk"
)

// Location is a folder, on this machine or over a connection.
type Location struct {
	Remote filesystem.Remote // nil on this machine
	Dir    string
	// Where tells it from every other, and holds no secret.
	Where string
}

// ReadLocation reads the keys connection and dir.
func ReadLocation(b config.Block) Location {
	if remote := connection.Named[filesystem.Remote](b.Get("connection"), "an SFTP server or a bucket"); remote != nil {
		// Only the files that rows name are removed, so the folder may hold others' too.
		return remoteLocation(remote, cmp.Or(b.Get("dir").RemotePlace(config.DestinationDir, "", remote.Root()), "."))
	}
	dir := b.Get("dir").Required("./media").Place(config.LooseDir, "")
	return Location{Dir: dir, Where: project.Relative(b.Project(), dir)}
}

func remoteLocation(remote filesystem.Remote, dir string) Location {
	return Location{Remote: remote, Dir: dir, Where: path.Join(remote.Root(), dir)}
}

// NameOf returns the name that a file of another Location has in this one, if it lies within it.
func (l Location) NameOf(other Location, name string) (own string, within bool) {
	return strings.CutPrefix(other.Where+"/"+name, l.Where+"/")
}

// Overlaps reports whether a file could lie within both.
func (l Location) Overlaps(other Location) bool {
	return strings.HasPrefix(other.Where+"/", l.Where+"/") || strings.HasPrefix(l.Where+"/", other.Where+"/")
}

// TenantOf returns the tenant in whose subfolder of one of the folders a file lies, or "".
func (l Location) TenantOf(folders []config.Folder, name string) string {
	for _, f := range folders {
		if own, within := locationOf(f).NameOf(l, name); within {
			return tenantOf(f, own)
		}
	}
	return ""
}

// files is a Location that is open. Names are plain paths below its folder.
type files interface {
	open(ctx context.Context, name string) (io.ReadCloser, error)
	// missing returns those of the files that are known not to be there.
	missing(ctx context.Context, names []string) (map[string]bool, error)
	// folders returns those of the names that are known to be folders.
	folders(ctx context.Context, names []string) map[string]bool
	// erase takes a file that is not there for removed.
	erase(ctx context.Context, names []string) error
	io.Closer
}

func (l Location) connect() (files, error) {
	if l.Remote != nil {
		return l.dial()
	}
	root, err := os.OpenRoot(l.Dir)
	return localFiles{root}, err
}

// Missing returns those of some files that are not there. It fails if the folder itself is not, as when its disk is
// not mounted. Its error names no file.
func (l Location) Missing(ctx context.Context, names []string) (map[string]bool, error) {
	f, err := l.connect()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.missing(ctx, names)
}

// Folders returns those of some names that are known to be folders, which Erase cannot remove. Missing and Erase
// report a Location that cannot be reached.
func (l Location) Folders(ctx context.Context, names []string) map[string]bool {
	f, err := l.connect()
	if err != nil {
		return nil
	}
	defer f.Close()
	return f.folders(ctx, names)
}

// Erase removes files, and returns those that are gone. Its error names no file.
func (l Location) Erase(ctx context.Context, names []string) (gone map[string]bool, err error) {
	f, err := l.connect()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return erase(ctx, f, names)
}

// erase tries each file on its own if they cannot all go, so that one does not keep the others.
func erase(ctx context.Context, f files, names []string) (gone map[string]bool, err error) {
	const mostFailuresInARow = 20
	gone = map[string]bool{}
	err = f.erase(ctx, names)
	if filesystem.IsOutage(err) {
		return gone, err
	}
	all := err == nil
	err = nil
	failures := 0
	for _, name := range names {
		var failure error
		if !all {
			failure = f.erase(ctx, []string{name})
		}
		if failure == nil {
			gone[name], failures = true, 0
			continue
		}
		err = disk.WithoutPath(failure)
		failures++
		if failures == mostFailuresInARow {
			break
		}
	}
	return gone, err
}

// Read shows visit each of some files that exists. Its error names no file.
func (l Location) Read(ctx context.Context, names []string, visit func(name string, content io.Reader) error) error {
	f, err := l.connect()
	if err != nil {
		return err
	}
	defer f.Close()
	for _, name := range names {
		if err := read(ctx, f, name, visit); err != nil {
			return err
		}
	}
	return nil
}

func read(ctx context.Context, f files, name string, visit func(name string, content io.Reader) error) error {
	content, err := f.open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return disk.WithoutPath(err)
	}
	defer content.Close()
	return disk.WithoutPath(visit(name, content))
}

// localFiles follows no link out of its folder.
type localFiles struct{ *os.Root }

func (l localFiles) open(_ context.Context, name string) (io.ReadCloser, error) {
	return l.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a named pipe would wait for ever
}

func (l localFiles) missing(_ context.Context, names []string) (map[string]bool, error) {
	missing := map[string]bool{}
	for _, name := range names {
		_, err := l.Lstat(name)
		missing[name] = errors.Is(err, fs.ErrNotExist)
	}
	return missing, nil
}

func (l localFiles) folders(_ context.Context, names []string) map[string]bool {
	folders := map[string]bool{}
	for _, name := range names {
		info, err := l.Lstat(name)
		folders[name] = err == nil && info.IsDir()
	}
	return folders
}

func (l localFiles) erase(_ context.Context, names []string) error {
	folders := map[string]bool{}
	for _, name := range names {
		if err := l.Remove(name); err == nil {
			folders[path.Dir(name)] = true
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for name := range folders {
		folder, err := l.Open(name)
		if err != nil {
			return err
		}
		if err := errors.Join(folder.Sync(), folder.Close()); err != nil {
			return err
		}
	}
	return nil
}

// remoteFiles is a folder on a server. Like localFiles, it follows no link out of its folder.
type remoteFiles struct {
	filesystem.Server
	dir string
}

func (l Location) dial() (remoteFiles, error) {
	server, err := l.Remote.Open()
	return remoteFiles{server, l.Dir}, err
}

// path does not clean the name, since a bucket's key may hold anything.
func (r remoteFiles) path(name string) string {
	if r.dir == "." {
		return name
	}
	return strings.TrimSuffix(r.dir, "/") + "/" + name
}

func (r remoteFiles) open(ctx context.Context, name string) (io.ReadCloser, error) {
	name, err := r.resolve(ctx, name)
	if err != nil {
		return nil, err
	}
	return r.Open(ctx, r.path(name))
}

// atOnce is how many questions a server is asked together.
const atOnce = 16

// statAll calls visit, from several goroutines, with what the server says of each file, until visit fails.
func (r remoteFiles) statAll(ctx context.Context, names []string, visit func(i int, info filesystem.Info, err error) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, name := range names {
		group.Go(func() error {
			info, err := r.Stat(ctx, r.path(name))
			return disk.WithoutPath(visit(i, info, err))
		})
	}
	return group.Wait()
}

func (r remoteFiles) missing(ctx context.Context, names []string) (map[string]bool, error) {
	if err := r.Sync(ctx, r.dir); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the server has no folder %s", r.dir)
	}
	absent := make([]bool, len(names))
	err := r.statAll(ctx, names, func(i int, _ filesystem.Info, err error) error {
		if filesystem.IsOutage(err) {
			return err
		}
		if server, hasLinks := r.Server.(filesystem.Linked); hasLinks && errors.Is(err, fs.ErrNotExist) {
			_, err = server.ReadLink(ctx, r.path(names[i])) // Stat passes over a link
		}
		absent[i] = errors.Is(err, fs.ErrNotExist) // erase reports any other fault
		return nil
	})
	missing := map[string]bool{}
	for i, name := range names {
		missing[name] = absent[i]
	}
	return missing, err
}

// folders takes for one whatever is there, and is neither a plain file nor a link. A bucket has nothing of the kind.
func (r remoteFiles) folders(ctx context.Context, names []string) map[string]bool {
	server, hasLinks := r.Server.(filesystem.Linked)
	if !hasLinks {
		return nil
	}
	isFolder := make([]bool, len(names))
	_ = r.statAll(ctx, names, func(i int, _ filesystem.Info, err error) error { // an outage only ends the search
		if errors.Is(err, fs.ErrNotExist) {
			target, err := server.ReadLink(ctx, r.path(names[i]))
			isFolder[i] = err == nil && target == ""
		}
		if filesystem.IsOutage(err) {
			return err
		}
		return nil
	})
	folders := map[string]bool{}
	for i, name := range names {
		folders[name] = isFolder[i]
	}
	return folders
}

func (r remoteFiles) erase(ctx context.Context, names []string) error {
	names, err := r.resolveFolders(ctx, names)
	if err != nil {
		return err
	}
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = r.path(name)
	}
	return r.Erase(ctx, paths)
}
