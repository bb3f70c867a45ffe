package projections

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
	bolt "go.etcd.io/bbolt"
)

// version changes whenever the file's layout does, or what an event does to it. A file of another version is rebuilt.
const version = 8

// The buckets, and their keys.
var (
	metaBucket      = []byte("meta")       // cursorKey, stateKey
	holdBucket      = []byte("holds")      // id | slot
	rowBucket       = []byte("rows")       // id
	spanBucket      = []byte("spans")      // id/spanSize | status | channel 0 | destination
	totalBucket     = []byte("totals")     // channel
	clockBucket     = []byte("clocks")     // channel 0 | class | time | id
	queueBucket     = []byte("queues")     // channel 0 | destination 0 | order | id | n
	tagBucket       = []byte("tags")       // id/tagSpan | tag | id%tagSpan
	listBucket      = []byte("lists")      // see lists.go
	erasureBucket   = []byte("erasures")   // a serial number: keys still to destroy
	entryBucket     = []byte("entries")    // audit id
	entryTermBucket = []byte("entryTerms") // term | audit id
	entrySpanBucket = []byte("entrySpans") // audit id/entrySpan
	buckets         = [][]byte{
		metaBucket, listBucket, rowBucket, spanBucket, totalBucket, clockBucket, queueBucket, tagBucket, erasureBucket,
		entryBucket, entryTermBucket, entrySpanBucket, holdBucket,
	}
	cursorKey = []byte("cursor")
	stateKey  = []byte("state")
)

var (
	errDamaged      = errors.New("the projections are damaged")
	errOtherVersion = errors.New("the projections were made by another release")
)

// isAbsent reports whether there is no projections file that this release reads. That is no fault.
func isAbsent(err error) bool {
	return errors.Is(err, os.ErrNotExist) || errors.Is(err, errOtherVersion)
}

// catchDamage turns a panic that the file's bytes can cause into errDamaged, since bbolt panics at a
// bad page. Any other panic is a bug, which a rebuild would only hide, so it goes on.
// Use it as `defer catchDamage(&err)()`.
func catchDamage(err *error) func() {
	before := debug.SetPanicOnFault(true)
	return func() {
		debug.SetPanicOnFault(before)
		cause := recover()
		if cause == nil {
			return
		}
		if !causedByFile(cause) {
			panic(cause)
		}
		// The cause can quote a key, which may be a tag.
		*err = fmt.Errorf("%w (%T)", errDamaged, cause)
	}
}

var boundsFailure = regexp.MustCompile(`out of range|cannot convert slice`)

// causedByFile reports whether the panic in progress came from inside bbolt, from a fault in the mapped
// file, or from a key or value that was too short for the transaction that read it.
func causedByFile(cause any) bool {
	if _, fault := cause.(interface{ Addr() uintptr }); fault {
		return true
	}
	failure, ok := cause.(runtime.Error)
	tooShort := ok && boundsFailure.MatchString(failure.Error())
	callers := make([]uintptr, 64)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for innermost, more := true, true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasPrefix(frame.Function, "go.etcd.io/bbolt") {
			return innermost || tooShort
		}
		innermost = innermost && !strings.HasPrefix(frame.Function, "ebb/")
	}
	return false
}

// openFile opens or creates a projections file. A scratch file is not flushed as it is written.
func openFile(path string, scratch bool) (db *bolt.DB, err error) {
	defer catchDamage(&err)()
	db, err = bolt.Open(path, 0o600, &bolt.Options{
		InitialMmapSize: mapSize(),
		FreelistType:    bolt.FreelistMapType,
		NoSync:          scratch, NoGrowSync: scratch,
	})
	if err == nil {
		db.AllocSize = 2 << 20
	}
	return db, err
}

// createFile makes empty projections, which are not flushed as they are written.
func (s *Store) createFile() (err error) {
	if s.db, err = openFile(s.path, true); err != nil {
		return err
	}
	return s.db.Update(func(tx *bolt.Tx) error {
		for _, name := range buckets {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return putValue(tx.Bucket(metaBucket), cursorKey, &s.cursor)
	})
}

func idKey(id uint64) []byte { return binary.BigEndian.AppendUint64(make([]byte, 0, 8), id) }

// encodeValue gives a value as it is stored, with a checksum.
func encodeValue[T any](v *T) ([]byte, error) {
	data, err := msgpack.Marshal(v)
	return binary.BigEndian.AppendUint32(data, checksum(0, data)), err
}

func putValue[T any](b *bolt.Bucket, key []byte, v *T) error {
	data, err := encodeValue(v)
	if err != nil {
		return err
	}
	return b.Put(key, data)
}

// getValue reverses putValue. With no data it leaves v as it is.
func getValue[T any](data []byte, v *T) error {
	if data == nil {
		return nil
	}
	end := len(data) - 4
	if end < 0 || binary.BigEndian.Uint32(data[end:]) != checksum(0, data[:end]) || msgpack.Unmarshal(data[:end], v) != nil {
		return errDamaged
	}
	return nil
}

// view reads the file. If that is damaged, it is rebuilt and read again, so
// read must start afresh each time. read must call nothing that takes mu.
func (s *Store) view(read func(*bolt.Tx) error) error {
	err := s.viewOnce(read)
	if errors.Is(err, errDamaged) && s.rebuildDamaged(err) == nil {
		err = s.viewOnce(read)
	}
	return err
}

func (s *Store) viewOnce(read func(*bolt.Tx) error) (err error) {
	s.readers.RLock()
	defer s.readers.RUnlock()
	defer catchDamage(&err)()
	return s.db.View(read)
}

func readRow(rows *bolt.Bucket, id uint64) (*Row, error) {
	data := rows.Get(idKey(id))
	if data == nil {
		return nil, nil
	}
	return decodeRow(id, data)
}

// lazyView opens a read transaction when a row is first needed.
type lazyView struct {
	store *Store
	tx    *bolt.Tx
	rows  *bolt.Bucket
}

func (v *lazyView) row(id uint64) (_ *Row, err error) {
	if v.tx == nil {
		v.store.readers.RLock()
		if v.tx, err = v.store.db.Begin(false); err != nil {
			v.store.readers.RUnlock()
			return nil, err
		}
		v.rows = v.tx.Bucket(rowBucket)
	}
	return readRow(v.rows, id)
}

func (v *lazyView) close() {
	if v.tx != nil {
		_ = v.tx.Rollback()
		v.store.readers.RUnlock()
	}
}

// seekBelow moves a cursor to the last key before key.
func seekBelow(c *bolt.Cursor, key []byte) (k, v []byte) {
	if k, _ = c.Seek(key); k == nil {
		return c.Last()
	}
	return c.Prev()
}

// walk yields a bucket's keys from low up to, but not including, high, in either order.
func walk(c *bolt.Cursor, low, high []byte, rising bool) iter.Seq2[[]byte, []byte] {
	return func(yield func(k, v []byte) bool) {
		if rising {
			for k, v := c.Seek(low); k != nil && bytes.Compare(k, high) < 0 && yield(k, v); {
				k, v = c.Next()
			}
			return
		}
		for k, v := seekBelow(c, high); k != nil && bytes.Compare(k, low) >= 0 && yield(k, v); {
			k, v = c.Prev()
		}
	}
}
