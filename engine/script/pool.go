package script

import (
	"sync"
	"time"
)

const (
	maxIdle = 64 // runs that wait for a lookup each keep a runner
	// runnerLife bounds how long a script's own variables can keep a message in memory, and frees an idle channel.
	runnerLife = time.Minute
)

// pool keeps runners between messages. Unlike a sync.Pool, it does not lose a quiet channel's runner to the
// collections that a busy channel causes.
type pool struct {
	mu       sync.Mutex
	idle     []*runner
	epoch    int  // runners of an earlier epoch are not taken back
	retiring bool // a timer will call retire
}

// take returns an idle runner, or else a new one, and the epoch to put it back with.
func (p *pool) take(b *bundle) (r *runner, epoch int) {
	p.mu.Lock()
	epoch = p.epoch
	if last := len(p.idle) - 1; last >= 0 {
		r = p.idle[last]
		p.idle[last] = nil
		p.idle = p.idle[:last]
	}
	p.mu.Unlock()
	if r == nil {
		r = newRunner(b)
	}
	return r, epoch
}

func (p *pool) put(r *runner, epoch int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if epoch != p.epoch || len(p.idle) == maxIdle {
		return
	}
	p.idle = append(p.idle, r)
	if !p.retiring {
		p.retiring = true
		time.AfterFunc(runnerLife, p.retire)
	}
}

func (p *pool) retire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = nil
	p.retiring = false
	p.epoch++
}
