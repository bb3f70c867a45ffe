package file

import (
	"github.com/minio/highwayhash"

	"ebb/engine/connector"
)

// progress is how far a file has been taken. Its name, size and time do not prove that it is still the same file, so
// the progress also has a fingerprint of the messages that it counts. Each number is stored as a cursor.
type progress struct {
	taken       int
	fingerprint int // 0 if an earlier release stored the count
}

// digest stands for a file's messages, from the first up to one of them.
type digest [highwayhash.Size]byte

func (d digest) with(message []byte) digest { return highwayhash.Sum(message, d[:]) }

// cursorNames returns the names of a file's count and of its fingerprint.
func cursorNames(identity string) []string { return []string{identity, identity + "/content"} }

func (at progress) cursors(identity string) []connector.Cursor {
	names := cursorNames(identity)
	return []connector.Cursor{{Name: names[0], Count: at.taken}, {Name: names[1], Count: at.fingerprint}}
}

func (s *Source) storedProgress(identity string) (progress, error) {
	names := cursorNames(identity)
	count, err := s.options.Receiver.Cursor(names[0])
	if err != nil || count.Count == 0 {
		return progress{}, err
	}
	fingerprint, err := s.options.Receiver.Cursor(names[1])
	return progress{count.Count, fingerprint.Count}, err
}

// fingerprint includes the identity, so that the log does not show which files were alike.
func (s *Source) fingerprint(identity string, d digest) int {
	return s.options.Receiver.Fingerprint(identity + string(d[:]))
}
