package keys

import (
	"bytes"
	"errors"
	"io/fs"
	"iter"
)

// Files lists the numbers of the key files, in order. The root keys' is the last.
func (s *Store) Files() ([]uint64, error) { return s.storage.List() }

// Copy returns a key file without the keys from nextID and nextSlot on, which
// will seal what is not yet written. It returns nil if no key is left.
func (s *Store) Copy(number, nextID, nextSlot uint64) ([]byte, error) {
	s.changing.Lock()
	data, err := s.storage.Load(number)
	s.changing.Unlock()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if _, err := parseHeader(number, data); err != nil {
		return nil, err
	}
	f := &file{data: data}
	f = f.resized(f.slots())
	for _, next := range []uint64{nextID, nextSlot} {
		if reaches(number, next) {
			f.clearFrom(number, next)
		}
	}
	used := (len(bytes.TrimRight(f.data[HeaderSize:], "\x00")) + slotSize - 1) / slotSize
	if used == 0 {
		return nil, nil
	}
	return f.data[:HeaderSize+used*slotSize], nil
}

// Present is a key that has not been destroyed.
type Present struct {
	Slot uint64
	Kind Kind
}

// Survey yields the keys in a file, other than the root keys. If the file
// cannot be opened at all, it yields only that error.
func (s *Store) Survey(number uint64) iter.Seq2[Present, error] {
	return func(yield func(Present, error) bool) {
		s.changing.Lock()
		f, err := s.load(number)
		s.changing.Unlock()
		if err != nil {
			yield(Present{}, err)
		}
		if f == nil || number >= rootSlot/SlotsPerFile {
			return
		}
		for index := range f.slots() {
			for _, kind := range [...]Kind{Content, Row} {
				_, err := f.get(index, kind)
				present := Present{number*SlotsPerFile + uint64(index), kind}
				if !errors.Is(err, ErrGone) && !yield(present, nil) {
					return
				}
			}
		}
	}
}
