package script

import (
	"context"
	"encoding/json"
	"errors"
	"runtime/debug"
	"time"

	"github.com/dop251/goja"

	"ebb/eventlog/wait"
)

const transformShape = "(msg, ctx) => msg"

// runner is a machine that has evaluated a transform.
type runner struct {
	*machine
	main goja.Callable
}

func newRunner(b *bundle) *runner { return &runner{machine: newMachine(b)} }

func (r *runner) start() (err error) {
	r.installMirth()
	r.main, err = r.evaluate(transformShape)
	return err
}

// role is what a script is given as its first argument, and what is made of the value that it returns.
type role struct {
	argument func(*invocation) (goja.Value, error)
	read     func(*invocation, goja.Value) error
}

// job is one message on its way through one script, which may take several attempts.
type job struct {
	*Transform
	in        *Input
	role      role
	limits    limits // what is left of them
	exclusive bool   // no other transform may run meanwhile
	peak      peak   // the heap when the last attempt was stopped as heapGrew
}

// run repeats a run that was stopped for something that may not be its script's fault.
func (t *Transform) run(ctx context.Context, in *Input, as role) (Result, error) {
	j := job{Transform: t, in: in, role: as, limits: limitsFor(t.timeout, len(in.Body))}
	j.limits.repeatable = true
	allowed := j.limits.growth
	confirmations, falseAlarms := 0, 0
	for {
		result, err := j.attempt(ctx)
		e, failed := errors.AsType[*Error](err)
		switch {
		case failed && e.Kind == stalled:
			continue
		case !failed || e.Kind != heapGrew:
			return result, err
		}
		j.limits.time = t.timeout
		switch {
		case !j.exclusive:
			j.exclusive = true
		case j.peak.releasedByScript:
			confirmations++
		default:
			// The memory is the engine's. The run gets more room, so that it ends even if the engine keeps growing.
			confirmations = 0
			falseAlarms++
			j.limits.growth = min(j.limits.growth+allowed/2, 4*allowed)
			_ = wait.Sleep(ctx, wait.Backoff(falseAlarms, 20*time.Millisecond, time.Second))
		}
		if confirmations == confirmationsNeeded {
			e.Kind, e.Hint = OutOfMemory, hints[OutOfMemory]
			return Result{}, e
		}
	}
}

// confirmationsNeeded is how many attempts in a row must each take the memory, and give it back on being stopped, for
// the script to be out of memory. Other work can look like that by chance, but seldom twice.
const confirmationsNeeded = 2

// attempt runs the script from its start. It holds a slot only while the script computes.
func (j *job) attempt(ctx context.Context) (Result, error) {
	var r *runner
	var v *invocation
	var epoch int
	var value goja.Value
	var answers []json.RawMessage
	for {
		if err := j.slots.acquire(ctx, j.exclusive); err != nil {
			return Result{}, err
		}
		if r == nil {
			r, epoch = j.pool.take(j.bundle)
			v = r.begin(j.in)
		}
		waiting := false
		e := r.watched(j.limits, func() (err error) {
			if value == nil {
				value, err = r.call(v, j.role)
			} else {
				err = v.resolveLookups(answers)
			}
			if err == nil {
				waiting, err = v.conclude(value, j.role)
			}
			return err
		})
		j.limits.time -= r.watch.charged
		if e != nil && e.Kind == heapGrew {
			j.peak = r.watch.peak
			r, v, value = nil, nil, nil // so that what they hold can be collected
			j.attributeGrowth()
			j.slots.release(j.exclusive)
			return Result{}, e
		}
		j.slots.release(j.exclusive)

		var err error
		if e != nil {
			err = e
		} else if waiting {
			answers, err = j.lookUp(ctx, v.lookups)
		}
		if err != nil || !waiting {
			r.end()
			if r.main != nil && !r.isStopped() {
				j.pool.put(r, epoch)
			}
			return v.outcome(err)
		}
	}
}

// attributeGrowth finds out whether the heap's growth went away with the run that was stopped.
func (j *job) attributeGrowth() {
	if !j.exclusive {
		return
	}
	debug.FreeOSMemory()
	_, live := heap()
	j.peak.releasedByScript = live+j.peak.grown*3/4 <= j.peak.live
}

func (r *runner) call(v *invocation, as role) (goja.Value, error) {
	if r.main == nil {
		if err := r.start(); err != nil {
			return nil, err
		}
	}
	return v.call(r.main, as)
}
