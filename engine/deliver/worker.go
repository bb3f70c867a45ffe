package deliver

import (
	"context"
	"errors"
	"time"

	"ebb/engine/alarm"
	"ebb/engine/config"
	"ebb/engine/connector"
	"ebb/eventlog/event"
	"ebb/eventlog/wait"
	"ebb/projections"
)

const (
	// queuePage is how many places a worker reads at a time: the backlog itself stays on disk.
	queuePage = 1024
	// windowBytes ends a window of large messages early.
	windowBytes = 16 << 20
)

// Worker delivers one destination's queue, in order.
type Worker struct {
	outbox      *Outbox
	Settings    config.Destination
	destination connector.Destination // nil if the engine itself does the work
	// process tries a window of at most that many jobs, and returns how long to wait before the next.
	process func(context.Context, []job) (time.Duration, error)
	window  int
	working context.Context

	// Finish ends the worker after the window in flight, and Halt at once.
	Finish, Halt context.CancelFunc
	// last is closed to make the worker stop once it has nothing to send, or at its first failure.
	last <-chan struct{}
	done chan struct{}

	after  projections.Place // all up to here is settled
	places []projections.Place
	// content is that of unpacked, the last row read.
	unpacked *projections.Row
	content  *projections.Content
	// provisional is the deliveries that their receiver may still take back.
	provisional map[sent]bool
	// batchUntil is when the last batch began: it takes what was queued by then.
	batchUntil time.Time
	batchOpen  bool
}

// job is a delivery that is about to be sent.
type job struct {
	row      *projections.Row
	delivery *event.Delivery
	body     []byte
}

// StartWorker starts on a destination's queue.
func (o *Outbox) StartWorker(settings config.Destination, last <-chan struct{}) (*Worker, error) {
	w := &Worker{outbox: o, Settings: settings, last: last, done: make(chan struct{}), provisional: map[sent]bool{}}
	switch {
	case settings.Name == event.ScriptQueue:
		w.process, w.window = w.transform, scriptWindow
		o.draining.Store(true)
	case settings.Channel != "":
		w.process, w.window = w.handOver, handOverWindow
	default:
		destination, err := o.openDestination(settings, w.revise)
		if err != nil {
			return nil, err
		}
		w.destination = destination
		w.process, w.window = w.send, destination.Window()
	}
	sending, halt := context.WithCancel(context.Background())
	working, finish := context.WithCancel(sending)
	w.working, w.Halt, w.Finish = working, halt, finish
	o.queue(settings.Name).workers.Add(1)
	go func() {
		defer close(w.done)
		defer o.queue(settings.Name).workers.Add(-1)
		defer halt()
		w.run(working, sending)
		if w.destination != nil {
			o.closeDestination(settings.Name, w.destination)
		}
		for d := range w.provisional {
			w.endRevision(d)
		}
	}()
	return w, nil
}

// run takes up work until working ends. A send is abandoned only when sending does.
func (w *Worker) run(working, sending context.Context) {
	changed, stop := w.outbox.Store.Watch(w.outbox.name, w.Settings.Name)
	defer stop()
	defer w.outbox.Alarms.Withdraw(alarm.DeliveryStalled, w.outbox.name, w.Settings.Name)
	var lastPass, stalled bool
	for working.Err() == nil {
		jobs, err := w.next()
		var batchDue <-chan time.Time
		if err == nil && w.Settings.Batch != nil {
			jobs, batchDue = w.due(sending, jobs)
		}
		var pause time.Duration
		if err == nil && len(jobs) > 0 {
			pause, err = w.process(sending, jobs)
		}
		if err != nil && sending.Err() == nil {
			w.raiseStalled("destination " + w.Settings.Name + " cannot go on: " + err.Error())
			stalled = true
			pause = time.Second
			w.after, w.places = projections.Place{}, nil // the queue is read again from its start
		} else if stalled {
			stalled = false
			w.raiseStalled("")
		}
		if len(jobs) > 0 && pause == 0 {
			continue
		}
		if len(jobs) == 0 && w.Settings.Name == event.ScriptQueue {
			w.outbox.Alarms.Clear(alarm.LookupUnreachable, w.outbox.name) // what waited was cleared or deleted
		}
		w.unpacked, w.content = nil, nil // an idle worker keeps no message in memory
		if pause > 0 && w.last != nil || lastPass {
			return
		}
		if pause > 0 {
			w.backOff(working, changed, pause)
			continue
		}
		arrivals := changed
		if batchDue != nil {
			arrivals = nil // they only queue up behind the head
		}
		select {
		case <-arrivals:
		case <-batchDue:
		case <-w.last:
			lastPass = true
		case <-working.Done():
		}
	}
}

// raiseStalled raises this destination's own alarm or, given "", clears it.
func (w *Worker) raiseStalled(message string) {
	w.outbox.Alarms.RaiseFor(alarm.DeliveryStalled, w.outbox.name, w.Settings.Name, message)
}

// backOff waits to try again, unless the delivery that failed is cleared or deleted meanwhile.
func (w *Worker) backOff(ctx context.Context, changed <-chan struct{}, pause time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, pause)
	defer cancel()
	q := w.outbox.queue(w.Settings.Name)
	q.retryAt.Store(w.outbox.Deleter.Now().Add(pause).UnixMilli())
	defer q.retryAt.Store(0)
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
		if len(w.places) > 0 {
			if row, err := w.outbox.Store.Row(w.places[0].ID); err == nil && !w.delivery(row, w.places[0]).IsPending() {
				return
			}
		}
	}
}

func (w *Worker) delivery(row *projections.Row, at projections.Place) *event.Delivery {
	if row == nil {
		return nil
	}
	return row.Delivery(w.Settings.Name, at.N)
}

// next returns the window at the head of the queue: none if that is empty or blocked.
func (w *Worker) next() (jobs []job, err error) {
	store := w.outbox.Store
	size := 0
	for len(jobs) < w.window && size < windowBytes {
		if len(w.places) == len(jobs) {
			if len(jobs) > 0 {
				break
			}
			w.places, err = store.Queue(w.outbox.name, w.Settings.Name, w.after, queuePage)
			if err != nil || len(w.places) == 0 {
				return nil, err
			}
		}
		at := w.places[len(jobs)]
		row, err := store.Row(at.ID)
		if err != nil {
			return nil, err
		}
		d := w.delivery(row, at)
		abandoned := d.IsPending() && d.Awaited && !w.awaitedNow(row, d) && d.Destination != event.ScriptQueue
		ready := d.IsPending() && !w.awaitedNow(row, d) && !abandoned
		var body []byte
		if ready {
			body, err = w.output(row, d)
		}
		switch {
		case ready && err == nil:
			jobs = append(jobs, job{row, d, body})
			size += len(body)
		case len(jobs) > 0:
			return jobs, nil
		case err != nil && !errors.Is(err, projections.ErrGone):
			return nil, err
		case abandoned:
			if err := w.failAbandoned(row, d); err != nil {
				return nil, err
			}
			w.pass(1)
		case d != nil && d.Blocking:
			w.places = nil
			return nil, nil
		case d != nil && d.Replaced:
			// Its replay may have taken its place in the order, which this page does not show.
			w.places = nil
			if err := store.Flushed(); err != nil {
				return nil, err
			}
		default:
			w.pass(1)
		}
	}
	return jobs, nil
}

// output unpacks a message once, however many windows its outputs take.
func (w *Worker) output(row *projections.Row, d *event.Delivery) ([]byte, error) {
	last := w.unpacked
	if last == nil || last.ID != row.ID || last.Replays != row.Replays || last.BaseSeq != row.BaseSeq {
		w.unpacked, w.content = row, w.outbox.Store.Content(row)
	}
	return w.content.Output(d)
}

func (w *Worker) pass(n int) {
	if n > 0 {
		w.after, w.places = w.places[n-1], w.places[n:]
	}
}

// send tries one window at a destination.
func (w *Worker) send(ctx context.Context, jobs []job) (pause time.Duration, err error) {
	// A node that was frozen past its lease must not send what its successor is sending.
	if err := w.outbox.Log.StillLeading(ctx); err != nil {
		return 0, err
	}
	if w.Settings.HoldOnReject && (!w.Settings.HoldsBack || w.Settings.Response != "") {
		jobs = jobs[:1] // what is sent behind a rejected message cannot be held back
	}
	deliveries := make([]connector.Delivery, len(jobs))
	for i, j := range jobs {
		if deliveries[i], err = w.outbox.connectorDelivery(w.Settings, j); err != nil {
			return 0, err
		}
	}
	err = w.destination.Send(ctx, deliveries, func(outcomes []connector.Outcome) (err error) {
		pause, err = w.settle(jobs, outcomes, deliveries)
		return err
	})
	return pause, err
}

// settle commits what became of some jobs, moves past those that are done, and returns how long to wait.
func (w *Worker) settle(
	jobs []job, outcomes []connector.Outcome, deliveries []connector.Delivery,
) (pause time.Duration, err error) {
	attempts := w.judge(jobs, outcomes, deliveries)
	if err := w.outbox.complete(attempts, nil); err != nil {
		return 0, err
	}
	settled := 0
	for _, a := range attempts {
		if a.Status == event.Pending {
			pause = max(a.retryAfter, wait.Backoff(a.count, w.Settings.Retry.Initial, w.Settings.Retry.Max))
			w.outbox.Logger.Warn("delivery-failed", "channel", w.outbox.name, "destination", w.Settings.Name,
				"message", a.ID, "attempts", a.count, "code", a.Code, "retry", pause)
		} else if !a.Blocking {
			settled++
		}
	}
	w.pass(settled)
	if settled == len(jobs) {
		return pause, nil
	}
	return pause, w.outbox.Store.Applied() // the row is read again, and must show this attempt
}

// settleOne is settle for the first job of a window that the engine itself worked on.
func (w *Worker) settleOne(j job, outcome connector.Outcome) (pause time.Duration, err error) {
	return w.settle([]job{j}, []connector.Outcome{outcome}, make([]connector.Delivery, 1))
}

// judge turns what the destination said into attempts, by its retry settings.
func (w *Worker) judge(jobs []job, outcomes []connector.Outcome, deliveries []connector.Delivery) (attempts []attempt) {
	for i, outcome := range outcomes {
		if outcome.Status == connector.NotTried {
			break
		}
		a := w.outbox.newAttempt(w.Settings, jobs[i], deliveries[i], outcome)
		a.Refused = outcome.Refused()
		outOfAttempts := w.Settings.MaxAttempts > 0 && a.count >= w.Settings.MaxAttempts
		outOfRejects := a.Refused && w.Settings.MaxRejects > 0 && jobs[i].delivery.Rejects+1 >= w.Settings.MaxRejects
		if a.Status == event.Pending && (outOfAttempts || outOfRejects) {
			a.Status = event.Failed
		}
		a.Blocking = a.Status == event.Failed && w.Settings.HoldOnReject
		if a.Status == event.Delivered && outcome.Provisional {
			w.keepForRevision(sent{a.ID, a.N})
		}
		attempts = append(attempts, a)
	}
	return attempts
}

// Done is closed once the worker has ended.
func (w *Worker) Done() <-chan struct{} { return w.done }
