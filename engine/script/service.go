package script

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"ebb/engine/script/bundler"
)

// HookContext is where a hook or a script destination runs.
type HookContext struct {
	Dir     string         // context.dir, and what relative paths start from
	Channel string         // empty for a project's hook
	Log     *slog.Logger   // gets console output and failures in the background; nil discards them
	Zone    *time.Location // the script's local time; nil is UTC
}

// service is a script that stays loaded and can reach files, the network and timers. Calls to it take turns.
type service struct {
	bundle      *bundle
	where       HookContext
	instantiate func(context.Context, *loop) *Error

	life  context.Context
	close context.CancelFunc
	turn  chan struct{}
	loop  *loop // guarded by turn
}

func loadService(path string, where HookContext, instantiate func(context.Context, *loop) *Error) (*service, error) {
	b, err := newBundle(path, bundler.HookModules)
	if err != nil {
		return nil, err
	}
	if where.Log == nil {
		where.Log = slog.New(slog.DiscardHandler)
	}
	s := &service{bundle: b, where: where, instantiate: instantiate, turn: make(chan struct{}, 1)}
	s.life, s.close = context.WithCancel(context.Background())
	ctx, cancel := context.WithTimeout(s.life, TimeLimit)
	defer cancel()
	if e := s.start(ctx); e != nil {
		s.close()
		return nil, atLoad(e)
	}
	return s, nil
}

// Files lists the absolute path of the script and of every file it imports, sorted.
func (s *service) Files() []string { return slices.Clone(s.bundle.files) }

// Close ends the script's timers and requests. Later calls fail.
func (s *service) Close() { s.close() }

func (s *service) inTurn(ctx context.Context, call func(*loop) error) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return s.bundle.pastDeadline()
	}
	if s.life.Err() != nil {
		return errors.New("the script is closed")
	}
	if ctx.Err() != nil {
		return s.bundle.pastDeadline()
	}
	if s.loop.ctx.Err() != nil {
		if e := s.start(ctx); e != nil {
			return e
		}
	}
	return call(s.loop)
}

// start replaces the loop, as after a call that had to be stopped.
func (s *service) start(ctx context.Context) *Error {
	s.loop = newLoop(s.life, s.bundle, s.where)
	e := s.instantiate(ctx, s.loop)
	if e != nil {
		s.loop.cancel()
	}
	return e
}

func (b *bundle) pastDeadline() *Error {
	return b.fail(TimedOut, "", "look for a loop that never ends, or a wait on something that does not answer")
}
