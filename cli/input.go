package cli

import (
	"errors"
	"io/fs"
	"os"

	"ebb/engine/fault"
)

// openInput opens a file that the command line names.
func openInput(path string) (*os.File, error) {
	if err := checkInput(path); err != nil {
		return nil, err
	}
	return os.Open(path)
}

func checkInput(path string) error {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return fault.Errorf(fault.NotFound, "not-found", "there is no file %s", path).
			WithHint("a relative path starts from the folder you are in, even with -C")
	case err == nil && info.IsDir():
		return usage(path+" is a folder", "name a file")
	default:
		return err
	}
}
