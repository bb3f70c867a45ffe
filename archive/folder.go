package archive

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// Files returns the path of each archive in dir's channel folders, oldest
// first. A dir that does not exist has none.
func Files(dir string) ([]string, error) {
	paths, err := find(dir, Extension)
	slices.SortFunc(paths, func(a, b string) int {
		return cmp.Or(strings.Compare(filepath.Base(a), filepath.Base(b)), strings.Compare(a, b))
	})
	return paths, err
}

const nameTime = "20060102T150405.000000Z"

var namePattern = regexp.MustCompile(`^([0-9T.]+Z)-(content|metadata|failed|audit)-[0-9a-f]{12}` + regexp.QuoteMeta(Extension) + `$`)

// NamedAt returns the time in a name that Create gave. For a file that someone
// renamed it reports false: such a name may say anything.
func NamedAt(path string) (time.Time, bool) {
	match := namePattern.FindStringSubmatch(filepath.Base(path))
	if match == nil {
		return time.Time{}, false
	}
	at, err := time.Parse(nameTime, match[1])
	return at, err == nil
}

// List verifies each of Files, on every core, since a count is in the trailer.
// A file that does not verify is listed with its Err.
func List(ctx context.Context, dir string, keys []Key) ([]Info, error) {
	paths, err := Files(dir)
	if err != nil {
		return nil, err
	}
	infos := make([]Info, len(paths))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, path := range paths {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			info, err := Verify(path, keys)
			info.Err = err
			infos[i] = info
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return infos, nil
}

// Tidy removes the partial files that a stop left in dir. They hold messages,
// so a purge needs them gone. Nothing may be writing to dir meanwhile.
func Tidy(dir string) (removed int, err error) {
	paths, err := find(dir, Extension+partialSuffix)
	for _, path := range paths {
		if failure := Remove(path); failure != nil {
			err = errors.Join(err, failure)
		} else {
			removed++
		}
	}
	return removed, err
}

// find goes on past a folder that it cannot read, and reports it.
func find(dir, suffix string) ([]string, error) {
	channels, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var paths []string
	for _, channel := range channels {
		folder := filepath.Join(dir, channel.Name())
		// Stat follows a link, as Create does. A volume's lost+found is only root's to read.
		if stat, err := os.Stat(folder); (err == nil && !stat.IsDir()) || channel.Name() == "lost+found" {
			continue
		}
		entries, failure := os.ReadDir(folder)
		err = errors.Join(err, failure)
		for _, entry := range entries {
			// macOS leaves "._name" beside a file on a shared volume.
			if name := entry.Name(); !entry.IsDir() && strings.HasSuffix(name, suffix) && !strings.HasPrefix(name, "._") {
				paths = append(paths, filepath.Join(folder, name))
			}
		}
	}
	return paths, err
}
