package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"ebb/engine/admin"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/crash"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
	"ebb/retention"
)

// unreachable is what neither a sweep nor a purge can remove.
var unreachable = []string{
	"files that a file destination wrote",
	"files that a file source keeps in processed/ or refused/",
	"backups, snapshots and copies of the data folder or of archives",
	"downstream systems that were sent the messages",
	"the audit log's keyed tags of the values that were searched for, viewed, held or purged",
}

// purge is one run of a selector over the store, the archives and the folders.
type purge struct {
	e      *Engine
	caller admin.Caller
	q      *query
	began  event.PurgeBegan
	// preview changes nothing; resumed is set after a stop.
	preview, resumed bool

	result admin.PurgeResult
	groups map[[2]string]*admin.PurgeGroup
	// verdicts has every matching message, whether in the store or only in archives.
	verdicts map[uint64]*verdict
	// records has the tenant of each record whose current version matches: its older versions go too.
	records       map[keys.Tag]keys.Tag
	tenants       map[keys.Tag]string
	deleted, held audit.Ranges
	holds         map[uint64]bool
}

// verdict is what a purge makes of one message.
type verdict struct {
	group                       *admin.PurgeGroup
	stored, held, pending, gone bool
}

// Purge implements admin.Service.
func (e *Engine) Purge(ctx context.Context, caller admin.Caller, req admin.PurgeRequest) (admin.PurgeResult, error) {
	e.sweeping.Lock()
	defer e.sweeping.Unlock()
	began := event.PurgeBegan{IncludePending: req.IncludePending, Actor: caller.Actor, Reason: req.Reason}
	err := e.refreshSettled(ctx)
	if err == nil {
		err = e.wasReceived(req.Message)
	}
	var p *purge
	if err == nil {
		p, err = e.newPurge(ctx, caller, selectorOf(req.Selector), began)
	}
	if err != nil {
		return admin.PurgeResult{}, e.refuse(e.selectorEntry(caller, audit.Purge, req.Selector), explain(err))
	}
	if p.preview = !req.Yes; p.preview {
		if err := p.run(ctx); err != nil {
			return p.result, explain(err)
		}
		return p.result, e.record(p.q.entry(caller, audit.Search, audit.Detail{"results": audit.Int(len(p.verdicts)), "preview": audit.Text(audit.Purge)}))
	}
	err = e.log.Commit(func(tx eventlog.Tx) (err error) {
		p.began.Before = tx.NextID()
		p.began.Selector, err = sealSelector(tx, p.q.Selector)
		tx.Add(new(p.began))
		return err
	})
	if err == nil {
		crash.At("purge.began")
		err = p.finish(ctx)
	}
	return p.result, explain(err)
}

func (e *Engine) newPurge(ctx context.Context, caller admin.Caller, s event.Selector, began event.PurgeBegan) (*purge, error) {
	if err := e.derive(ctx, caller.Progress); err != nil {
		return nil, err
	}
	q, err := e.newQuery(caller, s)
	return &purge{
		e: e, caller: caller, q: q, began: began, groups: map[[2]string]*admin.PurgeGroup{}, verdicts: map[uint64]*verdict{},
		records: map[keys.Tag]keys.Tag{}, tenants: map[keys.Tag]string{{}: ""}, holds: map[uint64]bool{},
	}, err
}

// resumePurges finishes the purges that a stop cut short. The caller holds sweeping.
func (e *Engine) resumePurges(ctx context.Context) error {
	if err := e.store.Applied(); err != nil {
		return err
	}
	for _, began := range e.store.State().Purges {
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
		p.resumed = true
		if err := p.finish(ctx); err != nil {
			return err
		}
		e.Log.Info("purge finished", "entry", p.result.Receipt.ID, "deleted", p.result.Deleted)
	}
	return nil
}

// run finds what matches and, unless it is a preview, removes it. Archives go
// first: until its row is gone, a stop cannot lose track of a message's copies.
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
	for _, step := range []func(context.Context) error{p.findStored, p.purgeArchives, p.purgeStored, p.purgeFolders} {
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
		return admin.Errorf(admin.Failed, "purge-unfinished", "the purge stopped part-way: %v", err).WithHint("the next sweep finishes it, or run it again")
	}
	crash.At("purge.erased")
	done := p.q.entry(p.caller, audit.Purge, audit.Detail{
		"reason": audit.Text(p.began.Reason), "before": audit.Int(p.began.Before), "includePending": audit.Bool(p.began.IncludePending),
		"deleted": audit.Int(r.Deleted), "held": audit.Int(r.Held), "pending": audit.Int(r.Pending), "failed": audit.Int(r.Failed),
		"unsearched": audit.Int(r.Unsearched), "archivesRewritten": audit.Int(r.ArchivesRewritten), "files": audit.Int(r.Files),
	})
	if r.Held > 0 && r.Deleted+r.Files == 0 {
		done.Outcome, done.Detail["code"] = audit.Refused, audit.Text(codeHeld)
	}
	r.Receipt = &audit.Receipt{
		At: e.Now().UTC(), Actor: done.Actor, Reason: p.began.Reason,
		Selector: audit.Selector{Channel: p.q.Channel, Message: p.q.Message, Tags: done.Detail.Tags()},
		Deleted:  audit.Messages{IDs: p.deleted}, Held: audit.Held{Count: r.Held, IDs: p.held, Holds: r.Holds},
		Pending: r.Pending, Failed: r.Failed, Unsearched: r.Unsearched, ArchivesRewritten: r.ArchivesRewritten, Files: r.Files, Unreachable: unreachable,
	}
	err := e.log.Commit(func(tx eventlog.Tx) error {
		tx.Add(&event.PurgeEnded{Slot: p.began.Selector.Slot})
		r.Receipt.ID = tx.Audit(done)
		return nil
	})
	// Again, for the key of the selector itself.
	if err = errors.Join(err, e.store.Erase()); err != nil {
		return err
	}
	r.Receipt.ErasurePending = r.ErasurePending
	return errors.Join(r.Receipt.Sign(e.log.Root.Signing), e.compactSoon(ctx))
}

func (p *purge) group(channel, tenant string) *admin.PurgeGroup {
	key := [2]string{channel, tenant}
	if p.groups[key] == nil {
		p.groups[key] = &admin.PurgeGroup{Channel: channel, Tenant: tenant}
	}
	return p.groups[key]
}

func (p *purge) findStored(ctx context.Context) error {
	holds, err := p.e.currentHolds()
	if err != nil {
		return err
	}
	for row, err := range p.q.rows(ctx, p.caller.Progress) {
		if err == nil {
			err = p.take(row, holds)
		}
		if err == nil && row.Key != (keys.Tag{}) && row.Superseded == 0 {
			err = p.takeVersions(row, holds)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *purge) takeVersions(current *projections.Row, holds *projections.Holds) error {
	// A selector of no more than a channel and a tenant finds them all by itself.
	if p.q.Message == 0 && len(p.q.Where) == 0 {
		return nil
	}
	p.records[current.Key] = current.Tenant
	for row, err := range p.e.store.Linked(current.Key) {
		if err == nil && row.Superseded != 0 && row.Tenant == current.Tenant {
			err = p.take(row, holds)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// take notes a stored message as matching.
func (p *purge) take(row *projections.Row, holds *projections.Holds) error {
	tenant, known := p.tenants[row.Tenant]
	if !known {
		secret, err := p.e.store.Secret(row)
		if err != nil {
			return unlessGone(err)
		}
		tenant, p.tenants[row.Tenant] = secret.Tenant, secret.Tenant
	}
	if p.verdicts[row.ID] == nil {
		p.verdicts[row.ID] = &verdict{group: p.group(row.Channel, tenant)}
	}
	holding, err := holds.On(row)
	v := p.verdicts[row.ID]
	v.stored, v.pending = true, row.Status() == event.Pending && !p.began.IncludePending
	p.keep(v, holding)
	return err
}

func (p *purge) keep(v *verdict, holding projections.Holding) {
	v.held = v.held || holding.Any()
	for _, id := range holding.IDs {
		p.holds[id] = true
	}
}

func (v *verdict) goes() bool { return !v.held && !v.pending }

func (p *purge) purgeStored(ctx context.Context) error {
	byChannel := map[string][]uint64{}
	for _, id := range slices.Sorted(maps.Keys(p.verdicts)) {
		if v := p.verdicts[id]; v.stored && v.goes() && !p.preview {
			byChannel[v.group.Channel] = append(byChannel[v.group.Channel], id)
		}
	}
	judge := func(row *projections.Row, holds *projections.Holds) (projections.Verdict, error) {
		if err := p.take(row, holds); err != nil || !p.verdicts[row.ID].goes() {
			return projections.NotDue, err
		}
		return projections.Due, nil
	}
	done := 0
	for _, channel := range slices.Sorted(maps.Keys(byChannel)) {
		for ids := range slices.Chunk(byChannel[channel], retention.BatchSize) {
			rows, err := p.e.store.RowsByID(ids)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			rows = slices.DeleteFunc(rows, func(r *projections.Row) bool { return r == nil })
			result, err := p.e.remove(ctx, removal{caller: p.caller, channel: channel, rows: rows, reason: byPurge, judge: judge})
			if err != nil {
				return err
			}
			for id := range result.ids.All() {
				p.verdicts[id].gone = true
			}
			done += len(ids)
			p.caller.Progress("purging", int64(done), int64(len(p.verdicts)))
		}
	}
	return nil
}

func (p *purge) purgeFolders(ctx context.Context) error {
	for _, folder := range p.e.project().folders() {
		if !folder.TenantDirs || !p.q.reachesFolders() {
			continue
		}
		// The purge holds the maintenance lock already.
		options := retention.Options{DryRun: p.preview, Lock: new(sync.Mutex), FileGate: p.e.fileGate(p.caller, byPurge), Log: p.e.Log}
		report, err := folder.PurgeTenant(ctx, p.q.Tenant, options)
		if err != nil {
			return err
		}
		if p.result.Failed += report.Failed; report.Files+report.Held > 0 {
			g := p.group(folder.Name, p.q.Tenant)
			g.Files, g.Held = g.Files+report.Files, g.Held+report.Held
		}
		if report.Skipped != "" {
			p.gap(admin.Unsearched{Channel: folder.Name, Count: 1, Cause: report.Cause})
		}
	}
	return nil
}

func (p *purge) gap(gap admin.Unsearched) {
	p.result.Gaps, p.result.Unsearched = append(p.result.Gaps, gap), p.result.Unsearched+gap.Count
}

func (p *purge) tally() {
	r := &p.result
	for _, id := range slices.Sorted(maps.Keys(p.verdicts)) {
		switch v := p.verdicts[id]; {
		case v.held && !v.gone:
			v.group.Held++
			p.held.Add(id)
		case v.pending:
			v.group.Pending++
		case v.gone || p.preview:
			v.group.Deleted++
			p.deleted.Add(id)
		default:
			r.Failed++
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(p.groups), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		g := p.groups[key]
		r.Groups, r.Deleted, r.Held, r.Pending, r.Files = append(r.Groups, *g), r.Deleted+g.Deleted, r.Held+g.Held, r.Pending+g.Pending, r.Files+g.Files
	}
	r.Holds = slices.Sorted(maps.Keys(p.holds))
}
