package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
	"ebb/retention"
)

// lineage is a record whose current version matches, so that its older versions go too.
type lineage struct {
	tenant  keys.Tag
	current uint64
}

func (l lineage) has(id uint64, tenant keys.Tag) bool { return id < l.current && tenant == l.tenant }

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
			err = p.takeVersions(row.Key, lineage{row.Tenant, row.ID}, holds)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *purge) takeVersions(key keys.Tag, record lineage, holds *projections.Holds) error {
	// A selector of no more than a channel and a tenant finds them all by itself.
	if p.q.Message == 0 && len(p.q.Where) == 0 || p.records[key].current >= record.current {
		return nil
	}
	p.records[key] = record
	for row, err := range p.e.store.Linked(key) {
		if err == nil && row.Key == key && record.has(row.ID, row.Tenant) {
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

func (p *purge) purgeStored(ctx context.Context) error {
	byChannel := map[string][]uint64{}
	for _, id := range slices.Sorted(maps.Keys(p.verdicts)) {
		if v := p.verdicts[id]; v.stored && v.goes() && !p.preview {
			byChannel[v.group.Channel] = append(byChannel[v.group.Channel], id)
		}
	}
	done := 0
	for _, channel := range slices.Sorted(maps.Keys(byChannel)) {
		for ids := range slices.Chunk(byChannel[channel], retention.BatchSize) {
			if err := p.removeBatch(ctx, channel, ids); err != nil {
				return err
			}
			done += len(ids)
			p.caller.Progress("purging", int64(done), int64(len(p.verdicts)))
		}
	}
	return nil
}

func (p *purge) removeBatch(ctx context.Context, channel string, ids []uint64) error {
	for len(ids) > 0 {
		rows, err := p.e.store.RowsByID(ids)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		for i, row := range rows {
			p.verdicts[ids[i]].gone = row == nil
		}
		var again []uint64
		judge := func(row *projections.Row, holds *projections.Holds) (projections.Verdict, error) {
			if err := p.take(row, holds); err != nil || !p.verdicts[row.ID].goes() {
				return projections.NotDue, err
			}
			// Only its archived copy can say whether a new hold covers a row that has no fields.
			if row.Dropped != 0 && holds != p.archives.holds && len(p.archives.files) > 0 {
				again = append(again, row.ID)
				return projections.NotDue, nil
			}
			return projections.Due, nil
		}
		rows = slices.DeleteFunc(rows, func(r *projections.Row) bool { return r == nil })
		result, err := p.e.remove(ctx, removal{caller: p.caller, channel: channel, rows: rows, reason: byPurge, judge: judge, detail: p.batchDetail()})
		for id := range result.ids.All() {
			p.verdicts[id].gone = true
		}
		if ids = again; err == nil && len(again) > 0 {
			err = p.searchAgain(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
