// Package file owns the source that reads a folder and the destination that writes to one. Together they
// move each message exactly once, whenever the process stops.
package file

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// move renames a file into dir as name or, if that is taken, as name with a number before its extension.
func move(ctx context.Context, files FileSystem, from, dir, name string) (to string, err error) {
	const (
		counted = 9   // past this many, counting would cost a try for each earlier namesake
		longest = 220 // leaves room for the number in a name of 255 bytes
	)
	to = filepath.Join(dir, name)
	err = files.Rename(ctx, from, to)
	name = strings.ToValidUTF8(name[max(0, len(name)-longest):], "")
	extension := filepath.Ext(name)
	for try := int64(2); errors.Is(err, fs.ErrExist) && try <= 2*counted; try++ {
		n := try
		if try > counted {
			n = time.Now().UnixNano()
		}
		to = filepath.Join(dir, strings.TrimSuffix(name, extension)+"."+strconv.FormatInt(n, 10)+extension)
		err = files.Rename(ctx, from, to)
	}
	return to, err
}
