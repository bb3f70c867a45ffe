package purge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"ebb/engine/access"
	"ebb/engine/place"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// unfinishedPurges returns the purges that are open, oldest first. The caller is inside Exclusive.
func (purger *Purger) unfinishedPurges() (all []event.PurgeBegan, err error) {
	err = purger.Store.Applied()
	purges := projections.Look(purger.Store, func(s *event.Checkpoint) map[uint64]event.PurgeBegan { return maps.Clone(s.Purges) })
	for _, slot := range slices.Sorted(maps.Keys(purges)) {
		all = append(all, purges[slot])
	}
	return all, err
}

// unfinishedLike returns the unfinished purges whose work is all part of p's.
func (purger *Purger) unfinishedLike(p *purge) (like []event.PurgeBegan, err error) {
	all, err := purger.unfinishedPurges()
	for _, began := range all {
		if purger.isPartOf(began, p.Query.Selector, p.Began.IncludePending) {
			like = append(like, began)
		}
	}
	return like, err
}

// isPartOf reports whether a later purge with that selector does all of an unfinished purge's work.
func (purger *Purger) isPartOf(began event.PurgeBegan, later event.Selector, includePending bool) bool {
	// One that cannot be read is the sweep's to report.
	s, err := purger.Store.Selector(began.Selector)
	sameSelector := err == nil && slices.Equal(event.Marshal(&s), event.Marshal(&later))
	return sameSelector && (includePending || !began.IncludePending)
}

// takesOver reports whether one unfinished purge is a rerun of another.
func (purger *Purger) takesOver(later, earlier event.PurgeBegan) bool {
	if later.Selector.Slot <= earlier.Selector.Slot {
		return false
	}
	s, err := purger.Store.Selector(later.Selector)
	return err == nil && purger.isPartOf(earlier, s, later.IncludePending)
}

// Resume goes on with the purges that a stop cut short, or that wait for a place. It passes over those that wait only
// for archives, if none has come back or been forgotten. The caller is inside Exclusive.
func (purger *Purger) Resume(ctx context.Context) error {
	digest := sync.OnceValue(func() string {
		l, err := purger.Archive.List(ctx)
		if err != nil {
			return ""
		}
		return l.Digest()
	})
	changed := func(began event.PurgeBegan) bool { return began.Missing == "" || began.Missing != digest() }
	return errors.Join(purger.reopenLost(ctx, false), purger.resumeEach(ctx, changed))
}

// Repeat is Resume that passes over none.
func (purger *Purger) Repeat(ctx context.Context) error {
	return errors.Join(purger.reopenLost(ctx, true), purger.resumeEach(ctx, func(event.PurgeBegan) bool { return true }))
}

// resumeEach lets no purge that fails hold up the others. A rerun that was stopped in its turn still takes over
// the runs before it, so that one receipt counts each message once.
func (purger *Purger) resumeEach(ctx context.Context, wanted func(event.PurgeBegan) bool) error {
	all, failure := purger.unfinishedPurges()
	for _, began := range all {
		takesOver := func(later event.PurgeBegan) bool { return purger.takesOver(later, began) && wanted(later) }
		if !wanted(began) || slices.ContainsFunc(all, takesOver) {
			continue
		}
		if err := purger.resumePurge(ctx, began); err != nil && failure == nil {
			failure = fmt.Errorf("purge %d is still to be finished: %w", place.PurgeNumber(began), err)
		}
	}
	return failure
}

func (purger *Purger) resumePurge(ctx context.Context, began event.PurgeBegan) error {
	caller := access.System()
	caller.Actor = began.Actor
	s, err := purger.Store.Selector(began.Selector)
	if err != nil {
		return err
	}
	p, err := purger.newPurge(ctx, caller, s, began)
	if err != nil {
		return err
	}
	all, err := purger.unfinishedPurges()
	if err != nil {
		return err
	}
	p.Earlier = slices.DeleteFunc(all, func(earlier event.PurgeBegan) bool { return !purger.takesOver(began, earlier) })
	p.Earlier = append(p.Earlier, began)
	if err := p.finish(ctx); err != nil {
		return err
	}
	if p.result.ReceiptID != 0 {
		purger.Logger.Info("purge finished",
			"receipt", p.result.ReceiptID, "deleted", p.result.Deleted, "complete", p.result.Complete)
	}
	return nil
}

// findBarred tells the purge which messages its earlier runs barred, since their archived copies may have no fields to match by.
func (p *purge) findBarred(ctx context.Context) error {
	var barred audit.Ranges
	for _, began := range p.Earlier {
		barred = append(barred, audit.RangesOf(began.Versions...)...)
	}
	err := p.eachEarlierBatch(ctx, func(batch audit.Entry) {
		ids, _ := batch.Detail.IDs() // this program wrote them
		barred = append(barred, ids...)
	})
	p.Barred = audit.Merge(barred)
	return err
}

// recall counts what earlier runs removed, so that the receipt is of the whole purge.
func (p *purge) recall(ctx context.Context) error {
	if p.Preview {
		return nil
	}
	return p.eachEarlierBatch(ctx, p.Recall)
}

// numbersOf returns the numbers under which audit entries name a purge's batches.
func numbersOf(began event.PurgeBegan) []int64 {
	return append([]int64{place.PurgeNumber(began)}, began.TookOver...)
}

// eachEarlierBatch visits the audit entries of the deletions that the earlier purges made.
func (p *purge) eachEarlierBatch(ctx context.Context, visit func(audit.Entry)) error {
	afterEntry := map[int64]uint64{} // by the number of each purge
	for _, began := range p.Earlier {
		for _, number := range began.TookOver {
			afterEntry[number] = 0
		}
		afterEntry[place.PurgeNumber(began)] = began.AfterEntry
	}
	if len(afterEntry) == 0 {
		return nil
	}
	for _, action := range []audit.Action{audit.RetentionDelete, audit.ArchiveDelete} {
		err := p.purger.eachEntry(ctx, projections.EntryFilter{Action: string(action)}, func(batch audit.Entry) {
			if after, earlier := afterEntry[batch.Detail[place.KeyPurge].Int()]; earlier && batch.ID > after {
				visit(batch)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// eachEntry visits the audit entries that pass a filter, newest first.
func (purger *Purger) eachEntry(ctx context.Context, f projections.EntryFilter, visit func(audit.Entry)) error {
	if err := purger.Store.FlushedAll(); err != nil {
		return err
	}
	for {
		entries, err := purger.Store.Entries(f, 1000)
		if err = cmp.Or(err, ctx.Err()); err != nil || len(entries) == 0 {
			return err
		}
		for _, e := range entries {
			visit(e)
		}
		f.Before = entries[len(entries)-1].ID
	}
}

// noteEarlierReceipts ties a receipt to those that left the purge open.
func (p *purge) noteEarlierReceipts() {
	if p.Began.Lost != 0 {
		answer := p.Answer(place.KindStore, place.KindStore)
		answer.Notes = append(answer.Notes,
			fmt.Sprintf("this goes on from receipt %d, for which only archives had yet to answer", p.Began.Lost))
	}
	for _, began := range p.Earlier {
		if began.Receipt != 0 && !p.Preview {
			answer := p.Answer(place.KindStore, place.KindStore)
			answer.Notes = append(answer.Notes,
				fmt.Sprintf("this goes on from receipt %d, and counts what that purge erased", began.Receipt))
		}
	}
}
