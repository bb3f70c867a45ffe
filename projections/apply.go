package projections

import (
	"slices"

	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// batch is the commits that have been applied in memory but are not yet in the file.
type batch struct {
	rows map[uint64]*change
	// linked finds rows by their Key and Links tags, which decisions need before a flush.
	linked         map[keys.Tag][]uint64
	entries        []entry
	pendingErasure []keys.Erasure
	lists          listEdits
	// stateChanged is set when the checkpoint's maps must be written.
	stateChanged bool
	commits      int
	// scattered counts the stored rows that were changed far from the one before. Each costs pages of its own to flush.
	scattered   int
	lastChanged uint64
}

// change is a row as the file has it and as it is now; either may be nil.
type change struct{ old, now *Row }

func newBatch(rows int) *batch {
	return &batch{rows: make(map[uint64]*change, rows), linked: map[keys.Tag][]uint64{}}
}

// applier applies one commit. Events are facts: it checks nothing, reads no
// configuration and no clock, and ignores an event for a row that is absent.
type applier struct {
	*Store
	commit *event.Commit
	opened []event.Opened // of the messages still to come
	file   lazyView
	err    error
}

// apply takes in a commit. The caller holds mu.
func (s *Store) apply(c *event.Commit) (err error) {
	a := applier{Store: s, commit: c, opened: c.Opened, file: lazyView{store: s}}
	defer a.file.close()
	defer catchDamage(&err)()
	visible := false
	for _, e := range c.Events {
		switch e := e.(type) {
		case *event.Audited:
			a.fail(s.applyEntry(e.Line))
		case *event.Forwarded:
			a.applyState(e)
		default:
			visible = true
			if !a.applyRow(e) {
				a.applyState(e)
			}
		}
		if a.err != nil {
			return a.err
		}
	}
	if visible {
		s.visible = c.End.Seq
	}
	s.open.commits++
	s.cursor.Position, s.cursor.At = c.End, c.At
	return nil
}

func (a *applier) fail(err error) {
	if a.err == nil {
		a.err = err
	}
}

func (a *applier) applyRow(e event.Event) bool {
	at := a.commit.At
	switch e := e.(type) {
	case *event.Received:
		a.state.NextID = max(a.state.NextID, e.ID+1)
		a.insert((*event.Message)(e))
		a.supersede(e.Supersedes)
		a.countReceived((*event.Message)(e))
	case *event.Carried:
		a.insert((*event.Message)(e))
	case *event.Restored:
		if old := a.get(e.Message.ID); old != nil {
			a.queueErasure(old.KeySlot(), true)
		}
		a.state.NextID = max(a.state.NextID, e.Message.ID+1)
		a.state.NextSlot = max(a.state.NextSlot, e.Message.Slot+1)
		a.insert(&e.Message)
		a.supersede(e.Message.Supersedes)
	case *event.Derived:
		a.update(e.ID, func(r *Row) {
			r.Row = e.Row
			r.Unparsed = e.Unparsed
			r.Pins = e.Pins
			a.fail(a.deriveRow(a.commit, r, nil))
			a.setFields(r, e.Fields)
		})
	case *event.Attempted:
		a.update(e.ID, func(r *Row) {
			if d := r.Delivery(e.Destination, e.N); d != nil {
				r.Active = at
				d.LastAttempt = at
				if !e.Revised {
					d.Attempts++
				}
				if e.Refused {
					d.Rejects++
				}
				d.Status = e.Status
				d.Blocking = e.Blocking
				d.Code = e.Code
				r.DropOwed = e.DropOwed
				if !e.Error.IsZero() {
					d.Error = e.Error
				}
				a.answer(r, d, e)
			}
		})
	case *event.Replayed:
		a.update(e.ID, func(r *Row) { a.replay(r, e) })
	case *event.Transformed:
		a.update(e.ID, func(r *Row) { a.transform(r, e) })
	case *event.GivenUp:
		a.update(e.ID, func(r *Row) { giveUp(r, e, at) })
	case *event.ContentDropped:
		if e.Unaudited != "" {
			a.state.Drops[e.Unaudited] = append(a.state.Drops[e.Unaudited], e.IDs...)
			a.open.stateChanged = true
		}
		for _, id := range e.IDs {
			a.update(id, func(r *Row) {
				dropContent(r, at)
				a.queueErasure(r.KeySlot(), false)
			})
		}
	case *event.Deleted:
		for _, id := range slices.Concat(e.IDs, e.Hidden) {
			if r := a.get(id); r != nil {
				a.set(id, r, nil)
				a.queueErasure(r.KeySlot(), true)
			}
		}
	case *event.Archived:
		a.listArchived(e)
	default:
		return false
	}
	return true
}

func (a *applier) insert(m *event.Message) {
	r := &Row{Message: *m, BaseSeq: a.commit.Seq}
	r.Deliveries = slices.Clone(r.Deliveries) // whoever committed them may still be reading them
	a.locateBlobs(r)
	a.enqueue(r.Deliveries)
	var opened event.Opened
	if len(a.opened) > 0 && a.opened[0].ID == m.ID {
		opened, a.opened = a.opened[0], a.opened[1:]
	}
	a.fail(a.deriveRow(a.commit, r, opened.Secret))
	a.fail(a.deriveTags(a.commit, r, opened.Fields))
	var old *Row
	if m.ID <= a.cursor.Highest {
		old = a.get(m.ID)
	}
	a.cursor.Highest = max(a.cursor.Highest, m.ID)
	a.set(m.ID, old, r)
}

func (a *applier) supersede(id uint64) {
	if id != 0 {
		a.update(id, func(r *Row) { r.Superseded = a.commit.At })
	}
}

func (a *applier) enqueue(deliveries []event.Delivery) {
	for i := range deliveries {
		if d := &deliveries[i]; d.Order == 0 {
			d.Order = a.commit.Seq
		}
	}
}

func (a *applier) setFields(r *Row, b event.Blob) {
	if !b.IsZero() {
		r.Fields = b
		a.fail(a.deriveTags(a.commit, r, nil))
	}
}

func (a *applier) replay(r *Row, e *event.Replayed) {
	r.Replayed = a.commit.At
	r.Active = a.commit.At
	r.Replays++
	r.Outcome = e.Outcome
	r.Error = e.Error
	r.DropOwed = false
	r.Code = e.Code
	r.Outputs = e.Outputs
	r.OutputParts = e.OutputParts
	for i := range r.Deliveries {
		if d := &r.Deliveries[i]; !e.Partial && (e.Destination == "" || e.Destination == d.Destination) {
			d.Replaced, d.Blocking = true, false
		}
	}
	for _, i := range e.Replaces {
		if i < len(r.Deliveries) {
			r.Deliveries[i].Replaced, r.Deliveries[i].Blocking = true, false
		}
	}
	r.Deliveries = append(r.Deliveries, e.Deliveries...)
	a.enqueue(r.Deliveries)
	a.setFields(r, e.Fields)
}

func giveUp(r *Row, e *event.GivenUp, at int64) {
	r.Active = at
	if e.ClearsOutcome(&r.Message) {
		r.Outcome = event.Cleared
	}
	for i := range r.Deliveries {
		if d := &r.Deliveries[i]; e.Clears(d) {
			d.Status, d.Blocking = event.Cleared, false
		}
	}
}

func dropContent(r *Row, at int64) {
	secret := r.Row
	for b := range r.Blobs() {
		*b = event.Blob{}
	}
	r.Row = secret
	r.Tags = nil
	r.Outputs = nil
	r.Dropped = at
	r.DropOwed = false
}

// locateBlobs points each blob that an event has just given a row at the commit being applied.
// Every change to a row passes through here, so no event has to list its own blobs.
func (a *applier) locateBlobs(r *Row) {
	for b := range r.Blobs() {
		if b.Seq == 0 {
			b.Seq = a.commit.Seq
		}
	}
}

func (a *applier) queueErasure(slot uint64, whole bool) {
	a.open.pendingErasure = append(a.open.pendingErasure, keys.Erasure{Slot: slot, Whole: whole})
}

func (a *applier) get(id uint64) *Row {
	if r, ok := a.inMemory(id); ok {
		return r
	}
	r, err := a.file.row(id)
	a.fail(err)
	return r
}

// inMemory returns a row's state if it is newer than the file's, or was just read. The caller holds mu.
func (s *Store) inMemory(id uint64) (*Row, bool) {
	for _, b := range [...]*batch{s.open, s.flushing} {
		if b != nil {
			if c := b.rows[id]; c != nil {
				return c.now, true
			}
		}
	}
	return s.recent.get(id)
}

func (a *applier) update(id uint64, edit func(*Row)) {
	if old := a.get(id); old != nil {
		r := *old
		r.Deliveries = slices.Clone(r.Deliveries)
		r.Version++
		edit(&r)
		a.countChange(&old.Message, &r.Message)
		a.locateBlobs(&r)
		a.set(id, old, &r)
	}
}

func (a *applier) set(id uint64, old, now *Row) {
	if c := a.open.rows[id]; c != nil {
		c.now = now
	} else {
		a.open.rows[id] = &change{old, now}
		if old != nil && id/32 != a.open.lastChanged/32 {
			a.open.scattered++
			a.open.lastChanged = id
		}
	}
	if now == nil {
		return
	}
	link := func(tag keys.Tag) {
		if old == nil || !old.has(tag) {
			a.open.linked[tag] = append(a.open.linked[tag], id)
			a.keyFilter.add(tag, id/tagSpan)
		}
	}
	if now.Key != (keys.Tag{}) {
		link(now.Key)
	}
	for _, tag := range now.Links {
		link(tag)
	}
}

// transform puts what the scripts made in the place of a message's wait for them.
func (a *applier) transform(r *Row, e *event.Transformed) {
	r.Active = a.commit.At
	r.Outcome, r.Code, r.Error = e.Outcome, e.Code, e.Error
	r.Outputs, r.OutputParts = e.Outputs, e.OutputParts
	r.Deliveries = slices.DeleteFunc(r.Deliveries, func(d event.Delivery) bool { return d.Destination == event.ScriptQueue })
	r.Deliveries = append(r.Deliveries, e.Deliveries...)
	a.enqueue(r.Deliveries)
	a.setFields(r, e.Fields)
}

// answer keeps what a receiver said, unless the content has gone.
func (a *applier) answer(r *Row, d *event.Delivery, e *event.Attempted) {
	d.Child = e.Child
	if r.Dropped != 0 {
		return
	}
	// An attempt that got no answer must not show that of an earlier one. A second answer may come without one.
	if !e.Revised || !e.Answer.IsZero() {
		d.Answer = e.Answer
	}
	a.setFields(r, e.Fields)
}
