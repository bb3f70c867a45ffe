package rows

import (
	"context"
	"slices"

	"ebb/engine/connection/database"
	"ebb/engine/place/table/catalog"
)

// Names returns each SCHEMA.TABLE under which a row that goes with the table's can be reached.
func (t *Table) Names() (names []string) {
	for _, m := range t.members {
		for _, name := range m.Names() {
			names = append(names, name.String())
		}
	}
	return names
}

// Locate asks another connection whether it leads to the table's database. If so, it returns that connection's spec
// with a schema in the name of its table and of each child, since the two may differ in their default schema.
func (t *Table) Locate(ctx context.Context, other database.Settings, spec Spec) (_ Spec, here bool, err error) {
	if other.Dialect != t.dialect {
		return spec, false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	db, err := other.Open()
	if err != nil {
		return spec, false, err
	}
	defer db.Close()
	session, err := db.Session(ctx)
	if err != nil {
		return spec, false, err
	}
	defer session.Close()
	identity, err := catalog.Identity(ctx, session.Querier, other)
	if err != nil || identity != t.identity {
		return spec, false, err
	}
	links, err := qualify(ctx, session.Querier, []Link{{Table: spec.Table, Children: spec.Children}})
	if err != nil {
		return spec, false, err
	}
	return Spec{Table: links[0].Table, Key: spec.Key, Read: spec.Read, Children: links[0].Children}, true, nil
}

func qualify(ctx context.Context, db database.Querier, links []Link) (_ []Link, err error) {
	links = slices.Clone(links)
	for i, link := range links {
		if links[i].Table, err = catalog.Qualify(ctx, db, link.Table); err != nil {
			return nil, err
		}
		if links[i].Children, err = qualify(ctx, db, link.Children); err != nil {
			return nil, err
		}
	}
	return links, nil
}
