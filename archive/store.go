package archive

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

// A Store is where archives are kept, such as a folder or a bucket. A name has forward slashes, as in
// "adt/NAME.ndjson.gz.age", and need not be a path on this machine. A name that is not there gives fs.ErrNotExist.
type Store interface {
	// Put starts a new file, and makes any folder that it needs.
	Put(ctx context.Context, name string) (Draft, error)
	// Replace starts a file that takes the place of one that exists, in one step, when it is published.
	Replace(ctx context.Context, name string) (Draft, error)
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	// List returns the names that have one slash, in any order, with the drafts that a stop left behind
	// under their name and ".partial". With an error it still returns what it could list.
	List(ctx context.Context) ([]string, error)
	// Delete removes a file for good. One that is not there is no error.
	Delete(ctx context.Context, name string) error
	// Locate tells a person where a file is or, given "", where the store is: a path or a URL.
	Locate(name string) string
}

// A Versioned store, such as a bucket, may keep what a file was before it was replaced, and may lock a file against
// removal. Its Delete, and the Publish of its Replace, remove the old versions too, or fail.
type Versioned interface {
	Store
	// CheckUnlocked gives ErrLocked for a file that cannot be replaced or deleted now. For a file with an old version,
	// which would go with it, the error is also ErrOldVersion. Replace refuses the same files.
	CheckUnlocked(ctx context.Context, name string) error
	// WithOldVersions returns the names that have a version besides the current one, or that have only such versions.
	WithOldVersions(ctx context.Context) ([]string, error)
	// OldVersions returns the ids of a file's versions but the current one, oldest first.
	OldVersions(ctx context.Context, name string) ([]string, error)
	// OpenVersion reads an old version that is to be removed. It gives ErrLocked for one that cannot be.
	OpenVersion(ctx context.Context, name, version string) (io.ReadCloser, error)
	// RemoveVersion removes one version for good.
	RemoveVersion(ctx context.Context, name, version string) error
}

// A Draft is a file that does not have its name yet. Write it, Close it, and then Publish or Discard it.
type Draft interface {
	io.WriteCloser
	// Open reads back what was written.
	Open() (io.ReadCloser, error)
	// Publish gives the file its name, durably. After an error it may have that name or not.
	Publish() error
	// Discard removes the draft, unless it has its name already.
	Discard() error
}

// File is one archive in a store.
type File struct {
	Store Store
	Name  string
}

func (f File) String() string { return f.Store.Locate(f.Name) }

// Folder returns the folder that the file lies in, which is its channel unless someone moved it.
func (f File) Folder() string { return path.Dir(f.Name) }

const nameTime = "20060102T150405.000000Z"

var namePattern = regexp.MustCompile(`^([0-9T.]+Z)-[a-z]+-[0-9a-f]{12}` + regexp.QuoteMeta(Extension) + `$`)

// NamedAt returns the time in a name that NewWriter gave. For a file that someone
// renamed it reports false: such a name may say anything.
func NamedAt(name string) (time.Time, bool) {
	match := namePattern.FindStringSubmatch(path.Base(name))
	if match == nil {
		return time.Time{}, false
	}
	at, err := time.Parse(nameTime, match[1])
	return at, err == nil
}

// All returns the archives in a store, oldest first. With an error it still returns those that it could list.
func All(ctx context.Context, store Store) ([]File, error) {
	names, err := store.List(ctx)
	return withSuffix(store, names, Extension), err
}

// RemoveDrafts removes the partial files that a stop left. They hold messages, so a purge
// needs them gone, as it does an index without its archive. Nothing may be writing to the store meanwhile.
func RemoveDrafts(ctx context.Context, store Store) (removed int, err error) {
	names, err := store.List(ctx)
	if err == nil {
		err = removeStrayIndexes(ctx, store, names)
	}
	for _, draft := range withSuffix(store, names, Extension+DraftSuffix) {
		if failure := store.Delete(ctx, draft.Name); failure != nil {
			err = errors.Join(err, failure)
		} else {
			removed++
		}
	}
	return removed, err
}

func withSuffix(store Store, names []string, suffix string) (files []File) {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasSuffix(name, suffix) })
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(strings.Compare(path.Base(a), path.Base(b)), strings.Compare(a, b))
	})
	for _, name := range names {
		// macOS leaves "._name" beside a file on a shared volume.
		if !strings.HasPrefix(path.Base(name), "._") {
			files = append(files, File{store, name})
		}
	}
	return files
}

// Put stores a small file whole, in place of any that has its name.
func Put(ctx context.Context, store Store, name string, data []byte) error {
	draft, err := store.Put(ctx, name)
	if err != nil {
		return err
	}
	_, err = draft.Write(data)
	err = errors.Join(err, draft.Close())
	if err == nil {
		err = draft.Publish()
	}
	return errors.Join(err, draft.Discard())
}
