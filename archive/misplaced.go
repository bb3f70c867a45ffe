package archive

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
)

// A walker is a Store that can list more than List does.
type walker interface {
	// Walk returns the name of every file, at any depth. It may leave out hidden folders.
	Walk(ctx context.Context) ([]string, error)
}

// Misplaced is an archive that lies in a store where All does not find it, such as a copy named NAME.age.bak.
type Misplaced struct {
	File
	Header Header
}

// FindMisplaced returns the files of a store that open as archives, have ".age" in their names, and are not among All.
// It passes over hidden folders, where a file server shows its snapshots.
func FindMisplaced(ctx context.Context, store Store, keys []Key) (found []Misplaced, err error) {
	deep, ok := store.(walker)
	if !ok {
		return nil, nil
	}
	names, err := deep.Walk(ctx)
	for _, name := range names {
		inPlace := strings.Count(name, "/") == 1 && strings.HasSuffix(strings.TrimSuffix(name, DraftSuffix), Extension)
		hidden := strings.Contains("/"+path.Dir(name), "/.") && path.Dir(name) != "."
		if inPlace || hidden || !strings.Contains(strings.ToLower(path.Base(name)), ".age") {
			continue
		}
		file := File{store, name}
		if header, err := file.Header(ctx, keys); err == nil {
			found = append(found, Misplaced{file, header})
		}
	}
	return found, errors.Join(err, ctx.Err())
}

// Walk implements walker. Like List, it follows a link only at the top.
func (f folder) Walk(context.Context) (names []string, err error) {
	top, err := os.ReadDir(f.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	visit := func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case !entry.IsDir():
			names = append(names, name)
		case strings.HasPrefix(entry.Name(), ".") || name == "lost+found":
			return fs.SkipDir
		}
		return nil
	}
	for _, entry := range top {
		err = errors.Join(err, fs.WalkDir(os.DirFS(f.dir), entry.Name(), visit))
	}
	return names, err
}
