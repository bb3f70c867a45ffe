package deletion

import (
	"ebb/engine/fault"
	"ebb/projections"
)

// judge returns the rows that may go, as they are now. The caller has waited for the projections.
func (d *Deleter) judge(b Batch, rows []*projections.Row, result *Result) (due []*projections.Row, err error) {
	if !d.Settings.Derived(b.Channel) {
		// A hold may name a field that these rows have not been read for.
		return nil, fault.Errorf(fault.Unavailable, fault.CodeBusy, "the fields of channel %s are being read again", b.Channel).
			WithHint("try again")
	}
	holds, err := d.Store.Holds()
	if err != nil {
		return nil, err
	}
	ids := make([]uint64, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	if rows, err = d.Store.RowsByID(ids); err != nil {
		return nil, err
	}
	due = rows[:0]
	for _, row := range rows {
		if row == nil {
			continue
		}
		switch verdict, err := b.Judge(row, holds); {
		case err != nil:
			return nil, err
		case verdict == projections.Held:
			result.Held++
			result.HeldIDs.Add(row.ID)
		case verdict == projections.Due:
			due = append(due, row)
		}
	}
	return due, nil
}

// UnlessHeld is the Judge of a deletion that only a hold can stop.
func UnlessHeld(row *projections.Row, holds *projections.Holds) (projections.Verdict, error) {
	if holding, err := holds.On(row); err != nil || holding.Any() {
		return projections.Held, err
	}
	return projections.Due, nil
}

// AtVersions is a Judge that leaves the rows that have changed since they were archived.
func AtVersions(archived []*projections.Row, judge Judge) Judge {
	versions := make(map[uint64]uint64, len(archived))
	for _, row := range archived {
		versions[row.ID] = row.Version
	}
	return func(row *projections.Row, holds *projections.Holds) (projections.Verdict, error) {
		if row.Version != versions[row.ID] {
			return projections.NotDue, nil
		}
		return judge(row, holds)
	}
}
