package file

import "golang.org/x/sys/unix"

func statPath(path string) (state, error) {
	var s unix.Stat_t
	err := uninterrupted(func() error { return unix.Lstat(path, &s) })
	return stateOf(&s), err
}

func statOpen(fd int) (state, error) {
	var s unix.Stat_t
	err := uninterrupted(func() error { return unix.Fstat(fd, &s) })
	return stateOf(&s), err
}

func stateOf(s *unix.Stat_t) state {
	return state{
		regular:  s.Mode&unix.S_IFMT == unix.S_IFREG,
		size:     s.Size,
		inode:    s.Ino,
		modified: s.Mtim.Nano(),
		born:     s.Btim.Nano(),
	}
}

func renameExclusive(from, to string) error { return unix.RenamexNp(from, to, unix.RENAME_EXCL) }

func startFlush(int) {}
