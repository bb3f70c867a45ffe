package projections

import (
	"encoding/binary"
	"slices"

	bolt "go.etcd.io/bbolt"

	"ebb/eventlog/event"
)

// Place is where a delivery stands in its destination's queue.
type Place struct {
	Order, ID uint64
	N         int
}

const placeSize = 20

func (p Place) append(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(dst, p.Order)
	dst = binary.BigEndian.AppendUint64(dst, p.ID)
	return binary.BigEndian.AppendUint32(dst, uint32(p.N))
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
			places = append(places, Place{
				binary.BigEndian.Uint64(k), binary.BigEndian.Uint64(k[8:]), int(binary.BigEndian.Uint32(k[16:])),
			})
			if len(places) == limit {
				break
			}
		}
		return nil
	})
	return places, err
}

// Position returns how far from the front of its queue a delivery is, from 1, as of the last flush.
// It returns 0 for one that is in no queue, or is behind more than most.
func (s *Store) Position(r *Row, d *event.Delivery, most int) (position int, err error) {
	if !d.IsQueued() {
		return 0, nil
	}
	low := queuePrefix(nil, r.Channel, d.Destination)
	own := Place{d.Order, r.ID, d.N}.append(slices.Clone(low))
	err = s.view(func(tx *bolt.Tx) error {
		position = 1
		for range walk(tx.Bucket(queueBucket).Cursor(), low, own, true) {
			if position > most {
				position = 0
				break
			}
			position++
		}
		return nil
	})
	return position, err
}
