package eventlog

import (
	"sync"
	"time"

	"ebb/eventlog/wait"
)

// promptStreak is how many batches in a row must have had prompt callers before the committer waits for the next.
const promptStreak = 3

// gatherer decides whether the committer should wait for more callers before it writes a batch.
//
// A sender and a delivery worker each commit again just after their last commit returns. If the committer wrote
// at once, each would arrive during the other's flush and wait for two. So while callers keep coming back in less
// time than a flush takes, the committer waits for them, and they share one.
type gatherer struct {
	mu sync.Mutex
	// absent counts the callers of the last batch that have not come back. They are prompt until deadline.
	absent   int
	deadline time.Time
	// streak counts the batches in a row whose callers were all prompt.
	streak int
	// back is signalled when the last absent caller comes back.
	back chan struct{}
}

// released notes that a batch's callers are about to return, and how long its flush took.
func (g *gatherer) released(callers int, took time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.absent > 0 {
		g.streak = 0
	}
	g.absent = callers
	g.deadline = time.Now().Add(min(took, longestGathering))
	g.back = make(chan struct{}, 1)
}

// longestGathering keeps one slow flush from delaying the next batch as well.
const longestGathering = 5 * time.Millisecond

// joined notes a caller. Any caller counts as one that came back.
func (g *gatherer) joined() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.absent--
	if g.absent != 0 {
		return
	}
	g.streak++
	if time.Now().After(g.deadline) {
		g.streak = 0
	}
	wait.Signal(g.back)
}

// wait returns once the open batch should be written.
func (g *gatherer) wait() {
	g.mu.Lock()
	expected := g.absent > 0 && g.streak >= promptStreak
	back, left := g.back, time.Until(g.deadline)
	g.mu.Unlock()
	if !expected || left <= 0 {
		return
	}
	select {
	case <-back:
	case <-time.After(left):
	}
}
