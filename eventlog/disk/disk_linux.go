package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// Release gives back the blocks under a stretch of zeros, where the file system can.
func Release(f *os.File, offset, length int64) {
	_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
}
