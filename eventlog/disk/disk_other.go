//go:build !linux

package disk

import "os"

// Release gives back the blocks under a stretch of zeros, where the file system can.
func Release(*os.File, int64, int64) {}
