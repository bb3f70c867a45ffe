package deliver

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/fault"
	"ebb/engine/pipeline"
	"ebb/engine/search"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// change is what an action does to one message, worked out from one version of its row.
type change struct {
	row   *projections.Row
	scope scope
	// add puts its events in a commit, and done is called once they have landed.
	add  func(eventlog.Tx)
	done func()
	// failure is why the message is failed once the change has landed, if it is.
	failure pipeline.Failure
	// detail and tags go into the audit entry.
	detail audit.Detail
	tags   []string
}

// action is a replay or a clear over many messages, in arrival order.
type action struct {
	deliverer *Deliverer
	caller    access.Caller
	name      audit.Action
	targets   Targets
	// choose says what of a message is acted on, or why it cannot be, without reading its content.
	choose func(*projections.Row) (scope, *fault.Error)
	// plan may run scripts and lookups, so it is never called inside Decide.
	plan func(*projections.Row, scope) (*change, error)

	result ActionResult
	// refused is the ids not yet audited, by channel and refusal.
	refused map[refusal]audit.Ranges
	// counts is the deliveries so far, by channel and destination.
	counts map[destinationKey]int
}

type destinationKey struct{ channel, name string }

func (k destinationKey) compare(o destinationKey) int {
	return cmp.Or(cmp.Compare(k.channel, o.channel), cmp.Compare(k.name, o.name))
}

type refusal struct {
	channel, code string
	kind          fault.Kind
}

func (a *action) run(ctx context.Context) (ActionResult, error) {
	a.result.Preview = a.targets.Preview()
	a.refused = map[refusal]audit.Ranges{}
	a.counts = map[destinationKey]int{}
	rows := a.deliverer.Finder.Named(a.caller, a.targets.IDs, func(id uint64) { a.refuse(id, "", fault.NoSuchMessage(id)) })
	var q *search.Query
	if len(a.targets.IDs) == 0 {
		var err error
		if q, err = a.deliverer.Finder.AuditedFilter(ctx, a.caller, a.targets.Filter, a.name); err != nil {
			return a.result, err
		}
		if q.Filter.Before, err = a.deliverer.Store.NextID(); err != nil {
			return a.result, err
		}
		if err := a.byDelivery(q); err != nil {
			return a.result, a.deliverer.Auditor.Refuse(q.Entry(a.caller, a.name, nil), err)
		}
		q.Filter.OldestFirst = true
		rows = q.Rows(ctx, a.caller.Progress)
	}
	err := projections.InBatches(ctx, rows, a.batch)
	switch {
	case err != nil:
	case a.result.Preview:
		detail := audit.Detail{"results": audit.Int(len(a.result.IDs)), "preview": audit.Text(a.name)}
		err = a.deliverer.Auditor.Record(q.Entry(a.caller, audit.Search, detail))
	case q != nil && len(a.result.IDs)+len(a.result.Refused) == 0:
		err = a.deliverer.Auditor.Record(q.Entry(a.caller, a.name, audit.Detail{"count": audit.Int(0)}))
	default:
		err = a.commit(nil)
	}
	for _, key := range slices.SortedFunc(maps.Keys(a.counts), destinationKey.compare) {
		a.result.Destinations = append(a.result.Destinations, DestinationCount{key.channel, key.name, a.counts[key]})
	}
	return a.result, fault.Explain(err)
}

// byDelivery makes a query find every message that has a delivery with the filter's status.
func (a *action) byDelivery(q *search.Query) error {
	switch {
	case a.targets.Status == "":
	case a.targets.Destination != "":
		return q.OnlyDestination(a.targets.Destination)
	case q.Filter.Statuses[0] != event.Pending && q.Filter.Statuses[0] != event.Failed:
		q.Filter.Statuses = nil // a sibling's status can hide that of a delivery that is done
	}
	return nil
}

// count notes a message that is acted on, or in a preview would be.
func (a *action) count(row *projections.Row, s scope) {
	a.result.IDs = append(a.result.IDs, row.ID)
	for _, i := range s.picked {
		a.counts[destinationKey{row.Channel, row.Deliveries[i].Destination}]++
	}
	for _, name := range s.unreached {
		a.counts[destinationKey{row.Channel, name}]++
	}
}

func (a *action) refuse(id uint64, channel string, why *fault.Error) {
	a.result.Refused = append(a.result.Refused, fault.Fault{ID: id, Code: why.Code, Message: why.Message})
	key := refusal{channel, why.Code, why.Kind}
	ids := a.refused[key]
	ids.Add(id)
	a.refused[key] = ids
}

// mostPlans bounds how often a message that keeps changing is planned again.
const mostPlans = 5

// batch plans outside the decision lock, and commits under it as far as the plans still hold.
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
	for plans := 1; len(changes) > 0; plans++ {
		landed, now, err := a.commitValid(changes)
		changes = changes[landed:]
		if err != nil || len(changes) == 0 {
			a.caller.Progress(string(a.name), int64(len(a.result.IDs)), 0)
			return err
		}
		if landed > 0 {
			plans = 1
		}
		stale := changes[0].row
		changes[0] = nil
		switch {
		case now == nil:
			a.refuse(stale.ID, "", fault.NoSuchMessage(stale.ID))
		case plans >= mostPlans:
			a.refuse(stale.ID, stale.Channel, refuse(stale, "busy", "kept changing while it was worked on: try again"))
		default:
			if changes[0], err = a.consider(now); err != nil {
				return err
			}
		}
		if changes[0] == nil {
			changes, plans = changes[1:], 0
		}
	}
	return nil
}

// commitValid commits changes up to the first whose message has moved on, and returns that message's row as it is now.
func (a *action) commitValid(changes []*change) (landed int, now *projections.Row, err error) {
	ids := make([]uint64, len(changes))
	for i, c := range changes {
		ids[i] = c.row.ID
	}
	err = a.deliverer.Deleter.Decide(func() error {
		rows, err := a.deliverer.Store.RowsByID(ids)
		if err != nil {
			return err
		}
		valid := changes[:0:0]
		for ; landed < len(changes); landed++ {
			c := changes[landed]
			now = rows[landed]
			if a.name == audit.Clear && now != nil && now.Version != c.row.Version {
				c, err = a.consider(now) // which runs no script
			} else if !a.stillHolds(c, now) {
				break
			}
			if err != nil {
				return err
			} else if c != nil {
				valid = append(valid, c)
			}
		}
		return a.commit(valid)
	})
	return landed, now, err
}

// stillHolds reports whether a plan fits its message as it is now. An attempt at another destination does not spoil it.
func (a *action) stillHolds(c *change, now *projections.Row) bool {
	old := c.row
	if now == nil || now.Slot != old.Slot {
		return false
	} else if now.Version == old.Version {
		return true
	}
	s, why := a.choose(now)
	if why != nil || !s.equal(c.scope) || len(now.Deliveries) != len(old.Deliveries) {
		return false
	}
	sameGeneration := now.Replays == old.Replays && now.Outcome == old.Outcome && now.Fields == old.Fields
	movedInQueue := func(i int) bool { return now.Deliveries[i].IsQueued() != old.Deliveries[i].IsQueued() }
	return sameGeneration && !slices.ContainsFunc(s.picked, movedInQueue)
}

// consider returns the change for one message, or nil if it is passed over, refused or only counted.
func (a *action) consider(row *projections.Row) (*change, error) {
	s, why := a.choose(row)
	switch {
	case why != nil:
		a.refuse(row.ID, row.Channel, why)
		return nil, nil
	case s.isEmpty():
		return nil, nil
	case a.result.Preview:
		a.count(row, s)
		return nil, nil
	}
	c, err := a.plan(row, s)
	if errors.Is(err, projections.ErrGone) {
		err = fault.ContentDropped(row.ID)
	}
	if why, ok := errors.AsType[*fault.Error](err); ok && why.Kind == fault.Refused {
		a.refuse(row.ID, row.Channel, why)
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	c.row, c.scope = row, s
	return c, nil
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
		e := auditlog.About(auditlog.Entry(a.caller, a.name, channel, nil), ids)
		if c := a.deliverer.Outbox(channel); c != nil && c.hasDestination(a.targets.Destination) {
			e.Detail["destination"] = audit.Text(a.targets.Destination)
		}
		if a.targets.Status != "" {
			e.Detail["status"] = audit.Text(a.targets.Status)
		}
		return e
	}
	var entries []audit.Entry
	for _, channel := range slices.Sorted(maps.Keys(done)) {
		entry := auditlog.Tagged(entryFor(channel, done[channel]), changes[0].tags) // only an edit has any, and it is alone
		maps.Copy(entry.Detail, changes[0].detail)
		entries = append(entries, entry)
	}
	for why, ids := range a.refused {
		entries = append(entries, auditlog.Ended(entryFor(why.channel, ids), &fault.Error{Kind: why.kind, Code: why.code}))
	}
	err := a.deliverer.Log.Commit(func(tx eventlog.Tx) error {
		for _, c := range changes {
			c.add(tx)
		}
		for _, e := range entries {
			auditlog.Add(tx, e)
		}
		return nil
	})
	if err != nil {
		return err
	}
	clear(a.refused)
	for _, c := range changes {
		a.count(c.row, c.scope)
		if c.done != nil {
			c.done()
		}
		if c.failure.Code != "" {
			a.result.Failed = append(a.result.Failed, fault.Fault{
				ID: c.row.ID, Code: c.failure.Code, Message: c.failure.Summary,
			})
		}
	}
	// A worker reads rows without waiting, and must not send what was just cleared.
	return a.deliverer.Store.Applied()
}
