package script

import (
	"sync"
	"time"
)

const (
	maxIdle = 16
	// runnerLife bounds how long a script's own variables can keep a message in memory, and frees an idle channel.
	runnerLife = time.Minute
)

// pool keeps runners between messages. Unlike a sync.Pool, it does not lose a quiet channel's runner to the
// collections that a busy channel causes.
type pool struct {
	mu    sync.Mutex
	idle  []*runner
	epoch int // runners of an earlier epoch are not taken back
	armed bool
}

// take returns an idle runner, or nil and the epoch for a new one.
func (p *pool) take() (*runner, int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil, p.epoch
	}
	r := p.idle[last]
	p.idle[last] = nil
	p.idle = p.idle[:last]
	return r, p.epoch
}

func (p *pool) put(r *runner, epoch int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if epoch != p.epoch || len(p.idle) == maxIdle {
		return
	}
	p.idle = append(p.idle, r)
	if !p.armed {
		p.armed = true
		time.AfterFunc(runnerLife, p.retire)
	}
}

func (p *pool) retire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle, p.armed = nil, false
	p.epoch++
}
