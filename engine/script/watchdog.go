package script

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dlclark/regexp2/v2"
	"github.com/dop251/goja"
)

const tick = 5 * time.Millisecond

// maxCharge bounds the time charged for one tick, so that a run does not pay for a pause of the whole process.
const maxCharge = 10 * tick

// The reasons to stop a run and repeat it.
const (
	// heapGrew stops a run during which the heap grew. Go cannot say whose memory it is, so the run is repeated alone.
	heapGrew Kind = "was stopped to find what uses the memory"
	// stalled discards a run that was kept waiting for so long that a regular expression may have given up.
	stalled Kind = "was kept waiting"
)

type limits struct {
	time       time.Duration
	growth     uint64
	repeatable bool // the run may be stopped as heapGrew or stalled
}

func (l limits) stalledKind() Kind {
	if l.repeatable {
		return stalled
	}
	return TimedOut
}

// peak is the heap as it was when a run was stopped as heapGrew.
type peak struct {
	live, grown      uint64
	releasedByScript bool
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
	index   int // in the watchdog's runs
	began   time.Time
	seen    bool          // by a tick; most runs end before any
	charged time.Duration // the run's share of the processors since then
	floor   uint64        // the smallest heap since then
	peak    peak
}

// outlastedRegExp reports whether the run that has just ended took as long, by the clock, as a regular expression may.
func (w *watch) outlastedRegExp() bool { return time.Since(w.began) >= regexp2.DefaultMatchTimeout }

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
var watcher watchdog

func (d *watchdog) begin(w *watch, l limits) {
	d.mu.Lock()
	defer d.mu.Unlock()
	w.limits = l
	w.index = len(d.runs)
	w.began = time.Now()
	w.seen = false
	w.charged = 0
	d.runs = append(d.runs, w)
	if !d.awake {
		d.awake = true
		go d.poll()
	}
}

func (d *watchdog) end(w *watch) {
	d.mu.Lock()
	defer d.mu.Unlock()
	last := len(d.runs) - 1
	d.runs[w.index] = d.runs[last]
	d.runs[w.index].index = w.index
	d.runs[last] = nil
	d.runs = d.runs[:last]
	if reason := w.stopped(); reason == heapGrew || reason == OutOfMemory {
		// What this run leaves behind must not count against the others.
		used, live := heap()
		for _, other := range d.runs {
			other.floor = max(used, live)
		}
	}
}

func (d *watchdog) poll() {
	for awake := true; awake; {
		before := time.Now()
		time.Sleep(tick)
		d.mu.Lock()
		awake = len(d.runs) > 0
		if awake {
			d.inspect(min(time.Since(before), maxCharge))
		}
		d.awake = awake
		d.mu.Unlock()
	}
}

func (d *watchdog) inspect(elapsed time.Duration) {
	used, live := heap()
	share := elapsed * time.Duration(processors) / time.Duration(max(processors, len(d.runs)))
	longRuns := 0 // those that an earlier tick has seen, and so may have grown the heap
	for _, w := range d.runs {
		if !w.seen {
			w.seen = true
			w.floor = max(used, live)
			continue
		}
		longRuns++
		w.charged += share
		w.floor = min(w.floor, max(used, live))
	}
	for _, w := range d.runs {
		switch grown := live - min(live, w.floor); {
		case w.stopped() != "":
			w.stop(w.stopped()) // goja forgets an interrupt once it has acted on it
		case w.charged >= w.time:
			w.stop(TimedOut)
		case grown > w.growth && w.repeatable:
			w.peak = peak{live: live, grown: grown}
			w.stop(heapGrew)
		case grown > w.growth && longRuns == 1, grown > 2*w.growth:
			w.stop(OutOfMemory)
		case used > w.floor+w.growth:
			d.collect()
		}
	}
}

// collect finds out how much of the heap is garbage, without delaying the watchdog's next tick.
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
