package projections

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"

	bolt "go.etcd.io/bbolt"
)

// scrub writes zeros over every free page, since bbolt leaves deleted keys in
// them. The caller holds writer.
func (s *Store) scrub() error {
	// Readers that began before the last flush may still be in pages that it freed.
	s.readers.Lock()
	s.readers.Unlock() //nolint:staticcheck // the point is to wait for them
	file, err := os.OpenFile(s.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	z := zeroer{file: file, buf: make([]byte, 256<<10)}
	err = s.viewOnce(func(tx *bolt.Tx) error {
		size := int64(s.db.Info().PageSize)
		free, err := freePages(tx, file, size)
		if err != nil {
			return err
		}
		for len(free) > 0 {
			n := 1
			for n < len(free) && free[n] == free[0]+int64(n) {
				n++
			}
			z.clear(free[0]*size, (free[0]+int64(n))*size)
			free = free[n:]
		}
		// Past the last page lies only what a write that was cut short left there.
		if info, err := file.Stat(); err != nil {
			return err
		} else if !s.tailClean {
			z.clear(tx.Size(), info.Size())
		}
		return z.err
	})
	if err == nil {
		err = file.Sync()
	}
	s.tailClean = err == nil
	return err
}

type zeroer struct {
	file      *os.File
	buf       []byte
	unflushed int
	err       error
}

// clear zeroes a range of the file, writing only where it is not zero already.
func (z *zeroer) clear(from, to int64) {
	for ; from < to && z.err == nil; from += int64(len(z.buf)) {
		chunk := z.buf[:min(int64(len(z.buf)), to-from)]
		z.err = z.clearChunk(chunk, from)
	}
}

func (z *zeroer) clearChunk(chunk []byte, at int64) error {
	if _, err := z.file.ReadAt(chunk, at); err != nil || bytes.Count(chunk, []byte{0}) == len(chunk) {
		return err
	}
	clear(chunk)
	if _, err := z.file.WriteAt(chunk, at); err != nil {
		return err
	}
	// Flushed as it goes: the log's own flushes would wait behind one large one.
	z.unflushed += len(chunk)
	if z.unflushed < 4*len(z.buf) {
		return nil
	}
	z.unflushed = 0
	return z.file.Sync()
}

// freePages lists the free pages in order. bbolt can only be asked about one
// page at a time, which costs as much as the file is large, so this reads the
// list that it wrote, and asks about those.
func freePages(tx *bolt.Tx, file *os.File, size int64) (ids []int64, err error) {
	const (
		pageHeader = 16 // id (8) | flags (2) | count (2) | overflow (4)
		listInMeta = pageHeader + 32
		longList   = 0xffff // the count is then the first item
	)
	word := func(b []byte) int64 { return int64(binary.NativeEndian.Uint64(b)) }
	meta := make([]byte, listInMeta+8)
	if _, err := file.ReadAt(meta, int64(tx.ID()%2)*size); err != nil {
		return nil, err
	}
	at := word(meta[listInMeta:])
	page, err := tx.Page(int(at))
	if err != nil || page == nil || page.Type != "freelist" {
		return nil, errors.Join(errDamaged, err)
	}
	list := make([]byte, int64(page.OverflowCount+1)*size-pageHeader)
	if _, err := file.ReadAt(list, at*size+pageHeader); err != nil {
		return nil, err
	}
	count := int64(page.Count)
	if count == longList {
		count, list = word(list), list[8:]
	}
	for i := range count {
		id := word(list[8*i:])
		if page, err := tx.Page(int(id)); err != nil || page == nil || page.Type != "free" {
			return nil, errors.Join(errDamaged, err)
		}
		ids = append(ids, id)
	}
	return ids, nil
}
