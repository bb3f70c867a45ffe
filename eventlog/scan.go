package eventlog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// scan reads whole, checked records from seq on, up to the end as it stood at the call.
func (b *blocks) scan(from uint64, each func(seq uint64, data []byte) error) error {
	last, err := b.last()
	if err != nil {
		return err
	}
	var buf []byte
	for from <= last {
		index, start, err := b.seek(from)
		if err != nil || index == 0 {
			return err
		}
		if buf, err = readFrom(b.path(index), start, buf); err != nil {
			return err
		}
		check, before := newFrameChecker(b.stream, index), from
		for at := 0; at < len(buf) && from <= last; {
			f, data, ok := check.whole(buf[at:])
			if !ok {
				return b.damage(index, start+int64(at))
			}
			if at += f.length; f.seq >= from {
				if err := each(f.seq, data); err != nil {
					return err
				}
				from = f.seq + 1
			}
		}
		if from == before {
			return damagedLog("record %d of %s cannot be found", from, b.stream)
		}
	}
	return nil
}

func (b *blocks) damage(index int, offset int64) *DamageError {
	return &DamageError{Path: b.path(index), Cause: fmt.Sprintf("the record at byte %d does not match its checksum", offset)}
}

// seek returns the block and the offset from which to read on to reach seq,
// or else the first record after it. Block 0 means that there is none.
func (b *blocks) seek(seq uint64) (index int, offset int64, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.refresh(); err != nil || len(b.list) == 0 {
		return 0, 0, err
	}
	i := max(b.find(seq), 0)
	blk := b.list[i]
	if seq <= blk.first {
		return blk.index, 0, nil
	}
	if err := b.index(blk, seq); err != nil {
		return 0, 0, err
	}
	if blk.lacks(seq) {
		if info, err := blk.file.Stat(); err != nil || info.Size() > blk.indexed || i+1 == len(b.list) {
			return blk.index, blk.indexed, err
		}
		return b.list[i+1].index, 0, nil
	}
	return blk.index, int64(blk.records[seq-blk.first].frame), nil
}

// readFrom reads a file from an offset to its end, into buf if that has room.
func readFrom(path string, offset int64, buf []byte) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	size := int(max(info.Size()-offset, 0))
	buf = slices.Grow(buf[:0], size)[:size]
	n, err := file.ReadAt(buf, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buf[:n], err
}

// settle reports whether a write whose outcome was unknown is in the stream.
// The server must be stopped. A write that is there is written and flushed
// again, since a failed flush can leave it in the page cache alone.
func (b *blocks) settle(seq uint64, data []byte) (landed bool, err error) {
	b.forget()
	if last, err := b.last(); err != nil || last < seq {
		return false, err
	}
	index, offset, err := b.seek(seq)
	if err != nil {
		return false, err
	}
	tail, err := readFrom(b.path(index), offset, nil)
	if err != nil {
		return false, err
	}
	if _, stored, ok := newFrameChecker(b.stream, index).whole(tail); !ok || !bytes.Equal(stored, data) {
		return false, b.damage(index, offset)
	}
	file, err := os.OpenFile(b.path(index), os.O_WRONLY, 0)
	if err != nil {
		return false, err
	}
	_, err = file.WriteAt(tail, offset)
	return true, errors.Join(err, file.Sync(), file.Close(), b.syncNewBlock())
}
