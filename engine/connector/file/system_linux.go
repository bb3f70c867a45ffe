package file

import (
	"errors"

	"golang.org/x/sys/unix"
)

const statMask = unix.STATX_TYPE | unix.STATX_SIZE | unix.STATX_INO | unix.STATX_MTIME | unix.STATX_BTIME

func statPath(path string) (state, error) {
	return statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW)
}

func statOpen(fd int) (state, error) { return statx(fd, "", unix.AT_EMPTY_PATH) }

func statx(fd int, path string, flags int) (state, error) {
	var s unix.Statx_t
	if err := uninterrupted(func() error { return unix.Statx(fd, path, flags, statMask, &s) }); err != nil {
		return state{}, err
	}
	return state{
		regular:  s.Mode&unix.S_IFMT == unix.S_IFREG,
		size:     int64(s.Size),
		inode:    s.Ino,
		modified: s.Mtime.Sec*1e9 + int64(s.Mtime.Nsec),
		born:     s.Btime.Sec*1e9 + int64(s.Btime.Nsec),
	}, nil
}

func renameExclusive(from, to string) error {
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) {
		return errors.ErrUnsupported
	}
	return err
}

// startFlush lets the disk work on a file while the next is written. The fsync that follows reports any fault.
func startFlush(fd int) { _ = unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE) }
