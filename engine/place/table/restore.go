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
	"ebb/eventlog/audit"
)

// RestoreRows puts an archive's rows back in their table, and returns the ids that those had in the archive, even with
// an error. It overwrites none, and leaves out those that were purged. record writes an audit entry, before the first
// row goes back. The caller is inside Exclusive.
func (t *Tables) RestoreRows(
	ctx context.Context, name string, archived iter.Seq2[archive.Row, error], record func() error,
) (result place.ArchiveRestoreResult, ids audit.Ranges, err error) {
	p := t.Settings.Current()
	s := Named(p.Project, name)
	switch {
	case s == nil:
		return result, nil, fault.Errorf(fault.Refused, "no-table", "the archive holds rows of a table that is not under `tables`").
			WithHint("put its settings back; `ebb archive cat` reads the rows anywhere")
	case p.Waits(name, project.RuleWaiting):
		return result, nil, fault.Errorf(fault.Refused, project.RuleWaiting, "the settings of table %s wait for consent", name).
			WithHint("run `ebb retention --accept --channel " + name + "`, first with --dry-run")
	}
	table, err := rows.Open(ctx, s.Database, s.spec())
	if err != nil {
		return result, nil, restoreFault(err)
	}
	defer table.Close()
	if err := record(); err != nil {
		return result, nil, err
	}
	r := &restoring{table: table}
	err = r.run(ctx, archived, t.Store.WasPurged)
	return r.result, r.ids, err
}

// restoring is one archive on its way back.
type restoring struct {
	table  *rows.Table
	result place.ArchiveRestoreResult
	ids    audit.Ranges
	// refusal is why the last row that stayed out did.
	refusal error
}

// restoreRows is the most rows in one transaction.
const restoreRows = 200

func (r *restoring) run(ctx context.Context, archived iter.Seq2[archive.Row, error], wasPurged func(uint64) bool) error {
	var batch []archive.Row
	size := 0
	for row, err := range archived {
		if err != nil {
			return err
		}
		if wasPurged(row.ID) {
			r.result.Purged++
			continue
		}
		batch = append(batch, row)
		size += len(row.Body)
		if len(batch) == restoreRows || size > hookBytes {
			if err := r.restore(ctx, batch); err != nil {
				return restoreFault(err)
			}
			batch, size = nil, 0
		}
	}
	if err := r.restore(ctx, batch); err != nil {
		return restoreFault(err)
	}
	if r.refusal != nil {
		return fault.Errorf(fault.Failed, "rows-refused", "%d rows were put back, and others were refused: %v", r.result.Restored, r.refusal).
			WithHint("mend that, and run it again: rows that are back stay as they are")
	}
	return nil
}

// restore is one transaction or, if some row is refused or would be altered, one for each.
func (r *restoring) restore(ctx context.Context, batch []archive.Row) error {
	bodies := make([][]byte, len(batch))
	for i, row := range batch {
		bodies[i] = row.Body
	}
	restored, err := r.table.Restore(ctx, bodies)
	for i, done := range restored {
		if done {
			r.result.Restored++
			r.ids.Add(batch[i].ID)
		} else {
			r.result.Present++
		}
	}
	if !rows.IsRefused(err) && !errors.Is(err, rows.ErrAltered) {
		return err
	}
	if len(batch) == 1 {
		r.refusal = err
		return nil
	}
	for one := range slices.Chunk(batch, 1) {
		if err := r.restore(ctx, one); err != nil {
			return err
		}
	}
	return nil
}

func restoreFault(err error) error {
	return fault.Errorf(fault.Failed, "table-unusable", "%v", err).WithHint("mend that, and run it again: rows that are back stay as they are")
}
