package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// unfinishedPurges returns the purges that a stop cut short, oldest first. The caller holds sweeping.
func (e *Engine) unfinishedPurges() (all []event.PurgeBegan, err error) {
	err = e.store.Applied()
	purges := projections.Look(e.store, func(s *event.Checkpoint) map[uint64]event.PurgeBegan { return maps.Clone(s.Purges) })
	for _, slot := range slices.Sorted(maps.Keys(purges)) {
		all = append(all, purges[slot])
	}
	return all, err
}

// unfinishedLike returns the unfinished purges whose work is all part of p's.
func (e *Engine) unfinishedLike(p *purge) (like []event.PurgeBegan, err error) {
	all, err := e.unfinishedPurges()
	for _, began := range all {
		// One that cannot be read is the sweep's to report.
		s, err := e.store.Selector(began.Selector)
		if err == nil && slices.Equal(event.Marshal(&s), event.Marshal(&p.q.Selector)) && (p.began.IncludePending || !began.IncludePending) {
			like = append(like, began)
		}
	}
	return like, err
}

// resumePurges finishes the purges that a stop cut short. One that fails does
// not hold up the others. The caller holds sweeping.
func (e *Engine) resumePurges(ctx context.Context) error {
	all, failure := e.unfinishedPurges()
	for _, began := range all {
		if err := e.resumePurge(ctx, began); err != nil && failure == nil {
			failure = fmt.Errorf("purge %d is still to be finished: %w", purgeNumber(began), err)
		}
	}
	return failure
}

func (e *Engine) resumePurge(ctx context.Context, began event.PurgeBegan) error {
	caller := system()
	caller.Actor = began.Actor
	s, err := e.store.Selector(began.Selector)
	if err != nil {
		return err
	}
	p, err := e.newPurge(ctx, caller, s, began)
	if err != nil {
		return err
	}
	p.earlier = []event.PurgeBegan{began}
	if err := p.finish(ctx); err != nil {
		return err
	}
	e.Log.Info("purge finished", "entry", p.result.Receipt.ID, "deleted", p.result.Deleted)
	return nil
}

// keyPurge is the detail that ties each batch's audit entry to its purge.
const keyPurge = "purge"

func purgeNumber(began event.PurgeBegan) int64 { return int64(began.Selector.Slot-keys.FirstExtra) + 1 }

func (p *purge) batchDetail() audit.Detail {
	return audit.Detail{keyPurge: audit.Int(purgeNumber(p.began))}
}

// recall counts what went before a stop, so that the receipt is of the whole purge.
func (p *purge) recall(ctx context.Context) error {
	if len(p.earlier) == 0 || p.preview {
		return nil
	}
	if err := p.e.store.FlushedAll(); err != nil {
		return err
	}
	for _, action := range []audit.Action{audit.RetentionDelete, audit.ArchiveDelete} {
		for f := (projections.EntryFilter{Action: string(action)}); ; {
			entries, err := p.e.store.Entries(f, 1000)
			if err != nil {
				return err
			} else if len(entries) == 0 {
				break
			}
			for _, batch := range entries {
				p.recallBatch(batch)
			}
			if f.Before = entries[len(entries)-1].ID; ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	return nil
}

func (p *purge) recallBatch(batch audit.Entry) {
	if !slices.ContainsFunc(p.earlier, func(b event.PurgeBegan) bool { return purgeNumber(b) == batch.Detail[keyPurge].Int() }) {
		return
	}
	ids, _ := batch.Detail.IDs() // this program wrote them
	for id := range ids.All() {
		if p.verdicts[id] == nil {
			p.verdicts[id] = &verdict{group: p.group(batch.Channel, p.q.Tenant), gone: true}
		}
	}
}
