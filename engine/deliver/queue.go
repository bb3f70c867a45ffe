package deliver

import (
	"slices"
	"sync/atomic"
	"time"

	"ebb/engine/fault"
	"ebb/engine/pipeline"
	"ebb/eventlog/event"
	"ebb/projections"
)

// BlockedAfter is how often a receiver must refuse a delivery that is still retried before its queue counts as blocked.
const BlockedAfter = 3

// queue is what this process knows of one destination's queue. The deliveries are in the store.
type queue struct {
	paused    atomic.Bool
	delivered atomic.Uint64
	workers   atomic.Int32
	// retryAt is when the wait after a failed attempt ends, or 0.
	retryAt atomic.Int64
}

func (o *Outbox) queue(destination string) *queue {
	if q, known := o.queues.Load(destination); known {
		return q.(*queue)
	}
	key := (&event.Switched{Channel: o.name, Destination: destination}).Key()
	fresh := &queue{}
	fresh.paused.Store(projections.Look(o.Store, func(s *event.Checkpoint) bool { return s.Switched[key] == "paused" }))
	q, _ := o.queues.LoadOrStore(destination, fresh)
	return q.(*queue)
}

// Paused reports whether an operator has paused a destination.
func (o *Outbox) Paused(destination string) bool { return o.queue(destination).paused.Load() }

// SetPaused follows the commit that pauses or resumes a destination.
func (o *Outbox) SetPaused(destination string, paused bool) {
	o.queue(destination).paused.Store(paused)
}

// PausedForSenders names a paused destination that no message can wait for, since its sender would have to. Or it is "".
func (o *Outbox) PausedForSenders() string {
	settings := o.channel.Settings()
	for i := range settings.Destinations {
		name := settings.Destinations[i].Name
		if (o.PassesThrough() || answersSenders(settings, name)) && o.Paused(name) {
			return name
		}
	}
	return ""
}

// Progress returns a destination's deliveries since the engine started, and when it is next tried if it has failed.
func (o *Outbox) Progress(destination string) (delivered uint64, retryAt time.Time) {
	q := o.queue(destination)
	return q.delivered.Load(), projections.Time(q.retryAt.Load())
}

// HoldQueues makes a script's failure stop each queue that has `onReject: hold`, as a receiver's rejection does.
// A message that did not parse, or that the channel's script rejected, stops none: it was never taken.
func (o *Outbox) HoldQueues(g *pipeline.Generation) {
	settings := o.channel.Settings()
	notTaken := []string{fault.CodeUnparsed, fault.CodeBadRecord, fault.CodeRejected}
	for i := range settings.Destinations {
		d := &settings.Destinations[i]
		if !d.HoldOnReject || o.PassesThrough() || o.DryRun() || answersSenders(settings, d.Name) {
			continue
		}
		if g.Outcome == event.Failed && !slices.Contains(notTaken, g.Failure.Code) {
			placeholder := event.FailedDelivery(d.Name, g.Failure.Code)
			placeholder.N = 1
			g.Deliveries = append(g.Deliveries, placeholder)
		}
		for j := range g.Deliveries {
			if own := &g.Deliveries[j]; own.Destination == d.Name && own.Status == event.Failed {
				own.Blocking = true
			}
		}
	}
}
