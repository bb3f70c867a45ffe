package table

import (
	"context"
	"fmt"
	"slices"

	"ebb/engine/connection/database"
	"ebb/engine/place/table/catalog"
	"ebb/engine/project"
)

// connectToDelete is connect for a pass that deletes, or counts what it would.
func (p *pass) connectToDelete(ctx context.Context) (*worker, error) {
	w, err := p.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := w.protectHeldRows(ctx); err != nil {
		w.table.Close()
		return nil, err
	}
	return w, nil
}

// protectHeldRows keeps each row whose deletion would change a held one, by a foreign key that sets NULL or a default.
func (w *worker) protectHeldRows(ctx context.Context) error {
	changed := w.table.Changes()
	isChanged := func(name string) bool {
		return slices.ContainsFunc(changed, func(other string) bool { return mayBeSame(name, other) })
	}
	for _, s := range Section.Of(w.project.Project) {
		if s.Database.Target != w.settings.Database.Target || !slices.ContainsFunc(append(linkedTables(s.Children), s.Table), isChanged) {
			continue
		}
		// The edit that waits may be the one that drops the hold column.
		waits := w.project.Waits(s.Name, project.RuleWaiting)
		err := w.table.Protect(ctx, s.spec(), func(columns []catalog.Column) func(database.Row) (bool, error) {
			r := newReader(s, w.Store, columns, w.project.Zone)
			return func(values database.Row) (bool, error) {
				holds, err := w.Store.CurrentHolds()
				if err != nil {
					return false, err
				}
				holding, err := r.holding(values, holds)
				return waits || holding.Any(), err
			}
		})
		if err != nil {
			return fmt.Errorf("a deletion would change rows of the table %s, which could not be asked for its holds: %w", s.Name, err)
		}
	}
	return nil
}
