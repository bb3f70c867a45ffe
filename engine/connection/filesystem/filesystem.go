// Package filesystem owns what Ebb needs of a place where files are: a local folder, an SFTP server or a bucket.
package filesystem

import (
	"context"
	"errors"
	"io"
	"syscall"
)

// FileSystem is safe for concurrent use. Paths are separated by slashes. Errors match fs.ErrNotExist, fs.ErrExist,
// fs.ErrPermission and syscall.ENOSPC where those apply. A file's name may be in an error only as the path of an
// *fs.PathError, which is left out of logs and alarms.
type FileSystem interface {
	// List returns the plain files directly in dir, in any order. It follows no link.
	List(ctx context.Context, dir string) ([]Info, error)
	// Stat describes a plain file. Anything else does not exist.
	Stat(ctx context.Context, path string) (Info, error)
	// Open reads a plain file.
	Open(ctx context.Context, path string) (File, error)
	// Write makes files in dir, in place of any with their names. Once renamed in order, none is older than the one
	// before. It returns once their content is durable.
	Write(ctx context.Context, dir string, files []NewFile) error
	// Rename never replaces a file: if to exists, it fails with fs.ErrExist. It appears there whole or not at all.
	Rename(ctx context.Context, from, to string) error
	// Remove also takes a file's versions out of a bucket. Where that is forbidden, they stay as old versions.
	Remove(ctx context.Context, path string) error
	// MkdirAll makes a folder and its parents, durably, unless it exists.
	MkdirAll(ctx context.Context, dir string) error
	// Sync makes durable which names dir has. It fails if dir is gone.
	Sync(ctx context.Context, dir string) error
	// Close hangs up. A later call connects again.
	Close() error
}

// Server is a FileSystem on another machine.
type Server interface {
	FileSystem
	// Walk visits each file at any depth below dir, named by its path from there. In a versioned bucket that includes
	// a file of which only old versions are left. A missing folder is empty, and a missing bucket is an error.
	Walk(ctx context.Context, dir string, visit func(Info) error) error
	// Erase removes files for good, with every old version. One that is not there is no error.
	Erase(ctx context.Context, paths []string) error
}

// Versioned is a Server that may keep files which were removed or replaced.
type Versioned interface {
	// WithOldVersions returns the names of the files directly in dir that have an old version.
	WithOldVersions(ctx context.Context, dir string) ([]string, error)
}

// Marked is a Server on which a folder can be an empty object whose name ends in a slash. Walk leaves those out.
type Marked interface {
	// Markers returns those of dir and of each folder below it, by their paths from there. Erase removes them.
	Markers(ctx context.Context, dir string) ([]string, error)
}

// Conditional is a Server that can leave alone a file which has been replaced.
type Conditional interface {
	// Only returns the Server with a Remove and a Rename that fail with ErrChanged unless the file is still the one
	// that was read. They leave its old versions that have other content.
	Only(read Info) FileSystem
}

// ErrChanged is matched when a name no longer stands for the file that was read.
var ErrChanged = errors.New("it is another file now")

// Linked is a Server that has symbolic links, and follows them wherever they lead.
type Linked interface {
	// ReadLink returns the target of a link, or "" for anything else that exists.
	ReadLink(ctx context.Context, path string) (string, error)
}

// Remote is the settings of a Server. It is plain data, which reflect.DeepEqual compares.
type Remote interface {
	// Open connects to nothing yet: the Server connects when it is used, and again after a failure.
	Open() (Server, error)
	// String is the connection's name.
	String() string
	// Root tells the server, or the bucket, from every other. It holds no secret.
	Root() string
}

// Info describes one state of one file.
type Info struct {
	Name     string
	Size     int64
	Modified int64  // in nanoseconds since 1970
	Version  string // whatever else tells two files apart, such as an inode or an ETag
	// Fraction is the nanoseconds past Modified that only a listing tells. It puts files in order.
	Fraction int64
}

// Same reports whether the file has not changed between two descriptions.
func (i Info) Same(other Info) bool {
	other.Fraction = i.Fraction
	return i == other
}

// File is open for reading.
type File interface {
	io.ReadSeekCloser
	// Info describes the file that is being read, as it is now.
	Info() (Info, error)
}

// NewFile is a file to write.
type NewFile struct {
	Name string
	Size int64 // -1 if it is not known
	Body io.Reader
}

// Error is a failure on a Server. Its text names the connection and the cause, and holds no secret and no file's name.
type Error struct {
	Connection string
	Text       string
	Err        error // what it matches, or nil
	// Outage says that the fault is the server's or the login's, and not one file's.
	Outage bool
}

func (e *Error) Error() string { return "connection " + e.Connection + ": " + e.Text }
func (e *Error) Unwrap() error { return e.Err }

// ErrLogin is matched by a login that the server refused.
var ErrLogin = errors.New("the login was refused")

// Unreachable is the Error for a failure of the network. It never matches io.EOF, which would pass for a file's end.
func Unreachable(connection string, err error) *Error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return &Error{Connection: connection, Text: "the server closed the connection", Err: syscall.ECONNRESET, Outage: true}
	}
	return &Error{Connection: connection, Text: err.Error(), Err: err, Outage: true}
}

// IsOutage reports whether other files would fail as this one did.
func IsOutage(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Outage
}
