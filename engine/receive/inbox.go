// Package receive owns promise 1: it commits what arrives, and only then lets it be acknowledged.
package receive

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"ebb/engine/access"
	"ebb/engine/alarm"
	"ebb/engine/auditlog"
	"ebb/engine/connector"
	"ebb/engine/deletion"
	"ebb/engine/deliver"
	"ebb/engine/fault"
	"ebb/engine/hooks"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/projections"
)

// Receiver is what every channel's Inbox shares.
type Receiver struct {
	Log      *eventlog.Log
	Store    *projections.Store
	Settings *project.Tracker
	Auditor  *auditlog.Auditor
	Deleter  *deletion.Deleter
	Hooks    *hooks.Set
	Logger   *slog.Logger
	Now      func() time.Time

	duplicates duplicateIndex
	keyed      tagLocks
	space      space
}

// Channel is what an Inbox asks of its channel.
type Channel interface {
	deliver.Channel
	// Closed names the state in which the channel takes no message, or is "".
	Closed() string
	// SlowSource waits, for as long as the channel's source is meant to keep running.
	SlowSource(ctx context.Context, pause time.Duration)
}

// Inbox is one channel's side of receiving. It implements connector.Receiver.
type Inbox struct {
	*Receiver
	// Received counts messages since the engine started.
	Received atomic.Uint64

	name    string
	channel Channel
	outbox  *deliver.Outbox

	// passing is held while messages that are not stored go to their destinations.
	passing sync.Mutex
	// failedPolls counts the failures in a row of a polling source, which alone uses it.
	failedPolls int
}

// NewInbox returns the Inbox of a channel.
func (r *Receiver) NewInbox(name string, channel Channel, outbox *deliver.Outbox) *Inbox {
	return &Inbox{Receiver: r, name: name, channel: channel, outbox: outbox}
}

// intake is messages that are stored together or not at all.
type intake struct {
	connector.Batch
	// caller is who sent it through the API; the zero Caller stands for a source.
	caller access.Caller
	// fromSource is set if the channel's source took it.
	fromSource bool
	// byHand is set if a person sent it, and no source or application.
	byHand bool
	// write is set for a put or a patch of one record.
	write *Write
	// handOver is set for messages from another channel.
	handOver *deliver.HandOver
	// awaitsAnswer is set if the sender waits for a destination's answer.
	awaitsAnswer bool
}

// receiveAll stores messages, and returns once they are on disk.
func (box *Inbox) receiveAll(ctx context.Context, in intake) (r receipt, err error) {
	scripts, err := box.channel.Pipeline()
	if err != nil {
		return r, err
	}
	if err := box.admit(in.Messages); err != nil {
		return r, err
	}
	if s := box.Settings.Current().Schema(box.name); s != nil && s.Settings.Key != "" {
		// A key must find the versions that were stored before it was defined.
		if err := box.Settings.AwaitDerived(ctx, box.name); err != nil {
			return r, err
		}
	}
	err = box.Settings.WithSchema(box.name, func(s *project.Schema) (err error) {
		r, err = box.store(ctx, in, s, scripts)
		return err
	})
	if err != nil || r.repeated {
		return r, err
	}
	box.announce(r.arrivals)
	if err := box.runAwaited(ctx, in, scripts, r.arrivals); err != nil {
		return r, err
	}
	if box.outbox.PassesThrough() {
		err = box.passThrough(ctx, in, r.arrivals)
		box.slowPolling(ctx, in, err)
	} else if in.awaitsAnswer {
		err = box.awaitAnswers(ctx, r.arrivals)
	}
	return r, err
}

// admit refuses what cannot be stored now.
func (box *Inbox) admit(messages [][]byte) error {
	unavailable := func(code, cause, hint string) error {
		return fault.Errorf(fault.Unavailable, code, "%s", cause).WithHint(hint)
	}
	if state := box.channel.Closed(); state != "" {
		return unavailable("channel-"+state, "the channel is "+state, "run `ebb channel resume "+box.name+"`")
	}
	if name := box.outbox.PausedForSenders(); name != "" {
		return unavailable("destination-paused", "destination "+name+" is paused",
			"run `ebb channel resume "+box.name+" --destination "+name+"`")
	}
	size := 0
	for _, m := range messages {
		size += len(m)
	}
	if !box.hasRoom(size) {
		return unavailable(alarm.DiskFull, "the disk is nearly full", "free some space; the engine takes messages again by itself")
	}
	if !box.Log.Admit(size) {
		return unavailable(alarm.ClusterFull, "the NATS cluster is near its storage limit", "`ebb status` says more")
	}
	if err := box.Store.Err(); err != nil {
		return unavailable(alarm.StoreFailing, err.Error(), "`ebb status` says more")
	}
	return nil
}

// announce counts, logs and tells the hooks.
func (box *Inbox) announce(arrivals []arrival) {
	box.Received.Add(uint64(len(arrivals)))
	for i := range arrivals {
		a := &arrivals[i]
		box.Hooks.Notify(hooks.Event{Channel: box.name, Type: "received", Message: a.id})
		box.outbox.AnnounceOutcome(a.id, &a.Generation)
	}
}

// Receive implements connector.Receiver.
func (box *Inbox) Receive(ctx context.Context, b connector.Batch) (connector.Receipt, error) {
	r, err := box.receive(ctx, intake{Batch: b, fromSource: true, awaitsAnswer: box.outbox.Replies()})
	for i := 0; r.repeated && err == nil && i < min(len(r.ids), len(r.arrivals)); i++ {
		r.arrivals[i].reply, err = box.outbox.ReplyAgain(r.ids[i])
	}
	if cause, ok := errors.AsType[*fault.Error](err); ok && cause.IsOfInput() {
		err = &connector.Refusal{Code: cause.Code, Message: cause.Message, Hint: cause.Hint}
	}
	answer := connector.Receipt{IDs: r.ids}
	for i := range r.arrivals {
		if f := r.arrivals[i].Failure; !r.repeated && (f.Code == fault.CodeUnparsed || f.Code == fault.CodeBadRecord) {
			if answer.Unparsed == nil {
				answer.Unparsed = make([]string, len(r.arrivals))
			}
			answer.Unparsed[i] = f.Summary
		}
		if reply := r.arrivals[i].reply; reply != nil {
			if answer.Replies == nil {
				answer.Replies = make([]*connector.Reply, len(r.arrivals))
			}
			answer.Replies[i] = reply
		}
	}
	return answer, err
}

// receipt says what became of an intake.
type receipt struct {
	ids      []uint64
	arrivals []arrival
	repeated bool
}
