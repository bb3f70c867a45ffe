package projections

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/vmihailenco/msgpack/v5"
	bolt "go.etcd.io/bbolt"

	"ebb/eventlog/event"
)

// writeState stores each hold under a key of its own, so that placing one does not write the others again.
func writeState(tx *bolt.Tx, state event.Checkpoint) error {
	bucket := tx.Bucket(holdBucket)
	stored := make(map[uint64]bool, len(state.Holds))
	var ended [][]byte
	err := bucket.ForEach(func(k, _ []byte) error {
		held, stands := state.Holds[binary.BigEndian.Uint64(k)]
		if stands && held.Selector.Slot == binary.BigEndian.Uint64(k[8:]) {
			stored[held.ID] = true
		} else {
			ended = append(ended, bytes.Clone(k))
		}
		return nil
	})
	for _, k := range ended {
		err = errors.Join(err, bucket.Delete(k))
	}
	for _, id := range sortedIDs(state.Holds, stored) {
		held := state.Holds[id]
		err = errors.Join(err, putValue(bucket, binary.BigEndian.AppendUint64(idKey(id), held.Selector.Slot), &held))
	}
	state.Holds = nil
	return errors.Join(err, putValue(tx.Bucket(metaBucket), stateKey, &state))
}

// sortedIDs returns the ids of the holds that are not yet stored, in the order that bbolt writes fastest.
func sortedIDs(holds map[uint64]event.Held, stored map[uint64]bool) (ids []uint64) {
	for id := range holds {
		if !stored[id] {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// readState reverses writeState.
func readState(tx *bolt.Tx, state *event.Checkpoint) error {
	if err := getValue(tx.Bucket(metaBucket).Get(stateKey), state); err != nil {
		return err
	}
	bucket := tx.Bucket(holdBucket)
	if bucket == nil {
		return errDamaged
	}
	state.Holds = map[uint64]event.Held{}
	return bucket.ForEach(func(_, v []byte) error {
		var held event.Held
		err := getValue(v, &held)
		state.Holds[held.ID] = held
		return err
	})
}

// CheckpointSize is about how many bytes a checkpoint takes in the log, with its lists as of the last flush.
func (s *Store) CheckpointSize() (int64, error) {
	state := s.State()
	encoded, err := msgpack.Marshal(&state)
	if err != nil {
		return 0, err
	}
	var lists int
	err = s.view(func(tx *bolt.Tx) error {
		stats := tx.Bucket(listBucket).Stats()
		lists = stats.LeafInuse + stats.InlineBucketInuse
		return nil
	})
	return int64(len(encoded) + lists), err
}
