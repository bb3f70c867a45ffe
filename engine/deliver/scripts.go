package deliver

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"ebb/engine/alarm"
	"ebb/engine/config"
	"ebb/engine/connector"
	"ebb/engine/fault"
	"ebb/engine/lookup"
	"ebb/engine/pipeline"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/eventlog/wait"
	"ebb/projections"
)

const (
	// scriptWindow is how many waiting messages go through the scripts for one commit.
	scriptWindow = 256
	// scriptsAtOnce bounds the lookups in flight.
	scriptsAtOnce = 64
)

// ScriptQueue returns the settings of the worker that takes stored messages through the channel's scripts.
// It reports false if the channel needs none.
func (o *Outbox) ScriptQueue() (config.Destination, bool) {
	settings := config.Destination{Name: event.ScriptQueue, Retry: config.Retry{Initial: time.Second, Max: time.Minute}}
	scripts, err := o.channel.Pipeline()
	return settings, err == nil && scripts.Queued() || o.scriptsWaiting()
}

func (o *Outbox) scriptsWaiting() bool {
	err := o.Store.Flushed()
	head, queueErr := o.Store.Queue(o.name, event.ScriptQueue, projections.Place{}, 1)
	return len(head) > 0 || err != nil || queueErr != nil
}

// Draining reports whether messages of an earlier time still wait for the scripts. New ones must not overtake them.
func (o *Outbox) Draining() bool {
	if o.draining.Load() && !o.scriptsWaiting() {
		o.draining.Store(false)
	}
	return o.draining.Load()
}

// Transformed is what the scripts made of a message that was stored first.
type Transformed struct {
	ID uint64
	*pipeline.Generation
}

// transform takes a window of waiting messages through the scripts side by side, and commits them in order.
func (w *Worker) transform(ctx context.Context, jobs []job) (pause time.Duration, err error) {
	o := w.outbox
	scripts, err := o.channel.Pipeline()
	if err != nil {
		return 0, err
	}
	room, err := w.awaitRoom(scripts.Ahead())
	if room == 0 {
		return time.Second, err
	}
	if jobs[0].delivery.Attempts > 0 {
		room = 1 // a peer that is down gets one request at each try
	}
	jobs = jobs[:min(room, len(jobs))]
	made, errs := make([]Transformed, len(jobs)), make([]error, len(jobs))
	var running errgroup.Group
	var stopped atomic.Bool
	running.SetLimit(scriptsAtOnce)
	for i := 0; i < len(jobs) && !stopped.Load(); i++ {
		running.Go(func() error {
			made[i], errs[i] = o.runScripts(ctx, scripts, jobs[i])
			stopped.CompareAndSwap(false, errs[i] != nil)
			return nil
		})
	}
	_ = running.Wait() // each has its own error

	done := slices.IndexFunc(errs, func(err error) bool { return err != nil })
	if done < 0 {
		done = len(jobs)
	}
	if err := o.CommitTransformed(scripts, made[:done]); err != nil {
		return 0, err
	}
	w.pass(done)
	if done == len(jobs) || errors.Is(errs[done], projections.ErrGone) {
		o.Alarms.Clear(alarm.LookupUnreachable, o.name)
		return 0, nil
	}
	cause, unreachable := errors.AsType[*lookup.Error](errs[done])
	if !unreachable {
		return 0, errs[done]
	}
	o.Alarms.Raise(alarm.LookupUnreachable, o.name, "messages wait for "+cause.Error())
	why := pipeline.FailureOf(errs[done])
	return w.settleOne(jobs[done], connector.Outcome{Status: connector.Failed, Code: why.Code, Text: why.Text})
}

// awaitRoom returns how many messages may be looked up, given a bound on those that are ahead of delivery.
// It returns 0 if the queues do not move for a while, so that the worker can see to other things.
func (w *Worker) awaitRoom(ahead int) (int, error) {
	if ahead == 0 {
		return scriptWindow, nil
	}
	store := w.outbox.Store
	for waits := 1; waits < 40; waits++ {
		if err := store.Flushed(); err != nil {
			return 0, err
		}
		totals, err := store.Totals()
		backlog := 0
		for destination, queued := range totals[w.outbox.name].Queued {
			if destination != event.ScriptQueue {
				backlog = max(backlog, int(queued))
			}
		}
		if err != nil || backlog < ahead {
			return ahead - backlog, err
		}
		if !wait.Sleep(w.working, wait.Backoff(waits, time.Millisecond, time.Second)) {
			break
		}
	}
	return 0, nil
}

func (o *Outbox) runScripts(ctx context.Context, scripts *pipeline.Pipeline, j job) (Transformed, error) {
	s := o.Settings.Current().Schema(o.name)
	if s == nil {
		return Transformed{}, fault.NoSuchChannel(o.name)
	}
	fields, err := o.Store.Fields(j.row)
	if err != nil {
		return Transformed{}, err
	}
	call := pipeline.Call{
		Body: j.body, ID: j.row.ID, Received: projections.Time(j.row.Received), Acknowledged: scripts.Queued(),
	}
	g, _, err := scripts.Reread(ctx, s, call, fields)
	if j.delivery.Awaited {
		o.MarkAwaited(&g) // its sender's wait ended with an earlier run
	}
	o.HoldQueues(&g)
	return Transformed{j.row.ID, &g}, err
}

// CommitTransformed gives stored messages the deliveries that their scripts made, in the order given. One that
// was cleared or deleted meanwhile is left as it is, and its Generation is emptied.
func (o *Outbox) CommitTransformed(scripts *pipeline.Pipeline, made []Transformed) error {
	packed := make([][]byte, len(made))
	for i, t := range made {
		packed[i] = packOutputs(t.Generation)
	}
	err := o.Deleter.BetweenDecisions(func() error {
		if err := o.Store.Applied(); err != nil {
			return err
		}
		var adds []func(eventlog.Tx)
		for i, t := range made {
			add, err := o.planTransformed(scripts, t, packed[i])
			if err != nil {
				return err
			} else if add == nil {
				*t.Generation = pipeline.Generation{}
				continue
			}
			adds = append(adds, add)
		}
		return o.Log.Commit(func(tx eventlog.Tx) error {
			for _, add := range adds {
				add(tx)
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	for _, t := range made {
		o.AnnounceOutcome(t.ID, t.Generation)
	}
	return nil
}

func (o *Outbox) planTransformed(
	scripts *pipeline.Pipeline, t Transformed, packed []byte,
) (add func(eventlog.Tx), err error) {
	row, err := o.Store.Row(t.ID)
	if err != nil || row == nil {
		return nil, err
	}
	transformed := &event.Transformed{ID: t.ID, Outcome: t.Outcome, Code: t.Failure.Code, Deliveries: t.Deliveries}
	if row.Dropped != 0 && o.PassesThrough() {
		return func(tx eventlog.Tx) { tx.Add(transformed) }, nil
	}
	s := o.Settings.Current().Schema(o.name)
	if s == nil || !row.Delivery(event.ScriptQueue, 1).IsPending() {
		return nil, nil
	}
	fields, err := o.Store.Fields(row)
	if err != nil {
		return nil, err
	}
	t.NoteIn(s, &fields)
	encoded := project.EncodeFields(&fields)
	key, err := o.Log.Keys.Get(row.KeySlot(), keys.Content)
	return func(tx eventlog.Tx) {
		transformed.Outputs = scripts.Kept(t.Generation)
		sealOutputs(tx, &key, t.Generation, packed, (*event.Replayed)(transformed), encoded)
		tx.Add(transformed)
	}, err
}
