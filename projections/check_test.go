package projections

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog"
	"ebb/eventlog/event"
)

func (r *rig) projectionFaults() (text string) {
	findings, err := r.Check(r.t.Context(), func(*event.Commit) {})
	r.must(err)
	for _, fault := range findings.Faults {
		if fault.Part == PartProjections {
			text += fault.Err.Error()
		}
	}
	return text
}

func TestCheckNamesAnIndexWithAKeyMissingAddedOrChanged(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		r.randomEvent(random, r.all())
	}
	r.must(r.log.Commit(func(tx eventlog.Tx) error {
		id, _, err := tx.NewMessage()
		tx.Add(&event.Received{ID: id, Channel: "c"})
		return err
	}))
	if faults := r.projectionFaults(); faults != "" {
		t.Fatalf("a sound file has faults: %s", faults)
	}
	for _, bucket := range [][]byte{clockBucket, queueBucket, tagBucket} {
		for _, damage := range []struct{ remove, add bool }{{true, false}, {false, true}, {true, true}} {
			r.must(r.db.Update(func(tx *bolt.Tx) error {
				index := tx.Bucket(bucket)
				key, _ := index.Cursor().First()
				other := bytes.Clone(key)
				other[len(other)-1] ^= 0x40
				if damage.remove {
					r.must(index.Delete(key))
				}
				if damage.add {
					r.must(index.Put(other, nil))
				}
				return nil
			}))
			if faults := r.projectionFaults(); !strings.Contains(faults, string(bucket)) {
				t.Errorf("%s, %+v: the faults are %q", bucket, damage, faults)
			}
			r.must(r.Rebuild(t.Context(), nil))
		}
	}
}
