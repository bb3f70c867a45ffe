package records

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/fault"
	"ebb/engine/search"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// feed follows one channel's puts and deletes by reading the log itself, so it
// holds nothing for a client that is slow or away.
type feed struct {
	keeper  *Keeper
	caller  access.Caller
	channel string
	// seq is the next commit to read, and skip how many of its changes were sent.
	seq  uint64
	skip int
	// own has the messages of a caller that is kept to some tenants, and is otherwise nil.
	own map[uint64]bool
	// from is the first commit whose changes the caller asked for.
	from uint64
}

// Changes follows a channel's puts and deletes.
func (k *Keeper) Changes(ctx context.Context, caller access.Caller, req ChangesRequest) (Feed, error) {
	if _, err := k.Channels.Named(ctx, req.Channel); err != nil {
		return nil, err
	}
	f := &feed{keeper: k, caller: caller, channel: req.Channel, seq: k.Log.Landed() + 1}
	if err := f.seek(ctx, req.After); err != nil {
		return nil, err
	}
	if len(caller.Tenants) > 0 {
		if err := f.findOwn(ctx); err != nil {
			return nil, err
		}
	}
	f.from = f.seq
	if req.After == "" {
		f.from = k.Log.Landed() + 1
	}
	return func(emit func(Change) error) error { return f.run(ctx, emit) },
		k.Auditor.Record(auditlog.Entry(caller, audit.Search, req.Channel, audit.Detail{"feed": audit.Bool(true)}))
}

// findOwn finds the caller's messages: those that are stored, and those that were deleted after the feed's start.
func (f *feed) findOwn(ctx context.Context) error {
	k := f.keeper
	q, err := k.Finder.Filter(ctx, f.caller, search.Filter{Channel: f.channel})
	if err != nil {
		return err
	}
	f.own = map[uint64]bool{}
	for row, err := range q.Rows(ctx, f.caller.Progress) {
		if err != nil {
			return err
		}
		f.own[row.ID] = true
	}
	return k.Log.Scan(f.seq, func(c *event.Commit) error {
		for _, each := range c.Events {
			deleted, ok := each.(*event.Deleted)
			if !ok || deleted.Channel != f.channel {
				continue
			}
			if !deleted.OwnersKnown {
				return expiredCursor()
			}
			for _, id := range k.Deleter.OwnedBy(deleted, f.caller.Tenants) {
				f.own[id] = true
			}
		}
		return ctx.Err()
	})
}

func unknownCursor() error {
	return fault.Errorf(fault.Usage, fault.CodeBadRequest, "Last-Event-ID is not one that this feed gave").
		WithHint("send the id of the last event as it came, a message id, 0 for the beginning, or none")
}

func expiredCursor() error {
	return fault.Errorf(fault.Refused, "cursor-expired", "the log no longer reaches back to that event").
		WithHint("follow the feed without Last-Event-ID, then list the records again")
}

// seek moves a feed that starts now back to after an event's id, or after a message's put.
func (f *feed) seek(ctx context.Context, after string) error {
	next := f.seq
	switch id, err := strconv.ParseUint(after, 10, 64); {
	case after == "":
	case err != nil:
		if _, err := fmt.Sscanf(after+".", "%d-%d.", &f.seq, &f.skip); err != nil || f.seq == 0 || f.seq > next || f.skip < 0 {
			return unknownCursor()
		}
	case id == 0:
		f.seq = 1
	default:
		return f.seekPut(ctx, id)
	}
	return f.inReach()
}

// seekPut reads the log, since the message's row may be gone.
func (f *feed) seekPut(ctx context.Context, id uint64) error {
	floor := max(f.floor(), 1)
	err := f.keeper.Log.Scan(floor, func(c *event.Commit) error {
		i := slices.IndexFunc(f.changes(c), func(change Change) bool { return change.Type == ChangePut && change.ID == id })
		if i < 0 {
			return ctx.Err()
		}
		f.seq, f.skip = c.Seq, i+1
		return eventlog.ErrStop
	})
	switch {
	case err != nil || f.skip > 0:
		return err
	case floor > 1:
		return expiredCursor()
	}
	return unknownCursor()
}

func (f *feed) floor() uint64 {
	return projections.Look(f.keeper.Store, func(s *event.Checkpoint) uint64 { return s.Floor })
}

func (f *feed) inReach() error {
	if f.seq < f.floor() {
		return expiredCursor()
	}
	return nil
}

func (f *feed) run(ctx context.Context, emit func(Change) error) error {
	changed, stop := f.keeper.Store.Watch(f.channel, "")
	defer stop()
	for told, idle := uint64(0), true; ; {
		if err := f.inReach(); err != nil {
			return err
		}
		// A client that has had no event for a while still needs a place to resume from.
		if place := max(f.seq, f.from); idle && place != told && f.skip == 0 {
			if err := emit(Change{Cursor: fmt.Sprintf("%d-0", place)}); err != nil {
				return err
			}
			told = place
		}
		err := f.keeper.Log.Scan(f.seq, func(c *event.Commit) error {
			if err := f.commit(c, emit); err != nil {
				return err
			}
			f.seq, f.skip = c.End.Seq+1, 0
			return ctx.Err()
		})
		if err != nil && ctx.Err() == nil {
			return err
		}
		select {
		case <-changed:
			idle = false
		case <-time.After(2 * time.Second): // keeps its place ahead of compaction while other channels are busy
			idle = true
		case <-ctx.Done():
			return nil
		}
	}
}

func (f *feed) changes(c *event.Commit) (changes []Change) {
	for _, each := range c.Events {
		switch ev := each.(type) {
		case *event.Received:
			if ev.Channel == f.channel && !fault.IsNoRecord(ev.Code) {
				changes = append(changes, Change{Type: ChangePut, ID: ev.ID, Supersedes: ev.Supersedes})
			}
		case *event.Restored:
			if ev.Message.Channel == f.channel && ev.Message.Superseded == 0 {
				changes = append(changes, Change{Type: ChangePut, ID: ev.Message.ID})
			}
		case *event.Deleted:
			for i := 0; ev.Channel == f.channel && i < len(ev.IDs); i++ {
				changes = append(changes, Change{Type: ChangeDelete, ID: ev.IDs[i]})
			}
		}
	}
	return changes
}

func (f *feed) commit(c *event.Commit, emit func(Change) error) error {
	changes := f.changes(c)
	for i := f.skip; i < len(changes); i++ {
		change := changes[i]
		change.Cursor = fmt.Sprintf("%d-%d", c.Seq, i+1)
		shown, err := f.complete(&change)
		if err == nil && shown && c.Seq >= f.from {
			err = emit(change)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// complete adds a put's key, and reports whether the change is for this caller.
func (f *feed) complete(change *Change) (bool, error) {
	if change.Type == ChangeDelete {
		shown := f.own == nil || f.own[change.ID]
		delete(f.own, change.ID)
		return shown, nil
	}
	row, err := f.keeper.Store.AppliedRow(change.ID)
	if err != nil || row != nil && !f.keeper.Finder.Sees(f.caller, row) {
		return false, err
	}
	// A version that is gone already belongs to whoever had the one before it.
	if row == nil && f.own != nil && !f.own[change.ID] && !f.own[change.Supersedes] {
		return false, nil
	}
	if f.own != nil {
		f.own[change.ID] = true
		delete(f.own, change.Supersedes)
	}
	if row == nil {
		return true, nil
	}
	secret, err := f.keeper.Store.Secret(row)
	change.Key = secret.Key
	return true, projections.UnlessGone(err)
}
