package eventlog

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"

	"ebb/eventlog/disk"
)

// guard checks every block that the server may read as it starts, before it
// can cut one. It refuses damage. An unfinished last write, which was never
// acknowledged, is moved aside and named.
func (e *embedded) guard(f *folder) (torn string, err error) {
	for _, stream := range []string{eventStream, auditStream} {
		b := e.blocks[stream]
		tail, index, err := b.verify(f.stop)
		if err != nil {
			return "", err
		}
		last, err := b.last()
		if err != nil {
			return "", err
		}
		if t, ok := parseFrame(tail); ok && t.length <= len(tail) && t.seq == last {
			last-- // the frame has its full length, so it was counted
		}
		if f.stop != nil && last < f.stop.Last[stream] {
			return "", &DamageError{Path: b.dir, Cause: fmt.Sprintf("it ends at record %d, but had %d when it was closed", last, f.stop.Last[stream])}
		}
		if len(tail) > 0 {
			torn = filepath.Join(f.path(damagedDir), fmt.Sprintf("%s-%d-after-%d.torn", stream, index, last))
			if err := disk.MkdirAll(filepath.Dir(torn), 0o700); err != nil {
				return "", err
			}
			if err := disk.Replace(torn, tail); err != nil {
				return "", err
			}
			if err := b.cut(index, len(tail)); err != nil {
				return "", err
			}
		}
	}
	return torn, nil
}

// verify checks that no block is missing, and the frames of each block that a
// clean stop does not vouch for. It returns a torn tail and its block.
func (b *blocks) verify(stop *cleanStop) (tail []byte, index int, err error) {
	indexes, err := b.indexes()
	if err != nil {
		return nil, 0, err
	}
	var buf []byte
	var previous uint64
	for i, index := range indexes {
		newest := i == len(indexes)-1
		if i > 0 && index != indexes[i-1]+1 {
			return nil, 0, &DamageError{Path: b.dir, Cause: fmt.Sprintf("block %d is missing", indexes[i-1]+1)}
		}
		info, err := os.Stat(b.path(index))
		if err != nil {
			return nil, 0, err
		}
		if stop != nil && !newest && !info.ModTime().After(stop.at) {
			previous = 0
			continue
		}
		if buf, err = readFrom(b.path(index), 0, buf); err != nil {
			return nil, 0, err
		}
		check := newFrameChecker(b.stream, index)
		for at := 0; at < len(buf); {
			f, _, ok := check.whole(buf[at:])
			switch {
			case !ok && newest && isTorn(buf[at:]) && check.next(buf, at) == len(buf):
				return buf[at:], index, nil
			case !ok:
				return nil, 0, b.damage(index, int64(at))
			case f.seq != 0 && previous != 0 && f.seq != previous+1:
				return nil, 0, &DamageError{Path: b.dir, Cause: fmt.Sprintf("records %d to %d are missing", previous+1, f.seq-1)}
			case f.seq != 0:
				previous = f.seq
			}
			at += f.length
		}
	}
	return nil, 0, nil
}

// isTorn reports whether bytes look like a write that stopped part-way: they
// end before the frame does, or in blocks that were never filled.
func isTorn(tail []byte) bool {
	f, ok := parseFrame(tail)
	return len(tail) < framePrefix && !ok || f.length > len(tail) || bytes.HasSuffix(tail, make([]byte, frameChecksum))
}

// cut takes bytes off the end of a block, and removes the index that may count them.
func (b *blocks) cut(index, bytes int) error {
	defer b.forget()
	info, err := os.Stat(b.path(index))
	if err != nil {
		return err
	}
	if err := os.RemoveAll(filepath.Join(b.dir, "index.db")); err != nil {
		return err
	}
	if err := os.Truncate(b.path(index), info.Size()-int64(bytes)); err != nil {
		return err
	}
	return disk.Sync(b.path(index))
}
