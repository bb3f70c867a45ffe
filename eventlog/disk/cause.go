package disk

import (
	"errors"
	"io/fs"
	"os"
)

// WithoutPath leaves only the cause of a fault in a file, whose name may identify someone.
func WithoutPath(err error) error {
	if fault, ok := errors.AsType[*fs.PathError](err); ok {
		return WithoutPath(fault.Err)
	}
	if fault, ok := errors.AsType[*os.LinkError](err); ok {
		return WithoutPath(fault.Err)
	}
	return err
}
