package engine

import (
	"context"
	"errors"

	"ebb/engine/admin"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/crash"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// purge is one run of a selector over the store, the archives and the folders.
type purge struct {
	e       *Engine
	caller  admin.Caller
	q       *query
	began   event.PurgeBegan
	preview bool
	// earlier is the purges of the same selector that a stop cut short, and that this one ends.
	earlier []event.PurgeBegan

	result admin.PurgeResult
	groups map[[2]string]*admin.PurgeGroup
	// verdicts has every matching message, whether in the store or only in archives.
	verdicts      map[uint64]*verdict
	records       map[keys.Tag]lineage
	tenants       map[keys.Tag]string
	deleted, held audit.Ranges
	holds         map[uint64]bool

	archives archiveSearch
}

// Purge implements admin.Service.
func (e *Engine) Purge(ctx context.Context, caller admin.Caller, req admin.PurgeRequest) (admin.PurgeResult, error) {
	e.sweeping.Lock()
	defer e.sweeping.Unlock()
	p, err := e.preparePurge(ctx, caller, req)
	if err != nil {
		return admin.PurgeResult{}, e.refuse(e.selectorEntry(caller, audit.Purge, req.Selector), explain(err))
	}
	if p.preview = !req.Yes; p.preview {
		if err := p.run(ctx); err != nil {
			return admin.PurgeResult{}, explain(err)
		}
		return p.result, e.record(p.q.entry(caller, audit.Search, audit.Detail{"results": audit.Int(len(p.verdicts)), "preview": audit.Text(audit.Purge)}))
	}
	err = e.log.Commit(func(tx eventlog.Tx) (err error) {
		p.began.Before = tx.NextID()
		p.began.Selector, err = sealSelector(tx, p.q.Selector)
		tx.Add(new(p.began))
		return err
	})
	if err != nil {
		return admin.PurgeResult{}, explain(err)
	}
	crash.At("purge.began")
	if err := p.finish(ctx); err != nil {
		// Who asked, and why, is on record even if the purge is never finished.
		detail := p.batchDetail()
		detail["reason"] = audit.Text(p.began.Reason)
		return admin.PurgeResult{}, e.refuse(p.q.entry(caller, audit.Purge, detail), explain(err))
	}
	return p.result, nil
}

func (e *Engine) preparePurge(ctx context.Context, caller admin.Caller, req admin.PurgeRequest) (*purge, error) {
	if err := e.refreshSettled(ctx); err != nil {
		return nil, err
	}
	began := event.PurgeBegan{IncludePending: req.IncludePending, Actor: caller.Actor, Reason: withoutTenant(req.Reason, req.Tenant)}
	p, err := e.newPurge(ctx, caller, selectorOf(req.Selector), began)
	if err == nil {
		p.earlier, err = e.unfinishedLike(p)
	}
	if err == nil && len(p.earlier) == 0 {
		err = e.wasReceived(req.Message)
	}
	return p, err
}

func (e *Engine) newPurge(ctx context.Context, caller admin.Caller, s event.Selector, began event.PurgeBegan) (*purge, error) {
	if err := e.derive(ctx, caller.Progress); err != nil {
		return nil, err
	}
	q, err := e.newQuery(caller, s)
	return &purge{
		e: e, caller: caller, q: q, began: began, groups: map[[2]string]*admin.PurgeGroup{}, verdicts: map[uint64]*verdict{},
		records: map[keys.Tag]lineage{}, tenants: map[keys.Tag]string{{}: ""}, holds: map[uint64]bool{},
	}, err
}

// run finds what matches and, unless it is a preview, removes it.
//
//  1. Search the store and every archive. Either may know what the other has lost with its content.
//  2. Remove the rows. What a hook or a late hold keeps then keeps its archived copies too.
//  3. Remove the loose files.
//  4. Rewrite the archives.
//
// Each removal marks its ids as purged in the same commit, and a marked id
// matches any purge, so a stop cannot lose track of a message's other copies.
func (p *purge) run(ctx context.Context) (err error) {
	e := p.e
	e.maintenance.Lock()
	defer e.maintenance.Unlock()
	p.result.Preview, p.q.filter.Hidden, p.q.filter.OldestFirst, p.q.filter.Before = p.preview, true, true, p.began.Before
	if err := e.store.Flushed(); err != nil {
		return err
	}
	if p.result.Gaps, p.result.Unsearched, err = p.q.gaps(); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{p.findStored, p.findArchived, p.purgeStored, p.purgeFolders, p.purgeArchives, p.recall} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	p.tally()
	return nil
}

// finish runs the purge, erases, and ends it with its audit entry and receipt.
func (p *purge) finish(ctx context.Context) error {
	e, r := p.e, &p.result
	if err := errors.Join(p.run(ctx), e.store.Erase()); err != nil {
		return admin.Errorf(admin.Failed, "purge-unfinished", "the purge stopped part-way: %v", err).WithHint("run it again for a receipt, or the next sweep finishes it")
	}
	crash.At("purge.erased")
	done := p.conclude()
	err := e.log.Commit(func(tx eventlog.Tx) error {
		tx.Add(&event.PurgeEnded{Slot: p.began.Selector.Slot})
		for _, began := range p.earlier {
			if began.Selector.Slot != p.began.Selector.Slot {
				tx.Add(&event.PurgeEnded{Slot: began.Selector.Slot})
			}
		}
		r.Receipt.ID = tx.Audit(done)
		return nil
	})
	// Again, for the key of the selector itself.
	if err = errors.Join(err, e.store.Erase()); err != nil {
		return err
	}
	// The erasure is done, and its receipt must not be lost over disk space.
	if err := e.compactSoon(ctx); err != nil {
		e.Log.Error("compaction failed", "error", err)
	}
	r.ErasurePending = e.log.ErasurePending()
	r.Receipt.ErasurePending = r.ErasurePending
	return r.Receipt.Sign(e.log.Root.Signing)
}
