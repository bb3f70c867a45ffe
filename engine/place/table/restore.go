package table

import (
	"context"
	"errors"
	"iter"
	"slices"

	"ebb/archive"
	"ebb/engine/fault"
	"ebb/engine/place"
	"ebb/engine/place/table/rows"
	"ebb/engine/project"
)

// RestoreRows puts an archive's rows back in their table. It overwrites none, and leaves out those that were purged.
// record writes the audit entry, before the first row goes back. The caller is inside Exclusive.
func (t *Tables) RestoreRows(ctx context.Context, name string, archived iter.Seq2[archive.Row, error], record func() error) (result place.ArchiveRestoreResult, err error) {
	p := t.Settings.Current()
	s := Named(p.Project, name)
	switch {
	case s == nil:
		return result, fault.Errorf(fault.Refused, "no-table", "the archive holds rows of a table that is not under `tables`").
			WithHint("put its settings back; `ebb archive cat` reads the rows anywhere")
	case p.Waits(name, project.RuleWaiting):
		return result, fault.Errorf(fault.Refused, project.RuleWaiting, "the settings of table %s wait for consent", name).
			WithHint("run `ebb retention --accept --channel " + name + "`, first with --dry-run")
	}
	table, err := rows.Open(ctx, s.Database, s.spec())
	if err != nil {
		return result, restoreFault(err)
	}
	defer table.Close()
	if err := record(); err != nil {
		return result, err
	}
	var bodies [][]byte
	size, refusal := 0, error(nil)
	flush := func() error {
		defer func() { bodies, size = nil, 0 }()
		return restore(ctx, table, bodies, &result, &refusal)
	}
	for row, err := range archived {
		if err != nil {
			return result, err
		}
		if t.Store.WasPurged(row.ID) {
			result.Purged++
			continue
		}
		bodies = append(bodies, row.Body)
		size += len(row.Body)
		if len(bodies) == restoreRows || size > hookBytes {
			if err := flush(); err != nil {
				return result, restoreFault(err)
			}
		}
	}
	if err := flush(); err != nil {
		return result, restoreFault(err)
	}
	if refusal != nil {
		return result, fault.Errorf(fault.Failed, "rows-refused", "%d rows were put back, and others were refused: %v", result.Restored, refusal).
			WithHint("restore the rows that they refer to, widen the column or mend the conflict, and run it again")
	}
	return result, nil
}

// restoreRows is the most rows in one transaction.
const restoreRows = 200

// restore is one transaction or, if some row is refused or would be altered, one for each.
func restore(ctx context.Context, table *rows.Table, bodies [][]byte, result *place.ArchiveRestoreResult, refusal *error) error {
	restored, err := table.Restore(ctx, bodies)
	for _, done := range restored {
		if done {
			result.Restored++
		} else {
			result.Present++
		}
	}
	if !rows.IsRefused(err) && !errors.Is(err, rows.ErrAltered) {
		return err
	}
	if len(bodies) == 1 {
		*refusal = err
		return nil
	}
	for one := range slices.Chunk(bodies, 1) {
		if err := restore(ctx, table, one, result, refusal); err != nil {
			return err
		}
	}
	return nil
}

func restoreFault(err error) error {
	return fault.Errorf(fault.Failed, "table-unusable", "%v", err).WithHint("mend that, and run it again: rows that are back stay as they are")
}
