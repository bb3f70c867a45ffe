package retention

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"ebb/eventlog/disk"
)

// looseFile is anything in a Folder, as it was when the walk met it.
type looseFile struct {
	fs.FileInfo
	path   string
	tenant string
}

// walker visits what is in a Folder, one tenant after another and a subfolder
// after what it holds. It follows no link, and os.Root keeps it inside.
type walker struct {
	tenantDirs bool
	// enter picks among the names at the top.
	enter func(name string) bool
	visit func(looseFile) error
	// unreadable is the first fault. It stops nothing else from being visited.
	unreadable error
}

func everyTenant(string) bool { return true }

// walk returns only visit's error, or ctx's.
func (w *walker) walk(ctx context.Context, dir *os.Root, prefix, tenant string) error {
	names, err := readNames(dir)
	w.note(err)
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return err
		}
		if prefix == "" && !w.enter(name) {
			continue
		}
		info, err := dir.Lstat(name)
		if err != nil {
			w.note(err)
			continue
		}
		file := looseFile{FileInfo: info, path: path.Join(prefix, name), tenant: tenant}
		if info.IsDir() {
			if prefix == "" && w.tenantDirs {
				file.tenant = name
			}
			if err := w.descend(ctx, dir, file); err != nil {
				return err
			}
		}
		if err := w.visit(file); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) descend(ctx context.Context, parent *os.Root, folder looseFile) error {
	dir, err := parent.OpenRoot(folder.Name())
	if err != nil {
		w.note(err)
		return nil
	}
	defer dir.Close()
	// OpenRoot would follow a link that took the subfolder's place a moment ago.
	if opened, err := dir.Stat("."); err != nil || !os.SameFile(opened, folder.FileInfo) {
		w.note(err)
		return nil
	}
	return w.walk(ctx, dir, folder.path, folder.tenant)
}

func (w *walker) note(err error) {
	if w.unreadable == nil && !errors.Is(err, fs.ErrNotExist) {
		w.unreadable = disk.WithoutPath(err)
	}
}

// readNames reads them all first: removing files during a listing can make it miss others.
func readNames(dir *os.Root) ([]string, error) {
	f, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}
