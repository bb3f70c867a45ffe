package admin

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"ebb/engine/access"
	"ebb/engine/fault"
)

const (
	// denialsAtOnce is how many refusals in a window get an entry each, before their answer.
	denialsAtOnce = 20
	// denialKinds is how many operations and peers are told apart among the rest.
	denialKinds = 10
	various     = "various"
)

// Denials audits refused callers without letting a flood fill the log: past the
// first few of a window they are counted, and written when the window ends.
type Denials struct {
	node   Node
	log    *slog.Logger
	window time.Duration

	mu      sync.Mutex
	timer   *time.Timer // nil between windows
	written int
	counted map[access.Denial]int
	// flushing makes the Flush at shutdown wait for one that the timer began.
	flushing sync.Mutex
}

// NewDenials returns Denials with a window of a minute.
func NewDenials(node Node, log *slog.Logger) *Denials {
	return &Denials{node: node, log: log, window: time.Minute}
}

// Add audits a refusal, now or when the window ends.
func (d *Denials) Add(denial access.Denial) {
	if d.count(denial) {
		return
	}
	denial.Count = 1
	d.write(denial)
}

// count reports whether the denial is left for the end of the window.
func (d *Denials) count(denial access.Denial) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer == nil {
		d.timer = time.AfterFunc(d.window, d.Flush)
		d.counted = map[access.Denial]int{}
	}
	if d.written < denialsAtOnce {
		d.written++
		return false
	}
	// The actor is always kept: there are only as many as tokens and users.
	if d.counted[denial] == 0 && len(d.counted) >= denialKinds {
		denial.Operation, denial.Peer = various, various
	}
	d.counted[denial]++
	return true
}

// Flush ends the window.
func (d *Denials) Flush() {
	d.flushing.Lock()
	defer d.flushing.Unlock()
	d.mu.Lock()
	counted := d.counted
	if d.timer != nil {
		d.timer.Stop()
	}
	d.timer = nil
	d.written = 0
	d.counted = nil
	d.mu.Unlock()
	for denial, n := range counted {
		denial.Count = n
		d.write(denial)
	}
}

// write does not use the request's context, so hanging up does not avoid the entry.
func (d *Denials) write(denial access.Denial) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if err := d.node.Denied(ctx, denial); err != nil {
		d.log.Warn("admin: a refusal was not audited", "actor", denial.Actor, "operation", denial.Operation,
			"count", denial.Count, "code", fault.From(err).Code)
	}
}
