package event

import (
	"slices"
	"sync"
)

var scratchPool = sync.Pool{New: func() any { return new([]byte) }}

// scratch returns an empty buffer with room for size bytes.
func scratch(size int) *[]byte {
	b := scratchPool.Get().(*[]byte)
	*b = slices.Grow((*b)[:0], size)
	return b
}

func release(b *[]byte) {
	if cap(*b) <= 1<<20 {
		scratchPool.Put(b)
	}
}
