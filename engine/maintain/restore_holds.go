package maintain

import (
	"context"
	"maps"
	"slices"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/deletion"
	"ebb/engine/place"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// holdAgain places the holds that were placed after the backup and still stand, and returns those that it cannot.
// An entry has only the tags of a selector's values, so each value has to be found in some restored or archived message.
func (m *Maintainer) holdAgain(ctx context.Context, later *historyAfterBackup) (missing audit.Ranges, err error) {
	values, err := m.valuesOfHolds(ctx, later.holds)
	if err != nil {
		return nil, err
	}
	for _, id := range slices.Sorted(maps.Keys(later.holds)) {
		placed := later.holds[id]
		selector, whole := values.Selector(auditlog.SelectorOf(placed))
		if !whole || slices.ContainsFunc(selector.Where, func(t event.Term) bool { return !m.isDefined(t) }) {
			missing.Add(id)
			continue
		}
		held := &event.Held{ID: id, At: placed.At.UnixMilli(), Actor: placed.Actor, Reason: placed.Detail["reason"].Text()}
		detail := audit.Detail{"hold": audit.Int(id), "reason": audit.Text(held.Reason), "again": audit.Bool(true)}
		again := m.Auditor.Selecting(auditlog.Entry(access.System(), audit.Hold, placed.Channel, detail), selector)
		err := m.Log.Commit(func(tx eventlog.Tx) (err error) {
			held.Selector, err = deletion.SealSelector(tx, selector)
			tx.Add(held)
			tx.Audit(again)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return missing, m.Store.Applied()
}

// valuesOfHolds looks through the stored and the archived messages for the values that the holds' entries name by tags.
func (m *Maintainer) valuesOfHolds(ctx context.Context, entries map[uint64]audit.Entry) (*auditlog.ValueSearch, error) {
	var selectors []event.TaggedSelector
	for _, entry := range entries {
		selectors = append(selectors, auditlog.SelectorOf(entry))
	}
	search := auditlog.NewValueSearch(m.Store, selectors...)
	if err := search.SeeStored(ctx); err != nil || search.Done() {
		return search, err
	}
	archives := &place.Archives{Store: m.Store, Settings: m.Settings}
	archives.SearchValues(ctx, place.ListArchives(ctx, m.Settings.Current(), nil), search)
	return search, ctx.Err()
}

// isDefined reports whether some restored channel has a term's field. An archive may have one that has been renamed.
func (m *Maintainer) isDefined(t event.Term) bool {
	for _, d := range m.Store.State().Defined {
		if slices.Contains(d.Fields, t.Field) {
			return true
		}
	}
	return false
}

// holdRecordsAgain sets the hold of each record whose hold field a write set after the backup. It ends as any
// such hold does, with a write that clears the field.
func (m *Maintainer) holdRecordsAgain(ctx context.Context, later *historyAfterBackup) (held audit.Ranges, err error) {
	if len(later.heldRecords) == 0 {
		return nil, nil
	}
	err = projections.InBatches(ctx, m.Store.Rows(projections.Filter{OldestFirst: true}), func(rows []*projections.Row) error {
		for _, row := range rows {
			if row.Key == (keys.Tag{}) || row.Superseded != 0 || row.Hold {
				continue
			}
			secret, err := m.Store.Secret(row)
			if err != nil {
				return err
			}
			if !later.heldRecords[m.Auditor.RecordTag(row.Channel, secret)] {
				continue
			}
			if err := m.holdRecord(row, secret); err != nil {
				return err
			}
			held.Add(row.ID)
		}
		return nil
	})
	return held, err
}

func (m *Maintainer) holdRecord(row *projections.Row, secret event.Secret) error {
	key, err := m.Log.Keys.Get(row.KeySlot(), keys.Row)
	if err != nil {
		return err
	}
	secret.Hold = true
	return m.Log.Commit(func(tx eventlog.Tx) error {
		tx.Add(&event.Derived{
			ID: row.ID, Row: tx.Seal(&key, row.ID, event.Marshal(&secret)), Unparsed: row.Unparsed, Pins: row.Pins,
		})
		return nil
	})
}
