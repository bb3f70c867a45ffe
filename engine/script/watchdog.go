package script

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dop251/goja"
)

const tick = 5 * time.Millisecond

// crowded stops a run that was one of several while the heap grew. Go cannot say whose memory it is, so each is run
// again, one at a time.
const crowded Kind = "was stopped to find which script uses the memory"

type limits struct {
	time       time.Duration
	growth     uint64
	repeatable bool // the run may be stopped as crowded
}

func limitsFor(d time.Duration, inputSize int) limits {
	return limits{time: d, growth: maxGrowth + perByte*uint64(inputSize)}
}

// watch is the watchdog's view of one machine.
type watch struct {
	vm     *goja.Runtime
	reason atomic.Pointer[Kind]

	// Guarded by the watchdog's lock.
	limits
	slot  int
	since time.Time // the first tick that saw this run; most runs end before any does
	floor uint64    // the smallest heap since then
}

// stop interrupts the machine for good. The first reason stands.
func (w *watch) stop(reason Kind) {
	w.reason.CompareAndSwap(nil, &reason)
	w.vm.Interrupt(w.stopped())
}

func (w *watch) stopped() Kind {
	if reason := w.reason.Load(); reason != nil {
		return *reason
	}
	return ""
}

// watchdog stops the runs that pass their limits. Its one goroutine lives only while scripts run, so that a run
// costs no timer and an idle engine no wake-ups.
type watchdog struct {
	mu         sync.Mutex
	runs       []*watch
	awake      bool
	collecting atomic.Bool
}

// The heap is the process's, so there is one watchdog.
var dog watchdog

func (d *watchdog) begin(w *watch, l limits) {
	d.mu.Lock()
	defer d.mu.Unlock()
	w.limits, w.slot, w.since = l, len(d.runs), time.Time{}
	d.runs = append(d.runs, w)
	if !d.awake {
		d.awake = true
		go d.patrol()
	}
}

func (d *watchdog) end(w *watch) {
	d.mu.Lock()
	defer d.mu.Unlock()
	last := len(d.runs) - 1
	d.runs[w.slot] = d.runs[last]
	d.runs[w.slot].slot = w.slot
	d.runs[last] = nil
	d.runs = d.runs[:last]
	if reason := w.stopped(); reason == crowded || reason == OutOfMemory {
		// What this run leaves behind must not count against the others.
		used, live := heap()
		for _, other := range d.runs {
			other.floor = max(used, live)
		}
	}
}

func (d *watchdog) patrol() {
	for awake := true; awake; {
		time.Sleep(tick)
		d.mu.Lock()
		if awake = len(d.runs) > 0; awake {
			d.inspect(time.Now())
		}
		d.awake = awake
		d.mu.Unlock()
	}
}

func (d *watchdog) inspect(now time.Time) {
	used, live := heap()
	suspects := 0
	for _, w := range d.runs {
		if w.since.IsZero() {
			w.since, w.floor = now, max(used, live)
			continue
		}
		suspects++
		w.floor = min(w.floor, max(used, live))
	}
	for _, w := range d.runs {
		switch grown := live - min(live, w.floor); {
		case w.stopped() != "":
			w.stop(w.stopped()) // goja forgets an interrupt once it has acted on it
		case now.Sub(w.since) >= w.time:
			w.stop(TimedOut)
		case grown > w.growth && suspects > 1 && w.repeatable:
			w.stop(crowded)
		case grown > w.growth && suspects == 1, grown > 2*w.growth:
			w.stop(OutOfMemory)
		case used > w.floor+w.growth:
			d.collect()
		}
	}
}

// collect finds out how much of the heap is garbage, without keeping the watchdog from its rounds.
func (d *watchdog) collect() {
	if d.collecting.CompareAndSwap(false, true) {
		go func() {
			runtime.GC()
			d.collecting.Store(false)
		}()
	}
}

// heap returns the bytes allocated now, and those that the last collection found in use.
func heap() (used, live uint64) {
	samples := [...]metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples[:])
	return samples[0].Value.Uint64(), samples[1].Value.Uint64()
}
