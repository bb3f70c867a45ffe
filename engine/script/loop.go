package script

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"

	"github.com/dop251/goja"
)

const (
	onEvent      = "onEvent"
	beforeDelete = "beforeDelete"
	hookShape    = "(options, context) => ({ onEvent(event) {}, beforeDelete(records) {} })"
)

// loop is one instance of a hook or a script destination: a machine, and the timers and operations that wake it.
// It has no goroutine of its own: whoever has something for the script takes the lock and runs a step.
type loop struct {
	// failsOnUnhandled fails a call if something that it started has failed, awaited or not.
	failsOnUnhandled bool

	*machine
	where   HookContext
	ctx     context.Context
	cancel  context.CancelFunc
	workers chan struct{}

	mu         sync.Mutex
	self       goja.Value
	methods    map[string]goja.Callable
	waiter     *waiter
	operations int
	timers     map[int64]func() bool // each stops its timer
	lastTimer  int64
	unhandled  map[*goja.Promise]bool
}

// waiter is a call into the hook that has not finished.
type waiter struct {
	value goja.Value // what the script returned; often a promise
	then  func(goja.Value) error
	done  chan *Error
}

func newLoop(life context.Context, b *bundle, where HookContext) *loop {
	l := &loop{
		machine: newMachine(b), where: where, workers: make(chan struct{}, maxWorkers),
		methods: map[string]goja.Callable{}, timers: map[int64]func() bool{}, unhandled: map[*goja.Promise]bool{},
	}
	l.ctx, l.cancel = context.WithCancel(life)
	if where.Zone != nil {
		l.zone = where.Zone
	}
	context.AfterFunc(l.ctx, l.halt)
	l.vm.SetPromiseRejectionTracker(func(p *goja.Promise, op goja.PromiseRejectionOperation) {
		if op == goja.PromiseRejectionReject {
			l.unhandled[p] = true
		} else {
			delete(l.unhandled, p)
		}
	})
	return l
}

func (l *loop) halt() {
	l.watch.stop(TimedOut)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, stop := range l.timers {
		stop()
	}
	l.finish(l.bundle.pastDeadline())
}

// instantiate runs the module and its factory, and notes the methods that it returns.
func (l *loop) instantiate(ctx context.Context, options json.RawMessage) *Error {
	return l.await(ctx, len(options), func() (goja.Value, error) {
		if err := l.installHost(); err != nil {
			return nil, err
		}
		factory, err := l.evaluate(hookShape)
		if err != nil {
			return nil, err
		}
		parsed, err := l.fromJSON(options)
		if err != nil {
			return nil, l.unreadable(err)
		}
		where := l.vm.NewObject()
		_ = where.Set("dir", l.where.Dir) // a new object takes any property
		if l.where.Channel != "" {
			_ = where.Set("channel", l.where.Channel)
		}
		return factory(nil, parsed, where)
	}, l.keepMethods)
}

// keepMethods takes the hook's methods from what its factory returned.
func (l *loop) keepMethods(value goja.Value) error {
	err := l.enter(func() {
		if object, ok := value.(*goja.Object); ok {
			l.self = object
			for _, name := range []string{onEvent, beforeDelete} {
				if method, ok := goja.AssertFunction(object.Get(name)); ok {
					l.methods[name] = method
				} else if !goja.IsUndefined(property(object, name)) {
					l.self = nil
				}
			}
		}
	})
	if err == nil && l.self == nil {
		return l.bundle.fail(Invalid,
			"its default export must return an object whose onEvent and beforeDelete are functions",
			"write: export default "+hookShape)
	}
	return err
}

func (l *loop) invoke(ctx context.Context, name string, argument json.RawMessage) *Error {
	return l.await(ctx, len(argument), func() (goja.Value, error) {
		method := l.methods[name]
		if method == nil {
			return nil, l.bundle.fail(Invalid, "it no longer has "+name, "return the same methods every time")
		}
		parsed, err := l.fromJSON(argument)
		if err != nil {
			return nil, l.unreadable(err)
		}
		return method(l.self, parsed)
	}, func(goja.Value) error { return nil })
}

// await calls the script and waits for its promise, and also for the operations it started: a removal that ran on
// after beforeDelete had failed could get past a hold. If ctx ends first, so does the loop.
func (l *loop) await(
	ctx context.Context, inputSize int, call func() (goja.Value, error), then func(goja.Value) error,
) *Error {
	w := &waiter{then: then, done: make(chan *Error, 1)}
	go func() {
		ran := l.step(inputSize, func() error {
			l.waiter = w
			value, err := call()
			w.value = value
			if err != nil {
				e := l.explain(err)
				w.value = goja.Undefined()
				w.then = func(goja.Value) error { return e }
				if l.isStopped() {
					return e
				}
			}
			return nil
		})
		if !ran {
			w.done <- l.bundle.pastDeadline()
		}
	}()
	select {
	case e := <-w.done:
		return e
	case <-ctx.Done():
		l.cancel()
		return l.bundle.pastDeadline()
	}
}

// step runs the script until it next waits, then answers the waiter if it can. It reports whether f was run.
func (l *loop) step(inputSize int, f func() error) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return false
	}
	var outcome *Error
	var finished bool
	e := l.watched(limitsFor(TimeLimit, inputSize), func() error {
		err := f()
		if !l.isStopped() {
			finished, outcome = l.outcome()
			switch {
			case !l.failsOnUnhandled || l.waiter == nil:
				l.reportUnhandled()
			case finished:
				outcome = cmp.Or(outcome, l.takeUnhandled())
			}
		}
		return err
	})
	switch {
	case l.isStopped():
		l.cancel()
		if l.waiter != nil {
			l.finish(e)
			return true
		}
	case finished:
		l.finish(outcome)
	}
	if e != nil {
		l.report(e)
	}
	return true
}

func (l *loop) outcome() (finished bool, e *Error) {
	if l.waiter == nil {
		return false, nil
	}
	if promise, ok := exported[*goja.Promise](l.waiter.value); ok {
		delete(l.unhandled, promise) // its failure is the call's error
	}
	if l.operations > 0 {
		return false, nil
	}
	value, done, err := l.settled(l.waiter.value)
	switch {
	case !done && len(l.timers) == 0:
		return true, l.bundle.neverSettles()
	case done && err == nil:
		err = l.waiter.then(value)
	}
	if err != nil {
		return true, l.explain(err)
	}
	return done, nil
}

func (l *loop) finish(e *Error) {
	if l.waiter != nil {
		l.waiter.done <- e
		l.waiter = nil
	}
}

// takeUnhandled returns one of the failures that nothing has caught, or nil, and forgets them all.
func (l *loop) takeUnhandled() *Error {
	defer clear(l.unhandled)
	for promise := range l.unhandled {
		return l.thrown(promise.Result(), nil)
	}
	return nil
}

func (l *loop) reportUnhandled() {
	if e := l.takeUnhandled(); e != nil {
		l.report(e)
	}
}

func (l *loop) report(e *Error) {
	l.where.Log.Warn("hook failed in the background", "hook", l.bundle.name, "error", e.Summary())
}
