// Package forward owns the way of audit entries out of the engine: a loop that
// hands every entry to one target, in order and at least once, from a durable
// cursor, and the file, syslog and webhook targets.
package forward

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"ebb/eventlog/audit"
	"ebb/eventlog/crash"
	"ebb/eventlog/wait"
)

// A Source is the audit log, as sealed lines with no line end.
type Source interface {
	// After returns up to limit lines whose id is above id, oldest first, without waiting.
	After(ctx context.Context, id uint64, limit int) ([][]byte, error)
	// Wait returns once there is an entry above id, or with ctx's error.
	Wait(ctx context.Context, id uint64) error
}

// A Cursor keeps the id of the last entry that one target is known to have.
type Cursor interface {
	// Load returns 0 for a new target.
	Load(ctx context.Context) (uint64, error)
	// Save returns once id is durable.
	Save(ctx context.Context, id uint64) error
}

const (
	batchLines = 500
	batchBytes = 512 << 10 // under Splunk's and nginx's default limits; a longer line goes alone
	stopGrace  = time.Second

	defaultTimeout = 30 * time.Second
)

// Options adjust a Forwarder. The zero value has the defaults.
type Options struct {
	Log        *slog.Logger
	Timeout    time.Duration // for one Send: 30 s
	MinBackoff time.Duration // 250 ms
	MaxBackoff time.Duration // 10 s
	Settle     time.Duration // how long a syslog connection must stay good after a write: 1 s
}

// A Forwarder feeds one Target. Run and Drain must not overlap; State may be called at any time.
type Forwarder struct {
	source  Source
	cursor  Cursor
	target  Target
	options Options

	loaded    bool
	saved     uint64
	sent      uint64
	unsettled []batchEnd // batches above saved, oldest first
	limit     int
	failures  int

	mu    sync.Mutex
	state State
}

// A batchEnd is the last entry of a batch, and when the batch was sent.
type batchEnd struct {
	id uint64
	at time.Time
}

// New returns a Forwarder that has not yet touched its cursor or its target.
func New(name string, source Source, cursor Cursor, target Target, options Options) *Forwarder {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler)).With("target", name)
	options.Timeout = cmp.Or(options.Timeout, defaultTimeout)
	options.MinBackoff = cmp.Or(options.MinBackoff, 250*time.Millisecond)
	options.MaxBackoff = cmp.Or(options.MaxBackoff, 10*time.Second)
	options.Settle = cmp.Or(options.Settle, time.Second)
	if _, ok := target.(unacknowledged); !ok {
		options.Settle = 0
	}
	return &Forwarder{source: source, cursor: cursor, target: target, options: options, limit: batchLines, state: State{Name: name}}
}

// Run forwards entries as they come, and retries without end, until ctx ends.
func (f *Forwarder) Run(ctx context.Context) {
	// A batch in flight gets a moment to finish, so that a clean stop repeats nothing.
	work, cancel := wait.Linger(ctx, stopGrace)
	defer cancel()

	for ctx.Err() == nil {
		more, err := f.step(work, f.options.Settle)
		if err == nil && !more {
			err = f.idle(ctx)
		}
		if err != nil {
			wait.Sleep(ctx, f.fail(err))
		}
	}
}

// Drain sends what is there and returns, with the first failure if there is
// one. Whatever is left stays behind the cursor for the next Run or Drain.
func (f *Forwarder) Drain(ctx context.Context) error {
	settle := f.options.Settle / 4 // someone is waiting for the command to end
	for ctx.Err() == nil {
		more, err := f.step(ctx, settle)
		switch {
		case err != nil:
			if f.fail(err) > 0 {
				return err
			}
		case more:
		case len(f.unsettled) > 0:
			wait.Sleep(ctx, settle-time.Since(f.unsettled[0].at))
		default:
			return nil
		}
	}
	return ctx.Err()
}

// Close releases the target's connection, if it has one.
func (f *Forwarder) Close() {
	if target, ok := f.target.(interface{ Close() }); ok {
		target.Close()
	}
	f.takeBackUnread()
}

// takeBackUnread moves the cursor back before the entries that a lost connection may not have delivered.
func (f *Forwarder) takeBackUnread() {
	target, ok := f.target.(unacknowledged)
	if !ok {
		return
	}
	first := target.takeUnread()
	if first == 0 || first > f.saved {
		return
	}
	f.saved = first - 1
	state := f.State()
	state.Cursor = f.saved
	f.setState(state)
	ctx, cancel := context.WithTimeout(context.Background(), f.options.Timeout)
	defer cancel()
	if err := f.cursor.Save(ctx, f.saved); err != nil {
		f.options.Log.Error("forward: the target may lack entries", "from", first, "error", err)
	}
}

// step sends one batch, if there is one, and then saves the cursor as far as is
// safe. A crash between the two repeats the batch; no order loses it.
func (f *Forwarder) step(ctx context.Context, settle time.Duration) (more bool, err error) {
	if !f.loaded {
		id, err := f.cursor.Load(ctx)
		if err != nil {
			return false, &Error{CodeCursor, "cannot read the cursor: " + err.Error()}
		}
		f.loaded, f.sent = true, id
		f.advanced(id)
	}
	lines, err := f.source.After(ctx, f.sent, f.limit)
	if err != nil {
		return false, &Error{CodeSource, "cannot read the audit log: " + err.Error()}
	}
	if len(lines) > 0 {
		err = f.send(ctx, withinBatchBytes(lines))
	} else if f.failures > 0 && len(f.unsettled) == 0 {
		f.advanced(f.saved) // the log can be read again, and every entry has been sent
	}
	return len(lines) > 0, cmp.Or(err, f.save(ctx, settle))
}

func withinBatchBytes(lines [][]byte) [][]byte {
	size := 0
	for i, line := range lines {
		size += len(line)
		if size > batchBytes && i > 0 {
			return lines[:i]
		}
	}
	return lines
}

func (f *Forwarder) send(ctx context.Context, lines [][]byte) error {
	ctx, cancel := context.WithTimeout(ctx, f.options.Timeout)
	defer cancel()
	err := f.target.Send(ctx, lines)
	if part, ok := errors.AsType[*partialError](err); ok {
		lines, err = lines[:part.sent], nil // the next batch starts at the line that failed
	}
	if err != nil {
		failure := classify(err)
		if failure.Code == CodeTooLarge && len(lines) > 1 {
			f.limit = len(lines) / 2
			return nil
		}
		return failure
	}
	crash.At("forward.sent")
	f.limit = min(f.limit+1, batchLines) // what was too large may have been one long entry
	f.sent = audit.LineID(lines[len(lines)-1])
	f.unsettled = append(f.unsettled, batchEnd{f.sent, time.Now()})
	return nil
}

// save moves the cursor past the batches that have stayed good for settle.
func (f *Forwarder) save(ctx context.Context, settle time.Duration) error {
	n := 0
	for n < len(f.unsettled) && time.Since(f.unsettled[n].at) >= settle {
		n++
	}
	if n == 0 {
		return nil
	}
	if target, ok := f.target.(unacknowledged); ok {
		if err := target.check(); err != nil {
			return classify(err)
		}
	}
	// What was sent is recorded even if time is up, or it would be sent again.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), f.options.Timeout)
	defer cancel()
	id := f.unsettled[n-1].id
	if err := f.cursor.Save(ctx, id); err != nil {
		return &Error{CodeCursor, "cannot save the cursor: " + err.Error()}
	}
	f.unsettled = slices.Delete(f.unsettled, 0, n)
	f.advanced(id)
	return nil
}

// idle waits for a new entry, or for the oldest batch to settle.
func (f *Forwarder) idle(ctx context.Context) error {
	if len(f.unsettled) > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, f.unsettled[0].at.Add(f.options.Settle))
		defer cancel()
	} else if target, ok := f.target.(unacknowledged); ok && target.connected() {
		// A connection can be lost with nothing more to send on it.
		if err := target.check(); err != nil {
			return classify(err)
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, f.options.Settle)
		defer cancel()
	}
	if err := f.source.Wait(ctx, f.sent); err != nil && ctx.Err() == nil {
		return &Error{CodeSource, "cannot follow the audit log: " + err.Error()}
	}
	return nil
}
