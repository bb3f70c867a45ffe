// Package bulk owns how work over many messages uses the processors and the heap.
package bulk

import (
	"iter"
	"runtime"
)

const (
	// chunkBytes is about how much one goroutine is given. Each item counts as itemBytes more than its size.
	chunkBytes = 96 << 10
	itemBytes  = 256
	// A Map works at most aheadChunks and aheadBytes ahead of its caller, but always by one chunk.
	aheadChunks = 8
	aheadBytes  = 8 << 20
)

// A chunk is neighbouring items, which one goroutine works through.
type chunk[In, Out any] struct {
	items   []In
	bytes   int64
	results []result[Out]
	done    chan struct{}
}

type result[Out any] struct {
	value Out
	err   error
}

func (c *chunk[In, Out]) run(work func(In) (Out, error)) {
	defer close(c.done)
	c.results = make([]result[Out], len(c.items))
	for i, item := range c.items {
		c.results[i].value, c.results[i].err = work(item)
	}
}

// Map yields what work returns for each item, in order. The work runs on several goroutines, a little ahead of the
// caller, and has ended when the sequence has. size says about how many bytes the work on an item reads.
// An error from items is yielded in its turn, and ends the sequence.
func Map[In, Out any](items iter.Seq2[In, error], size func(In) int64, work func(In) (Out, error)) iter.Seq2[Out, error] {
	return func(yield func(Out, error) bool) {
		q := queue[In, Out]{work: work}
		defer q.wait()
		var itemsErr error
		for item, err := range items {
			if err != nil {
				itemsErr = err
				break
			}
			q.add(item, size(item))
			for q.full() {
				if !q.yieldOldest(yield) {
					return
				}
			}
		}
		q.start()
		for len(q.started) > 0 {
			if !q.yieldOldest(yield) {
				return
			}
		}
		if itemsErr != nil {
			var none Out
			yield(none, itemsErr)
		}
	}
}

// Each is Map for a list of large items, such as files. It works on up to four at once.
func Each[In, Out any](items []In, work func(In) (Out, error)) iter.Seq2[Out, error] {
	all := func(yield func(In, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
	return Map(all, func(In) int64 { return aheadBytes / 4 }, work)
}

// queue is the chunks of one Map.
type queue[In, Out any] struct {
	work    func(In) (Out, error)
	filling chunk[In, Out]
	// started is oldest first, and bytes is its size.
	started []*chunk[In, Out]
	bytes   int64
}

func (q *queue[In, Out]) add(item In, size int64) {
	q.filling.items = append(q.filling.items, item)
	q.filling.bytes += size + itemBytes
	if q.filling.bytes >= chunkBytes {
		q.start()
	}
}

func (q *queue[In, Out]) start() {
	c := q.filling
	c.done = make(chan struct{})
	q.filling = chunk[In, Out]{items: make([]In, 0, len(c.items))}
	q.started = append(q.started, &c)
	q.bytes += c.bytes
	go c.run(q.work)
}

func (q *queue[In, Out]) full() bool {
	return len(q.started) > aheadChunks || len(q.started) > 1 && q.bytes > aheadBytes
}

func (q *queue[In, Out]) yieldOldest(yield func(Out, error) bool) bool {
	c := q.started[0]
	q.started[0] = nil
	q.started = q.started[1:]
	q.bytes -= c.bytes
	<-c.done
	for _, r := range c.results {
		if !yield(r.value, r.err) {
			return false
		}
	}
	return true
}

func (q *queue[In, Out]) wait() {
	for _, c := range q.started {
		<-c.done
	}
}

// Headroom makes the garbage collector run less often, until release is called. Work that makes much garbage and
// keeps little would otherwise be collected all the time. The bytes count as heap, but are never written.
func Headroom(bytes int) (release func()) {
	reserved := make([]byte, bytes)
	return func() { runtime.KeepAlive(reserved) }
}
