package config

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"ebb/engine/config/paths"
	"ebb/eventlog/disk"
)

// Use is what a path is for.
type Use = paths.Use

// The uses that other packages' settings have.
const (
	SourceDir      = paths.SourceDir
	DestinationDir = paths.DestinationDir
	LooseDir       = paths.LooseDir
	// DatabaseFile is kept out of the folders that Ebb empties, like any file that the project needs.
	DatabaseFile = paths.NeededFile
)

// Place reads a path, relative to the file that names it, and notes it to be checked against the other paths.
func (v Value) Place(u Use, channel string) string {
	path := v.Text()
	switch {
	case path == "":
		return ""
	case strings.Contains(path, "AGE-SECRET-KEY-") || strings.Contains(path, "-----BEGIN"):
		v.Fail("put the key in a file and name the file; a master key can also come from `env: NAME`",
			"holds a key, where a path belongs")
		return ""
	case path == "~" || strings.HasPrefix(path, "~/"):
		v.Fail("write the whole path, or one relative to this file", "starts with ~, which is not expanded")
	case strings.Contains(path, "://"):
		v.Fail("write a path; a bucket or a server is named under `connections`", "is a URL, where a path belongs")
		return ""
	case strings.Contains(path, `\`):
		v.Fail("separate folders with /", "holds a backslash")
	case !filepath.IsAbs(path):
		path = filepath.Join(v.doc.dir, path)
	}
	path = filepath.Clean(path)
	v.doc.paths.Add(u, path, channel, v)
	return path
}

// File reads the path of a file that must exist. One that this user may not look at passes: a command
// that only talks to the running engine does not need it.
func (v Value) File() string {
	path := v.Place(paths.NeededFile, "")
	if path == "" {
		return ""
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrPermission):
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		v.Fail("create it, or mend the path, which is relative to "+v.doc.name, "names %q, which does not exist", path)
	case err != nil:
		v.Fail("mend the path", "names %q: %s", path, disk.WithoutPath(err))
	case info.IsDir():
		v.Fail("name a file", "names %q, which is a folder", path)
	}
	return path
}

// RemotePlace is Place for a folder on a server, or in a bucket. root identifies the server or bucket, as in
// "s3:HOST/BUCKET". The result is clean, and is "." or "/" for the top.
func (v Value) RemotePlace(u Use, channel, root string) string {
	dir := v.Text()
	switch {
	case dir == "":
		return ""
	case strings.Contains(dir, "://"):
		v.Fail("write the folder alone; the connection names the server or the bucket", "is a URL, where a path belongs")
	case strings.Contains(dir, `\`):
		v.Fail("separate folders with /", "holds a backslash")
	case dir == "~" || strings.HasPrefix(dir, "~/"):
		v.Fail("leave out the ~/, since a path with no / first starts in the user's home", "starts with ~, which is not expanded")
	case slices.Contains(strings.Split(dir, "/"), ".."):
		v.Fail("write the path as the server has it; it is not relative to this file", "has .. in it")
	}
	v.doc.paths.Add(u, path.Join(root, dir), channel, v)
	return path.Clean(dir)
}

// Remote is a connection to a bucket or an SFTP server. Package connection knows the rest of it.
type Remote interface {
	String() string
	Root() string
}

// NamedRemote reads a setting that names such a connection, and is nil if that is absent. Package connection sets it.
var NamedRemote = func(Value) Remote { return nil }

// NamedBucket is NamedRemote for a setting that must name a bucket.
var NamedBucket = func(Value) Remote { return nil }
