package table

import (
	"context"
	"fmt"
	"slices"

	"ebb/engine/config"
	"ebb/engine/connection/database"
	"ebb/engine/place/table/catalog"
	"ebb/engine/place/table/rows"
	"ebb/engine/project"
)

// connectToDelete is connect for a pass that deletes, or counts what it would.
func (p *pass) connectToDelete(ctx context.Context) (*worker, error) {
	w, err := p.connect(ctx)
	if err != nil {
		return nil, err
	}
	if p.reason != "" { // a pass that only counts rows endangers none
		err = p.settings.checkNamedOnce(ctx, w.table, p.project.Project)
	}
	if err == nil {
		err = w.protectHeldRows(ctx)
	}
	if err != nil {
		w.table.Close()
		return nil, err
	}
	return w, nil
}

// reaches returns the table's spec, as another table's connection must name it, if it or one of its children is among
// some tables of that one's database. It asks its own server only if the names alone leave that open.
func (s *Settings) reaches(ctx context.Context, from *rows.Table, names []string) (spec rows.Spec, reached string, err error) {
	if firstAmong(s.spec(), names) == "" {
		return spec, "", nil
	}
	spec, here, err := from.Locate(ctx, s.Database, s.spec())
	if err != nil {
		return spec, "", fmt.Errorf("the table %s may hold rows of the same database, and could not be asked: %w", s.Name, err)
	}
	if !here {
		return spec, "", nil
	}
	return spec, firstAmong(spec, names), nil
}

// firstAmong returns the table or child of a spec that may be one of the named tables, or "".
func firstAmong(spec rows.Spec, names []string) string {
	for _, own := range append(linkedTables(spec.Children), spec.Table) {
		if slices.ContainsFunc(names, func(name string) bool { return mayBeSame(own, name) }) {
			return own
		}
	}
	return ""
}

// checkNamedOnce finds what the settings alone cannot show: that another rule has the same rows, by way of another
// connection, a partition or inheritance.
func (s *Settings) checkNamedOnce(ctx context.Context, table *rows.Table, p *config.Project) error {
	for _, other := range Section.Of(p) {
		if other.Name == s.Name {
			continue
		}
		_, shared, err := other.reaches(ctx, table, table.Names())
		if err != nil {
			return err
		}
		if shared != "" {
			return fmt.Errorf("it shares the rows of %s with the table %s, so one rule could delete what the other holds: "+
				"name each table once, whatever the connection, and not beside its own partition or parent", shared, other.Name)
		}
	}
	return nil
}

// protectHeldRows keeps each row whose deletion would change a held one, by a foreign key that sets NULL or a default.
func (w *worker) protectHeldRows(ctx context.Context) error {
	changed, err := w.table.Changes(ctx)
	if err != nil {
		return err
	}
	for _, s := range Section.Of(w.project.Project) {
		spec, reached, err := s.reaches(ctx, w.table, changed)
		if err != nil {
			return err
		}
		if reached == "" {
			continue
		}
		// The edit that waits may be the one that drops the hold column.
		waits := w.project.Waits(s.Name, project.RuleWaiting)
		err = w.table.Protect(ctx, spec, func(columns []catalog.Column) func(database.Row) (bool, error) {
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
