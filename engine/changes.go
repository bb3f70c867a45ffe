package engine

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"ebb/engine/admin"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// feed follows one channel's puts and deletes by reading the log itself, so it
// holds nothing for a client that is slow or away.
type feed struct {
	e       *Engine
	caller  admin.Caller
	channel string
	// seq is the next commit to read, and skip how many of its changes were sent.
	seq  uint64
	skip int
	// For a caller kept to some tenants: the messages that are its own, and the
	// first commit from which that is known.
	own  map[uint64]bool
	live uint64
	// from is the first commit whose changes the caller asked for.
	from uint64
}

// Changes implements admin.Service.
func (e *Engine) Changes(ctx context.Context, caller admin.Caller, req admin.ChangesRequest) (admin.Feed, error) {
	if _, err := e.namedChannel(ctx, req.Channel); err != nil {
		return nil, err
	}
	f := &feed{e: e, caller: caller, channel: req.Channel, seq: e.log.Landed() + 1}
	if err := f.seek(ctx, req.After); err != nil {
		return nil, err
	}
	if len(caller.Tenants) > 0 {
		q, err := e.filterQuery(ctx, caller, admin.Filter{Channel: req.Channel})
		if err != nil {
			return nil, err
		}
		f.own = map[uint64]bool{}
		for row, err := range q.rows(ctx, caller.Progress) {
			if err != nil {
				return nil, err
			}
			f.own[row.ID] = true
		}
	}
	if f.live, f.from = e.log.Landed()+1, f.seq; req.After == "" {
		f.from = f.live
	}
	return func(emit func(admin.Change) error) error { return f.run(ctx, emit) },
		e.record(entry(caller, audit.Search, req.Channel, audit.Detail{"feed": audit.Bool(true)}))
}

func unknownCursor() error {
	return admin.Errorf(admin.Usage, admin.CodeBadRequest, "Last-Event-ID is not one that this feed gave").
		WithHint("send the id of the last event as it came, a message id, 0 for the beginning, or none")
}

func expiredCursor() error {
	return admin.Errorf(admin.Refused, "cursor-expired", "the log no longer reaches back to that event").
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
	err := f.e.log.Scan(floor, func(c *event.Commit) error {
		i := slices.IndexFunc(f.changes(c), func(change admin.Change) bool { return change.Type == admin.ChangePut && change.ID == id })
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
	return projections.Look(f.e.store, func(s *event.Checkpoint) uint64 { return s.Floor })
}

func (f *feed) inReach() error {
	if f.seq < f.floor() {
		return expiredCursor()
	}
	return nil
}

func (f *feed) run(ctx context.Context, emit func(admin.Change) error) error {
	changed, stop := f.e.store.Watch(f.channel, "")
	defer stop()
	for told, idle := uint64(0), true; ; {
		if err := f.inReach(); err != nil {
			return err
		}
		// A client that has had no event for a while still needs a place to resume from.
		if place := max(f.seq, f.from); idle && place != told && f.skip == 0 {
			if err := emit(admin.Change{Cursor: fmt.Sprintf("%d-0", place)}); err != nil {
				return err
			}
			told = place
		}
		err := f.e.log.Scan(f.seq, func(c *event.Commit) error {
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

func (f *feed) changes(c *event.Commit) (changes []admin.Change) {
	for _, e := range c.Events {
		switch e := e.(type) {
		case *event.Received:
			if e.Channel == f.channel && e.Code != codeUnparsed && e.Code != codeBadRecord {
				changes = append(changes, admin.Change{Type: admin.ChangePut, ID: e.ID, Supersedes: e.Supersedes})
			}
		case *event.Restored:
			if e.Message.Channel == f.channel && e.Message.Superseded == 0 {
				changes = append(changes, admin.Change{Type: admin.ChangePut, ID: e.Message.ID})
			}
		case *event.Deleted:
			for i := 0; e.Channel == f.channel && i < len(e.IDs); i++ {
				changes = append(changes, admin.Change{Type: admin.ChangeDelete, ID: e.IDs[i]})
			}
		}
	}
	return changes
}

func (f *feed) commit(c *event.Commit, emit func(admin.Change) error) error {
	changes := f.changes(c)
	for i := f.skip; i < len(changes); i++ {
		change := changes[i]
		change.Cursor = fmt.Sprintf("%d-%d", c.Seq, i+1)
		shown, err := f.complete(&change, c.Seq)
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
func (f *feed) complete(change *admin.Change, seq uint64) (bool, error) {
	if change.Type == admin.ChangeDelete {
		// Whose message went while the caller was away can no longer be told; an id alone shows nothing.
		shown := f.own == nil || f.own[change.ID] || seq < f.live
		delete(f.own, change.ID)
		return shown, nil
	}
	if err := f.e.store.Applied(); err != nil {
		return false, err
	}
	row, err := f.e.store.Row(change.ID)
	if err != nil || row != nil && !f.e.sees(f.caller, row) {
		return false, err
	}
	// A version that is gone already belongs to whoever had the one before it.
	if row == nil && f.own != nil && !f.own[change.Supersedes] {
		return change.Supersedes != 0 && seq < f.live, nil
	}
	if f.own != nil {
		f.own[change.ID] = true
		delete(f.own, change.Supersedes)
	}
	if row == nil {
		return true, nil
	}
	secret, err := f.e.store.Secret(row)
	change.Key = secret.Key
	return true, unlessGone(err)
}
