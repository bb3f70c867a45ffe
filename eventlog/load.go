package eventlog

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"ebb/eventlog/audit"
	"ebb/eventlog/disk"
	"ebb/eventlog/event"
)

// blockBytes is the size at which the server begins a new block.
const blockBytes = 8 << 20

// loader fills a new embedded log by writing its block files, with one flush a
// block: the server would flush each record. Nothing may open the log meanwhile.
type loader struct {
	*embedded
	at     int64
	filled map[string]*filling
	// end is the last record that commit and chain wrote.
	end event.Position
}

// filling is the newest block of a stream that is being loaded.
type filling struct {
	index int
	check frameChecker
	buf   []byte
	last  uint64
}

// newLoader has the server describe the streams, which it does not do once they hold records.
func newLoader(dir string, options Options) (*loader, error) {
	if err := disk.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	w := &loader{embedded: newEmbedded(dir, options.Log), at: time.Now().UnixNano(), filled: map[string]*filling{}}
	w.mu.Lock()
	err := w.start()
	w.mu.Unlock()
	if err := errors.Join(err, w.close()); err != nil {
		return nil, err
	}
	for stream, b := range w.blocks {
		if err := errors.Join(os.RemoveAll(b.dir), disk.MkdirAll(b.dir, 0o700)); err != nil {
			return nil, err
		}
		w.filled[stream] = &filling{index: 1, check: newFrameChecker(stream, 1)}
	}
	return w, nil
}

// append is that of streams, except that the first record may have any number and none is durable before flush.
func (w *loader) append(stream, subject string, seq uint64, data []byte) error {
	f := w.filled[stream]
	if seq == 0 || f.last != 0 && seq != f.last+1 {
		return fmt.Errorf("record %d of %s does not follow record %d", seq, stream, f.last)
	}
	if len(f.buf) > 0 && len(f.buf)+len(data) > blockBytes {
		if err := disk.Replace(w.blocks[stream].path(f.index), f.buf); err != nil {
			return err
		}
		f.index++
		f.buf, f.check = f.buf[:0], newFrameChecker(stream, f.index)
	}
	f.buf, f.last = f.check.appendFrame(f.buf, seq, w.at, subject, data), seq
	return nil
}

// flush makes all that was added durable and readable. More may be added after it.
func (w *loader) flush() (err error) {
	for stream, f := range w.filled {
		if len(f.buf) > 0 {
			err = errors.Join(err, disk.Replace(w.blocks[stream].path(f.index), f.buf))
		}
		w.blocks[stream].forget()
	}
	return err
}

// record adds a record of EVENTS as it is.
func (w *loader) record(seq uint64, record []byte) error {
	w.end = event.Position{Seq: seq, Hash: sha256.Sum256(record)}
	return w.append(eventStream, eventSubject, seq, record)
}

// commit adds a commit whose events point into blobs.
func (w *loader) commit(at int64, blobs []byte, events []event.Event) error {
	buf, err := event.Encode(append(make([]byte, headerSize, headerSize+len(blobs)), blobs...), at, events)
	if err != nil {
		return err
	}
	return appendParts(w, buf, &w.end)
}

// entry adds a line to AUDIT.
func (w *loader) entry(line []byte) error { return appendEntry(w, line) }

func appendEntry(s streams, line []byte) error {
	entry, err := audit.Parse(line)
	if err != nil {
		return err
	}
	return s.append(auditStream, "ebb.audit."+string(entry.Action), entry.ID, line)
}

// move renames something durably, if it is there.
func move(from, to string) error {
	if _, err := os.Lstat(from); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return errors.Join(disk.Sync(filepath.Dir(to)), disk.Sync(filepath.Dir(from)))
}
