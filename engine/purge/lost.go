package purge

import (
	"context"
	"errors"
	"maps"
	"slices"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/deletion"
	"ebb/engine/place"
	"ebb/engine/place/inventory"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// The details of a purge's audit entry by which a restore repeats the purge.
const (
	// KeyFields has the names of the selector's fields, and KeyChannels the channels that could answer it.
	KeyFields   = "fields"
	KeyChannels = "channels"
	// KeyUnfinished says whether the purge stays open.
	KeyUnfinished = "unfinished"
	// KeyRowsBefore is there if only archives have yet to answer. It is the id that the next archived row was to get.
	KeyRowsBefore = "rowsBefore"
	// KeyTookOver has the numbers of the purges whose work this one took over.
	KeyTookOver = "tookOver"
	// keyForgotten counts the forgotten archives that a purge ended without. KeyRowsBefore is then there too.
	keyForgotten = "forgotten"
)

// restoreDetail is what a restore needs to know of a purge, however that ended.
func (p *purge) restoreDetail(unfinished bool) audit.Detail {
	detail := p.BatchDetail()
	detail["reason"] = audit.Text(p.Began.Reason)
	detail["before"] = audit.Int(p.Began.Before)
	detail["includePending"] = audit.Bool(p.Began.IncludePending)
	detail[KeyUnfinished] = audit.Bool(unfinished)
	detail[KeyChannels] = audit.List(p.Query.Channels()...)
	var fields []string
	for _, t := range p.Query.Where {
		fields = append(fields, t.Field)
	}
	if len(fields) > 0 {
		detail[KeyFields] = audit.List(fields...)
	}
	var numbers []uint64
	for _, began := range p.Earlier {
		for _, number := range numbersOf(began) {
			if number != place.PurgeNumber(p.Began) {
				numbers = append(numbers, uint64(number))
			}
		}
	}
	if len(numbers) > 0 {
		detail[KeyTookOver] = audit.IDs(audit.RangesOf(numbers...))
	}
	return detail
}

// awaitsOnlyArchives reports whether the purge stays open, with nothing left in any place but the store and the archives.
func (p *purge) awaitsOnlyArchives() bool {
	return p.result.Unfinished && !slices.ContainsFunc(p.result.Places, func(answer audit.Place) bool {
		return answer.Kind != place.KindStore && answer.Kind != place.KindArchives && !answer.Clear()
	})
}

// places returns those that the purge asks. A restore loses what the others answered, and to ask them again would
// erase what has come since. The inventory erases nothing.
func (p *purge) places() []place.Place {
	if p.Began.Lost == 0 {
		return p.purger.Places
	}
	return slices.DeleteFunc(slices.Clone(p.purger.Places), func(each place.Place) bool {
		switch each.(type) {
		case *place.Messages, *place.Archives, *inventory.Inventory:
			return false
		}
		return true
	})
}

// LostOf returns what a purge's audit entry says of it.
func LostOf(e audit.Entry) event.LostPurge {
	lost := event.LostPurge{
		Selector: auditlog.SelectorOf(e), Channels: e.Detail[KeyChannels].List(), Fields: e.Detail[KeyFields].List(),
		Began: event.PurgeBegan{
			Before: uint64(e.Detail["before"].Int()), IncludePending: e.Detail["includePending"].Bool(), At: e.At.UnixMilli(),
			Actor: e.Actor, Reason: e.Detail["reason"].Text(), RowsBefore: uint64(e.Detail[KeyRowsBefore].Int()),
		},
	}
	lost.Resumable = lost.Began.RowsBefore != 0 && !slices.ContainsFunc(lost.Selector.Tags, auditlog.HasSeveralForms)
	return lost
}

// Reopen implements place.Archives.ReopenPurges.
func (purger *Purger) Reopen(since int64) (events []event.Event, err error) {
	var later []event.LostPurge
	err = purger.eachEntry(context.Background(), projections.EntryFilter{Action: string(audit.Purge), Since: since}, func(e audit.Entry) {
		lost := LostOf(e)
		covers := func(other event.LostPurge) bool { return Covers(other.Selector, other.Began, lost) }
		if e.Detail[keyForgotten].Int() > 0 && !slices.ContainsFunc(later, covers) {
			later = append(later, lost)
			events = append(events, &event.PurgeReopened{Entry: e.ID, Purge: lost})
		}
	})
	return events, err
}

func (purger *Purger) lostPurges() map[uint64]event.LostPurge {
	return projections.Look(purger.Store, func(s *event.Checkpoint) map[uint64]event.LostPurge { return maps.Clone(s.LostPurges) })
}

// takeOverLost ends the lost purges whose work is all part of p's, which begins after them.
func (p *purge) takeOverLost() (ended []event.Event) {
	selector := auditlog.SelectorOf(p.Query.Entry(p.Caller, audit.Purge, nil))
	for id, lost := range p.purger.lostPurges() {
		if Covers(selector, event.PurgeBegan{Before: lost.Began.Before, IncludePending: p.Began.IncludePending}, lost) {
			ended = append(ended, &event.PurgeEnded{Lost: id})
		}
	}
	return ended
}

// Covers reports whether a purge does all that a lost one had yet to do.
func Covers(s event.TaggedSelector, began event.PurgeBegan, lost event.LostPurge) bool {
	return s.Same(lost.Selector) && began.Before >= lost.Began.Before && (began.IncludePending || !lost.Began.IncludePending)
}

// reopenLost opens again each lost purge, once the store or an archive has shown its selector's values.
// Unless always is set, it does not read the same archives twice.
func (purger *Purger) reopenLost(ctx context.Context, always bool) error {
	all := purger.lostPurges()
	maps.DeleteFunc(all, func(_ uint64, lost event.LostPurge) bool { return !lost.Resumable })
	if len(all) == 0 {
		return nil
	}
	l, err := purger.Archive.List(ctx)
	if err != nil || !always && len(l.Missing) > 0 && purger.searchedForLost == l.Digest() {
		return err
	}
	var selectors []event.TaggedSelector
	for _, lost := range all {
		selectors = append(selectors, lost.Selector)
	}
	search := auditlog.NewValueSearch(purger.Store, selectors...)
	if err := errors.Join(purger.Settings.Derive(ctx, access.NoProgress), search.SeeStored(ctx)); err != nil {
		return err
	}
	readAll := purger.Archive.SearchValues(ctx, l, search)
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(all)) {
		s, whole := search.Selector(all[id].Selector)
		switch {
		case whole && purger.canSearch(s, all[id].Channels):
			err = purger.reopen(id, all[id].Began, s)
		case !whole && readAll && len(l.Missing) == 0 && purger.canRead(all[id]):
			err = purger.Log.Append(&event.PurgeEnded{Lost: id}) // no message has the value
		}
		if err != nil {
			return err
		}
	}
	if readAll {
		purger.searchedForLost = l.Digest()
	}
	return nil
}

// canSearch reports whether some channels can all still answer a selector.
func (purger *Purger) canSearch(s event.Selector, channels []string) bool {
	q, err := purger.Finder.Everywhere(access.System(), s)
	if err != nil {
		return false
	}
	today := q.Channels()
	return !slices.ContainsFunc(channels, func(name string) bool { return !slices.Contains(today, name) })
}

// canRead reports whether the channels that a lost purge searched still have the fields that it selected by.
func (purger *Purger) canRead(lost event.LostPurge) bool {
	for _, channel := range lost.Channels {
		defined := purger.Store.Defined(channel).Fields
		if slices.ContainsFunc(lost.Fields, func(field string) bool { return !slices.Contains(defined, field) }) {
			return false
		}
	}
	return true
}

func (purger *Purger) reopen(id uint64, began event.PurgeBegan, s event.Selector) error {
	began.Lost = id
	began.Reported = true
	began.AfterEntry = purger.Store.AuditHead().ID
	return purger.Log.Commit(func(tx eventlog.Tx) (err error) {
		began.Selector, err = deletion.SealSelector(tx, s)
		tx.Add(&began, &event.PurgeEnded{Lost: id})
		return err
	})
}
