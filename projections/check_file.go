package projections

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog/event"
)

// numberAt reads the id that ends a key.
func numberAt(k []byte) uint64 { return binary.BigEndian.Uint64(k[len(k)-8:]) }

// compare holds the stored file against the replay, which has reached its cursor.
func (c *checker) compare() error {
	if err := c.replayed.flush(); err != nil {
		return err
	}
	// From here on, only the file's own list excuses a key.
	err := c.replayed.db.Update(func(tx *bolt.Tx) error {
		if err := tx.DeleteBucket(erasureBucket); err != nil {
			return err
		}
		_, err := tx.CreateBucket(erasureBucket)
		return err
	})
	if err != nil || c.logDamaged {
		return err
	}
	differing, err := c.wrongIndexes()
	if err != nil {
		return c.stale(err)
	}
	err = c.replayed.viewOnce(func(want *bolt.Tx) error {
		return c.stored.viewOnce(func(got *bolt.Tx) error {
			differing = append(differing, c.differing(got, want)...)
			return nil
		})
	})
	if len(differing) > 0 {
		err = fmt.Errorf("%w: %v differ from a replay of the log", errDamaged, differing)
	}
	return c.stale(err)
}

// differing returns the names of the buckets that are not as the log says.
func (c *checker) differing(got, want *bolt.Tx) (names []string) {
	note := func(bucket []byte, same bool) {
		if !same {
			names = append(names, string(bucket))
		}
	}
	all := func([]byte) bool { return true }
	for _, name := range [][]byte{rowBucket, listBucket} {
		note(name, sameBucket(got.Bucket(name), want.Bucket(name), all, bytes.Equal))
	}
	note(totalBucket, sameBucket(got.Bucket(totalBucket), want.Bucket(totalBucket), all, func(a, b []byte) bool {
		var x, y Totals
		return errors.Join(getValue(a, &x), getValue(b, &y)) == nil && reflect.DeepEqual(x, y)
	}))
	if !c.auditDamaged {
		// AUDIT may be ahead of the file, and may have been pruned since.
		first, head := uint64(0), c.stored.cursor.Audit.ID
		if k, _ := want.Bucket(entryBucket).Cursor().First(); k != nil {
			first = numberAt(k)
		}
		shared := func(k []byte) bool { return first <= numberAt(k) && numberAt(k) <= head }
		for _, name := range [][]byte{entryBucket, entryTermBucket} {
			note(name, sameBucket(got.Bucket(name), want.Bucket(name), shared, bytes.Equal))
		}
	}

	note(metaBucket, c.sameState(want))
	return names
}

func (c *checker) sameState(want *bolt.Tx) bool {
	// Read back as the stored one was, so that nil and empty compare alike.
	var state event.Checkpoint
	if readState(want, &state) != nil {
		return false
	}
	state.NextID = c.replayed.state.NextID
	state.NextSlot = c.replayed.state.NextSlot
	return reflect.DeepEqual(cloneState(&state), c.stored.state)
}

// sameBucket compares the keys that count. It also looks each up, since a scan passes over the branch pages' keys.
func sameBucket(got, want *bolt.Bucket, counts func(k []byte) bool, equal func(a, b []byte) bool) bool {
	scan := got.Cursor()
	wanted := want.Cursor()
	lookup := got.Cursor()
	k, v := scan.First()
	for wantK, wantV := wanted.First(); ; wantK, wantV = wanted.Next() {
		if wantK != nil && !counts(wantK) {
			continue
		}
		for k != nil && !counts(k) {
			k, v = scan.Next()
		}
		if k == nil || wantK == nil {
			return k == nil && wantK == nil
		}
		if found, _ := lookup.Seek(k); !bytes.Equal(k, wantK) || !bytes.Equal(found, k) || !equal(v, wantV) {
			return false
		}
		k, v = scan.Next()
	}
}
