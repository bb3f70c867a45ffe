package place

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"ebb/engine/deletion"
	"ebb/engine/project"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
	"ebb/retention"
)

// Messages is the store itself.
type Messages struct {
	Store    *projections.Store
	Deleter  *deletion.Deleter
	Archives *Archives
}

// Describe implements Place. The store cannot leave the configuration.
func (*Messages) Describe(*project.Settings) []Info { return nil }

// Find implements Place.
func (m *Messages) Find(ctx context.Context, p *Purge) error {
	filter := &p.Query.Filter
	filter.Hidden = true
	filter.OldestFirst = true
	filter.Before = p.Began.Before
	if err := m.Store.Flushed(); err != nil {
		return err
	}
	gaps, _, err := p.Query.Gaps()
	if err != nil {
		return err
	}
	answer := p.Answer(KindStore, KindStore)
	for _, gap := range gaps {
		p.addGap(answer, gap, gap.Channel+": "+gap.Cause)
	}
	if answer.Untied, err = p.Query.Untied(); err != nil {
		return err
	}
	holds, err := p.store.CurrentHolds()
	if err != nil {
		return err
	}
	for row, err := range p.Query.Rows(ctx, p.Caller.Progress) {
		if err == nil {
			err = p.take(row, holds)
		}
		if err == nil && row.Key != (keys.Tag{}) && row.Superseded == 0 {
			err = p.takeVersions(projections.RecordID{Key: row.Key, Tenant: row.Tenant}, row.ID, holds)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *Purge) takeVersions(r projections.RecordID, current uint64, holds *projections.Holds) error {
	// A selector of no more than a channel and a tenant finds them all by itself.
	if p.Query.Message == 0 && len(p.Query.Where) == 0 || p.records[r] >= current {
		return nil
	}
	p.records[r] = current
	for row, err := range p.store.Linked(r.Key) {
		if err == nil && row.ID < current && r == (projections.RecordID{Key: row.Key, Tenant: row.Tenant}) {
			err = p.take(row, holds)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// take notes a stored message as matching.
func (p *Purge) take(row *projections.Row, holds *projections.Holds) error {
	tenant, known := p.tenants[row.Tenant]
	if !known {
		secret, err := p.store.Secret(row)
		if err != nil {
			return projections.UnlessGone(err)
		}
		tenant = secret.Tenant
		p.tenants[row.Tenant] = tenant
	}
	if p.verdicts[row.ID] == nil {
		p.verdicts[row.ID] = &verdict{group: p.group(row.Channel, tenant)}
	}
	holding, err := holds.On(row)
	v := p.verdicts[row.ID]
	if answer := p.Answer(KindStore, KindStore); !v.stored && answer.Untied > 0 && p.Query.CountsAsUntied(row) {
		answer.Untied-- // its archived copy, or a later version, says whose it is
	}
	v.stored, v.dropped = true, row.Dropped != 0
	v.pending = row.Status() == event.Pending && !p.Began.IncludePending
	p.keep(v, holding)
	return err
}

// Remove implements Place. What a hook or a late hold keeps here then keeps its archived copies too.
func (m *Messages) Remove(ctx context.Context, p *Purge) (err error) {
	for ids := slices.Sorted(maps.Keys(p.verdicts)); ; {
		if err := m.remove(ctx, p, ids); err != nil {
			return err
		}
		if ids, err = m.takeLateDescendants(ctx, p); err != nil || len(ids) == 0 {
			return err
		}
	}
}

// firstOf returns the id of the message that a line of descent began with.
func firstOf(id uint64, ancestors []event.Ancestor) uint64 {
	if len(ancestors) > 0 {
		return ancestors[0].ID
	}
	return id
}

// takeLateDescendants takes the messages that were made, while the purge ran, from those that it reaches.
func (m *Messages) takeLateDescendants(ctx context.Context, p *Purge) (ids []uint64, err error) {
	if p.Preview || !p.Query.ReachesDescendants() {
		return nil, nil
	}
	holds, err := p.store.CurrentHolds()
	if err != nil {
		return nil, err
	}
	newest := *p.Query
	newest.Filter.Before, newest.Filter.OldestFirst = 0, false
	for row, err := range newest.Rows(ctx, p.Caller.Progress) {
		if err != nil {
			return nil, err
		}
		if p.verdicts[row.ID] != nil || firstOf(row.ID, row.Ancestors) >= p.Began.Before {
			continue
		}
		if err := p.take(row, holds); err != nil {
			return nil, err
		}
		if p.verdicts[row.ID] != nil {
			ids = append(ids, row.ID)
		}
	}
	slices.Sort(ids)
	return ids, nil
}

func (m *Messages) remove(ctx context.Context, p *Purge, picked []uint64) error {
	byChannel := map[string][]uint64{}
	for _, id := range picked {
		if v := p.verdicts[id]; v.stored && v.goes() && !p.Preview {
			byChannel[v.group.Channel] = append(byChannel[v.group.Channel], id)
		}
	}
	done := 0
	for _, channel := range slices.Sorted(maps.Keys(byChannel)) {
		for ids := range slices.Chunk(byChannel[channel], retention.BatchSize) {
			if err := m.removeBatch(ctx, p, channel, ids); err != nil {
				return err
			}
			done += len(ids)
			p.Caller.Progress("purging", int64(done), int64(len(p.verdicts)))
		}
	}
	return nil
}

func (m *Messages) removeBatch(ctx context.Context, p *Purge, channel string, ids []uint64) error {
	rows, err := p.store.RowsByID(ids)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	for i, row := range rows {
		p.verdicts[ids[i]].gone = row == nil
	}
	judge := func(row *projections.Row, holds *projections.Holds) (projections.Verdict, error) {
		v := p.verdicts[row.ID]
		err := p.take(row, holds)
		// Only its archived copy can say whether a new hold covers a row that has no fields.
		if err == nil && row.Dropped != 0 {
			err = p.checkCopies(v, holds)
		}
		if err != nil || !v.goes() {
			return projections.NotDue, err
		}
		return projections.Due, nil
	}
	rows = slices.DeleteFunc(rows, func(r *projections.Row) bool { return r == nil })
	result, err := m.Deleter.Delete(ctx, deletion.Batch{
		Caller: p.Caller, Reason: deletion.ByPurge, Channel: channel, Detail: p.BatchDetail(), Rows: rows, Judge: judge,
		NameRecords: p.Query.Message != 0 || len(p.Query.Where) > 0,
	})
	for id := range result.IDs.All() {
		p.verdicts[id].gone = true
	}
	return err
}
