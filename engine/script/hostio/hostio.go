// Package hostio owns the file operations and HTTP requests that hooks and script destinations make. It knows nothing
// of the JavaScript runtime: a request and its answer are plain values, and a failure is part of the answer.
package hostio

import (
	"fmt"
	"io"
)

// MaxBytes bounds a file or a response that is read.
const MaxBytes = 64 << 20

var errTooLarge = fmt.Errorf("more than %d MiB to read", MaxBytes>>20)

func readAll(from io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, MaxBytes+1))
	if len(data) > MaxBytes {
		return nil, errTooLarge
	}
	return data, err
}
