package event

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
)

// A body and its outputs are compressed together, each part as
//
//	head (varint) | tail (varint) | length (varint) | bytes
//
// where head and tail count the bytes that it shares with the start and the
// end of the first part. So an output costs only what its transform changed.

var errParts = errors.New("the packed bodies cannot be read")

var scratch = sync.Pool{New: func() any { return new([]byte) }}

// Pack compresses a body and its outputs.
func Pack(parts [][]byte) []byte {
	buf := scratch.Get().(*[]byte)
	plain := (*buf)[:0]
	for i, part := range parts {
		head, tail := 0, 0
		if i > 0 {
			head, tail = shared(parts[0], part)
		}
		own := part[head : len(part)-tail]
		for _, n := range [...]int{head, tail, len(own)} {
			plain = binary.AppendUvarint(plain, uint64(n))
		}
		plain = append(plain, own...)
	}
	packed := compress(plain)
	*buf = plain
	if cap(plain) <= 1<<20 {
		scratch.Put(buf)
	}
	return packed
}

// shared counts the bytes with which a and b both start, and then both end.
func shared(a, b []byte) (head, tail int) {
	limit := min(len(a), len(b))
	for _, step := range [...]int{256, 16, 1} {
		for head+step <= limit && bytes.Equal(a[head:head+step], b[head:head+step]) {
			head += step
		}
	}
	for _, step := range [...]int{256, 16, 1} {
		for head+tail+step <= limit && bytes.Equal(a[len(a)-tail-step:][:step], b[len(b)-tail-step:][:step]) {
			tail += step
		}
	}
	return head, tail
}

// Unpack reverses Pack.
func Unpack(packed []byte) (parts [][]byte, err error) {
	plain, err := decompress(packed)
	if err != nil {
		return nil, errParts
	}
	var first []byte
	for len(plain) > 0 {
		var sizes [3]uint64
		for i := range sizes {
			size, n := binary.Uvarint(plain)
			if n <= 0 {
				return nil, errParts
			}
			sizes[i], plain = size, plain[n:]
		}
		head, tail, length := sizes[0], sizes[1], sizes[2]
		if max(head, tail) > uint64(len(first)) || length > uint64(len(plain)) {
			return nil, errParts
		}
		part := plain[:length:length]
		if head+tail > 0 {
			part = slices.Concat(first[:head], part, first[uint64(len(first))-tail:])
		}
		parts = append(parts, part)
		plain = plain[length:]
		first = parts[0]
	}
	return parts, nil
}
