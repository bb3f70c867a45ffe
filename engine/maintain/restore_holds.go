package maintain

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/deletion"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// holdAgain places the holds that were placed after the backup and still stand, and returns those that it cannot.
// An entry has only the tags of a selector's values, so each value has to be found in some restored message.
func (m *Maintainer) holdAgain(ctx context.Context, later *historyAfterBackup) (missing audit.Ranges, err error) {
	values, err := m.valuesOfTags(ctx, later.holds)
	if err != nil {
		return nil, err
	}
	for _, id := range slices.Sorted(maps.Keys(later.holds)) {
		placed := later.holds[id]
		selector, whole := selectorOf(placed, values)
		if !whole {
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

// selectorOf reads a hold's entry back into its selector, if each tag's value is known. A term with no field is the tenant.
func selectorOf(placed audit.Entry, values map[string]event.Term) (s event.Selector, whole bool) {
	s = event.Selector{Message: placed.Message, Channel: placed.Channel}
	for _, choice := range auditlog.TagChoicesOf(placed) {
		// A value that channels store in several forms cannot be typed again from one of them.
		term, found := values[choice]
		switch {
		case !found:
			return s, false
		case term.Field == "":
			s.Tenant = term.Value
		default:
			s.Where = append(s.Where, term)
		}
	}
	return s, true
}

// valuesOfTags looks through the messages for the values that some entries name by their tags.
func (m *Maintainer) valuesOfTags(ctx context.Context, entries map[uint64]audit.Entry) (map[string]event.Term, error) {
	wanted, values := map[string]bool{}, map[string]event.Term{}
	for _, entry := range entries {
		for _, choice := range auditlog.TagChoicesOf(entry) {
			if !strings.Contains(choice, "|") {
				wanted[choice] = true
			}
		}
	}
	if err := m.Store.Flushed(); err != nil {
		return nil, err
	}
	for row, err := range m.Store.Rows(projections.Filter{Hidden: true}) {
		if err = cmp.Or(err, ctx.Err()); err != nil || len(values) == len(wanted) {
			return values, err
		}
		tenant, terms, err := m.valuesOf(row)
		if err != nil {
			return nil, err
		}
		tags := m.Auditor.Tags(tenant, terms)
		if tenant != "" {
			terms = slices.Insert(terms, 0, event.Term{Value: tenant})
		}
		for i, tag := range tags {
			if wanted[tag] {
				values[tag] = terms[i]
			}
		}
	}
	return values, nil
}

// valuesOf returns all that a selector could ask of a row.
func (m *Maintainer) valuesOf(row *projections.Row) (tenant string, terms []event.Term, err error) {
	secret, err := m.Store.Secret(row)
	if err != nil {
		return "", nil, err
	}
	fields, err := m.Store.Fields(row)
	for _, f := range slices.Concat(m.Store.LastingFields(row.Channel, secret).Values, fields.Values) {
		for _, value := range f.Values {
			terms = append(terms, event.Term{Field: f.Name, Value: value})
		}
	}
	return secret.Tenant, terms, err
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
