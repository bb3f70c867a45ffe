package script

import (
	"context"

	"github.com/dop251/goja"

	"ebb/engine/format/formats"
)

const senderShape = "async (msg, ctx) => { await fetch(…) }"

// Sender is the script of a `script` destination. It has what a hook has. It is safe for concurrent use: calls
// take turns.
type Sender struct {
	*service
	main goja.Callable // of the service's loop
}

// LoadSender bundles the script at path and checks that it exports a function. A fault in the script is an *Error.
func LoadSender(path string, where HookContext) (*Sender, error) {
	s := new(Sender)
	var err error
	s.service, err = loadService(path, where, s.instantiate)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Sender) instantiate(ctx context.Context, l *loop) *Error {
	return l.await(ctx, 0, func() (goja.Value, error) {
		l.failsOnUnhandled = true
		if err := l.installHost(); err != nil {
			return nil, err
		}
		var err error
		s.main, err = l.evaluate(senderShape)
		return goja.Undefined(), err
	}, func(goja.Value) error { return nil })
}

// Send gives the script one message, and waits until it has dealt with it or ctx ends. What the script returns, if
// anything, is the one output. The error is as for a Transform.
func (s *Sender) Send(ctx context.Context, in Input) (Result, error) {
	var result Result
	err := s.inTurn(ctx, func(l *loop) (err error) {
		result, err = s.send(ctx, l, &in)
		return err
	})
	return result, err
}

func (s *Sender) send(ctx context.Context, l *loop, in *Input) (Result, error) {
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	as := role{(*invocation).message, (*invocation).readAnswer}
	main := s.main
	var v *invocation
	e := l.await(ctx, len(in.Body), func() (goja.Value, error) {
		v = l.begin(in)
		l.onLookup = func(v *invocation) { l.startLookup(ctx, v, abandon) }
		return v.call(main, as)
	}, func(value goja.Value) error { return v.read(value, as) })
	l.step(0, func() error {
		l.end()
		return nil
	})
	cause := context.Cause(ctx)
	if e != nil && cause != ctx.Err() { //nolint:errorlint // the cause is a lookup's own error, or ctx.Err itself
		return Result{}, cause
	}
	if e != nil {
		return Result{}, e
	}
	return v.outcome(nil)
}

// startLookup asks for the lookup that the script has just made. If that fails, the call is abandoned.
func (l *loop) startLookup(ctx context.Context, v *invocation, abandon context.CancelCauseFunc) {
	pending := v.lookups[0]
	v.lookups = nil
	l.background(func(context.Context) func() error {
		answer, err := v.in.Lookup(ctx, pending.Lookup)
		if err != nil {
			abandon(err)
			<-l.ctx.Done()
		}
		return func() error { return v.resolveLookup(pending, answer) }
	})
}

// readAnswer takes a message, text or bytes as they are, and any other value as JSON. The message has been sent by
// now, so no value is an error.
func (v *invocation) readAnswer(value goja.Value) error {
	if goja.IsUndefined(value) || goja.IsNull(value) {
		return nil
	}
	_ = v.vm.Try(func() {
		if answer, err := v.encode(value, formats.Named("json")); err == nil {
			v.result.Outputs = [][]byte{answer}
		}
	})
	return nil
}
