package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"ebb/engine/alarm"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/eventlog/wait"
	"ebb/projections"
)

const (
	// checkEvery is how often the alarms are worked out, in a project that has a target.
	checkEvery = time.Second
	// notePrefix and a target's name make the name of the note that holds its ledger.
	notePrefix = "notify/"
	// shutdownTimeout is how long a notice in flight may take once the engine stops.
	shutdownTimeout = 2 * time.Second
)

// Notifier follows the alarms, and the targets that are in force.
type Notifier struct {
	Log      *eventlog.Log
	Store    *projections.Store
	Settings *project.Tracker
	Alarms   *alarm.Set
	Logger   *slog.Logger
	// Derived returns the alarms that are worked out from the store.
	Derived func(context.Context) (alarms []alarm.Alarm, complete bool)

	queues  map[string]*queue
	sending sync.WaitGroup
}

// queue is one target's notices. Each target has a goroutine, so one that is down delays no other.
type queue struct {
	name string
	due  chan struct{}
	stop context.CancelFunc

	mu      sync.Mutex
	sender  Sender
	ledger  ledger
	unsaved bool
	failure error
}

// Loop tells the targets of alarms until ctx ends.
func (n *Notifier) Loop(ctx context.Context) {
	n.queues = map[string]*queue{}
	stored, _ := n.Store.NoteNames(notePrefix) // a store that has failed raises its own alarm
	for _, name := range stored {
		n.open(ctx, strings.TrimPrefix(name, notePrefix))
	}
	for wait.Sleep(ctx, checkEvery) {
		n.follow(ctx, Section.Of(n.Settings.Current().Project))
		n.updateLedgers(ctx)
	}
	n.sending.Wait()
	for _, q := range n.queues {
		n.save(q)
	}
}

func (n *Notifier) open(ctx context.Context, name string) {
	ctx, stop := context.WithCancel(ctx)
	q := &queue{name: name, due: make(chan struct{}, 1), stop: stop}
	stored, err := n.Store.Note(notePrefix + name)
	if stored != nil {
		err = json.Unmarshal(stored, &q.ledger)
	}
	if err != nil {
		n.Logger.Warn("what a notify target was told cannot be read, so it may be told again", "target", name, "error", err)
	}
	n.queues[name] = q
	n.sending.Go(func() { n.sendLoop(ctx, q) })
}

// follow makes the queues match the targets.
func (n *Notifier) follow(ctx context.Context, targets []Target) {
	for _, t := range targets {
		if n.queues[t.Name] == nil {
			n.open(ctx, t.Name)
		}
		q := n.queues[t.Name]
		q.mu.Lock()
		q.sender = t.Sender
		q.mu.Unlock()
	}
	for name, q := range n.queues {
		if !slices.ContainsFunc(targets, func(t Target) bool { return t.Name == name }) {
			q.stop()
			delete(n.queues, name)
			_ = n.Log.Append(&event.Noted{Name: notePrefix + name}) // the next start tries again
		}
	}
}

// updateLedgers brings each ledger up to date with the alarms.
func (n *Notifier) updateLedgers(ctx context.Context) {
	failures := map[string]string{}
	for name, q := range n.queues {
		q.mu.Lock()
		if q.failure != nil {
			failures[name] = fmt.Sprintf("%s cannot be told of alarms: %v", name, q.failure)
		}
		q.mu.Unlock()
	}
	n.Alarms.Raise(alarm.NotifyFailing, "", strings.Join(slices.Sorted(maps.Values(failures)), "; "))
	seen := snapshot{at: time.Now(), raised: n.Alarms.TakeRaised()}
	if len(n.queues) == 0 {
		return
	}
	seen.derived, seen.complete = n.Derived(ctx)
	if ctx.Err() != nil {
		return // the alarms of sources that a stop has closed must not be reported as ended
	}
	// If one target alone is failing, it is not told of the alarm about itself.
	others := seen
	others.raised = slices.DeleteFunc(slices.Clone(seen.raised), func(a alarm.Alarm) bool { return a.Code == alarm.NotifyFailing })
	for name, q := range n.queues {
		if len(failures) == 1 && failures[name] != "" {
			q.update(others)
		} else {
			q.update(seen)
		}
		n.save(q)
		wait.Signal(q.due)
	}
}

func (q *queue) update(seen snapshot) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unsaved = q.ledger.update(seen) || q.unsaved
}

// save stores a ledger that has changed. Notices go out even if it cannot be stored, since that is when they matter most.
func (n *Notifier) save(q *queue) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.unsaved {
		return
	}
	value, err := json.Marshal(&q.ledger)
	if err != nil {
		return
	}
	err = n.Log.Commit(func(tx eventlog.Tx) error {
		return projections.SetNote(tx, notePrefix+q.name, value)
	})
	q.unsaved = err != nil
}

// sendLoop sends a queue's notices in order, and tries each until it is taken.
func (n *Notifier) sendLoop(ctx context.Context, q *queue) {
	work, cancel := wait.Linger(ctx, shutdownTimeout)
	defer cancel()
	for failures := 0; ctx.Err() == nil; {
		switch sent, err := q.sendNext(work); {
		case err != nil:
			failures++
			n.Logger.Warn("notify-failed", "target", q.name, "attempts", failures, "error", err)
			wait.Sleep(ctx, wait.Backoff(failures, time.Second, 30*time.Second))
		case sent && ctx.Err() == nil:
			failures = 0
			n.save(q)
		default:
			select {
			case <-q.due:
			case <-ctx.Done():
			}
		}
	}
}

func (q *queue) sendNext(ctx context.Context) (sent bool, err error) {
	q.mu.Lock()
	if q.sender == nil || len(q.ledger.Unsent) == 0 {
		q.mu.Unlock()
		return false, nil
	}
	sender, notice := q.sender, q.ledger.Unsent[0]
	q.mu.Unlock()

	err = sender.Send(ctx, notice)

	q.mu.Lock()
	defer q.mu.Unlock()
	q.failure = err
	if err == nil {
		q.ledger.Unsent = q.ledger.Unsent[1:]
		q.unsaved = true
	}
	return err == nil, err
}
