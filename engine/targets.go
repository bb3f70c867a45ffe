package engine

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"ebb/engine/admin"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/projections"
)

// change is what an action does to one message, worked out from one version of its row.
type change struct {
	row *projections.Row
	// add puts its events in a commit, and done is called once they have landed.
	add  func(eventlog.Tx)
	done func()
	// failure is why the message is failed once the change has landed, if it is.
	failure failure
}

// action is a replay or a clear over many messages, in arrival order.
type action struct {
	e       *Engine
	caller  admin.Caller
	name    audit.Action
	targets admin.Targets
	// allows says why a message cannot be acted on, without reading its content.
	allows func(*projections.Row) *admin.Error
	plan   func(*projections.Row) (*change, error)

	result admin.ActionResult
	// refused is the ids not yet audited, by channel and refusal.
	refused map[refusal]audit.Ranges
}

type refusal struct {
	channel, code string
	kind          admin.Kind
}

func (a *action) run(ctx context.Context) (admin.ActionResult, error) {
	a.refused, a.result.Preview = map[refusal]audit.Ranges{}, a.targets.Preview()
	rows := a.named()
	var q *query
	if len(a.targets.IDs) == 0 {
		var err error
		if q, err = a.e.searchQuery(ctx, a.caller, a.targets.Filter, a.name); err != nil {
			return a.result, err
		}
		if q.filter.Before, err = a.e.nextID(); err != nil {
			return a.result, err
		}
		q.filter.OldestFirst = true
		rows = q.rows(ctx, a.caller.Progress)
	}
	err := inBatches(ctx, rows, a.batch)
	switch {
	case err != nil:
	case a.result.Preview:
		err = a.e.record(q.entry(a.caller, audit.Search, audit.Detail{"results": audit.Int(len(a.result.IDs)), "preview": audit.Text(a.name)}))
	case q != nil && len(a.result.IDs)+len(a.result.Refused) == 0:
		err = a.e.record(q.entry(a.caller, a.name, audit.Detail{"count": audit.Int(0)}))
	default:
		err = a.commit(nil)
	}
	return a.result, explain(err)
}

// named yields the rows of the ids that were given, and refuses those that are not there.
func (a *action) named() iter.Seq2[*projections.Row, error] {
	return func(yield func(*projections.Row, error) bool) {
		ids := slices.Compact(slices.Sorted(slices.Values(a.targets.IDs)))
		err := a.e.store.Applied()
		for _, id := range ids {
			var row *projections.Row
			if err == nil {
				row, err = a.e.store.Row(id)
			}
			if err == nil && !a.e.sees(a.caller, row) {
				a.refuse(id, "", noSuchMessage(id))
			} else if !yield(row, err) || err != nil {
				return
			}
		}
	}
}

func (a *action) refuse(id uint64, channel string, why *admin.Error) {
	a.result.Refused = append(a.result.Refused, admin.Fault{ID: id, Code: why.Code, Message: why.Message})
	key := refusal{channel, why.Code, why.Kind}
	ids := a.refused[key]
	ids.Add(id)
	a.refused[key] = ids
}

// batch plans outside the decision lock, since that can run scripts, and commits under it.
func (a *action) batch(rows []*projections.Row) error {
	changes := make([]*change, 0, len(rows))
	for _, row := range rows {
		c, err := a.consider(row)
		if err != nil {
			return err
		} else if c != nil {
			changes = append(changes, c)
		}
	}
	defer func() { a.caller.Progress(string(a.name), int64(len(a.result.IDs)), 0) }()
	if a.result.Preview {
		return nil
	}
	return a.e.deciding(func() error {
		fresh := changes[:0]
		for _, c := range changes {
			row, err := a.e.store.Row(c.row.ID)
			switch {
			case err != nil:
			case row == nil:
				a.refuse(c.row.ID, "", noSuchMessage(c.row.ID))
				c = nil
			case row.Version != c.row.Version || row.Slot != c.row.Slot:
				c, err = a.consider(row)
			}
			if err != nil {
				return err
			} else if c != nil {
				fresh = append(fresh, c)
			}
		}
		return a.commit(fresh)
	})
}

func (a *action) consider(row *projections.Row) (*change, error) {
	if why := a.allows(row); why != nil {
		// A filter takes in messages that are done already, and those are as a clear would leave them.
		if len(a.targets.IDs) > 0 || why.Code != codeNotFailed {
			a.refuse(row.ID, row.Channel, why)
		}
		return nil, nil
	}
	if a.result.Preview {
		a.result.IDs = append(a.result.IDs, row.ID)
		return nil, nil
	}
	c, err := a.plan(row)
	if errors.Is(err, projections.ErrGone) {
		a.refuse(row.ID, row.Channel, contentDropped(row.ID))
		return nil, nil
	}
	return c, err
}

// commit writes changes with an entry for each channel, and entries for the refusals so far.
func (a *action) commit(changes []*change) error {
	done := map[string]audit.Ranges{}
	for _, c := range changes {
		ids := done[c.row.Channel]
		ids.Add(c.row.ID)
		done[c.row.Channel] = ids
	}
	entryFor := func(channel string, ids audit.Ranges) audit.Entry {
		e := about(entry(a.caller, a.name, channel, nil), ids)
		if c := a.e.channel(channel); c != nil && c.hasDestination(a.targets.Destination) {
			e.Detail["destination"] = audit.Text(a.targets.Destination)
		}
		return e
	}
	var entries []audit.Entry
	for _, channel := range slices.Sorted(maps.Keys(done)) {
		entries = append(entries, entryFor(channel, done[channel]))
	}
	for why, ids := range a.refused {
		entries = append(entries, ended(entryFor(why.channel, ids), &admin.Error{Kind: why.kind, Code: why.code}))
	}
	err := a.e.log.Commit(func(tx eventlog.Tx) error {
		for _, c := range changes {
			c.add(tx)
		}
		for _, e := range entries {
			tx.Audit(e)
		}
		return nil
	})
	if err != nil {
		return err
	}
	clear(a.refused)
	for _, c := range changes {
		if a.result.IDs = append(a.result.IDs, c.row.ID); c.done != nil {
			c.done()
		}
		if c.failure.code != "" {
			a.result.Failed = append(a.result.Failed, admin.Fault{ID: c.row.ID, Code: c.failure.code, Message: c.failure.summary})
		}
	}
	// A worker reads rows without waiting, and must not send what was just cleared.
	return a.e.store.Applied()
}
