package keys

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"
)

// So that a few long-kept messages do not keep whole files on disk, a Folder stores a
// file that is mostly empty as
//
//	header | "EBBPACK1" | for each slot that has a key: its index (2) | the slot
const (
	packedMagic = "EBBPACK1"
	entrySize   = 2 + slotSize
)

func isPacked(stored []byte) bool {
	return len(stored) > HeaderSize && bytes.HasPrefix(stored[HeaderSize:], []byte(packedMagic))
}

func slotAt(data []byte, index int) []byte { return data[HeaderSize+index*slotSize:][:slotSize] }

func liveSlots(data []byte) (indexes []int) {
	for index := range (len(data) - HeaderSize) / slotSize {
		if !isZero(slotAt(data, index)) {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

// sparse reports whether packing the live slots would take under a quarter of what is stored.
func sparse(live []int, stored []byte) bool {
	return len(live) > 0 && len(live)*entrySize < (len(stored)-HeaderSize)/4
}

func pack(data []byte, indexes []int) []byte {
	packed := append(slices.Clone(data[:HeaderSize]), packedMagic...)
	for _, index := range indexes {
		packed = append(binary.BigEndian.AppendUint16(packed, uint16(index)), slotAt(data, index)...)
	}
	return packed
}

// entries yields each slot of a packed file. A damaged index puts a key where it does not open.
func entries(packed []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		rest := packed[HeaderSize+len(packedMagic):]
		for len(rest) >= entrySize && yield(int(binary.BigEndian.Uint16(rest))%SlotsPerFile, rest[2:entrySize]) {
			rest = rest[entrySize:]
		}
	}
}

func unpack(packed []byte) []byte {
	data := make([]byte, HeaderSize+SlotsPerFile*slotSize)
	copy(data, packed[:HeaderSize])
	for index, slot := range entries(packed) {
		copy(slotAt(data, index), slot)
	}
	return data
}

// packAs lays data out as a packed file is, or returns nil if data has a key for which that has no place.
func packAs(packed, data []byte) []byte {
	var indexes []int
	var placed [SlotsPerFile]bool
	for index := range entries(packed) {
		indexes = append(indexes, index)
		placed[index] = true
	}
	if slices.ContainsFunc(liveSlots(data), func(index int) bool { return !placed[index] }) {
		return nil
	}
	return pack(data, indexes)
}
