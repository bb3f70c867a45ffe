package projections

import (
	"encoding/binary"

	bolt "go.etcd.io/bbolt"
)

// Place is where a delivery stands in its destination's queue.
type Place struct {
	Order, ID uint64
	N         int
}

const placeSize = 20

func (p Place) append(dst []byte) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, p.Order), p.ID), uint32(p.N))
}

// Queue returns up to limit places after one, in order, as of the last flush.
// The row says whether a delivery still waits.
func (s *Store) Queue(channel, destination string, after Place, limit int) (places []Place, err error) {
	after.N++
	low := after.append(queuePrefix(nil, channel, destination))
	high := append(queuePrefix(nil, channel, destination), 0xff)
	err = s.view(func(tx *bolt.Tx) error {
		places = places[:0]
		for k := range walk(tx.Bucket(queueBucket).Cursor(), low, high, true) {
			k = k[len(k)-placeSize:]
			places = append(places, Place{binary.BigEndian.Uint64(k), binary.BigEndian.Uint64(k[8:]), int(binary.BigEndian.Uint32(k[16:]))})
			if len(places) == limit {
				break
			}
		}
		return nil
	})
	return places, err
}
