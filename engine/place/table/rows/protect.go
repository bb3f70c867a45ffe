package rows

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"ebb/engine/connection/database"
	"ebb/engine/place/table/catalog"
)

// protection is a foreign key by which a deletion would change the rows of a table that can be held, or their children.
type protection struct {
	link
	other *layout
	// member, in other, has the rows that point.
	member int
	// held is given the values of the other table's Spec.Read.
	held func(database.Row) (bool, error)
}

// Changes returns each SCHEMA.TABLE with rows in which a deletion sets a foreign key to NULL or to its default.
func (t *Table) Changes(ctx context.Context) (names []string, err error) {
	for _, k := range t.changed {
		relatives, err := catalog.Relatives(ctx, t.session.Querier, k.from)
		if err != nil {
			return nil, err
		}
		for _, name := range append(relatives, k.from) {
			names = append(names, name.String())
		}
	}
	return names, nil
}

// Protect makes a Family Kept if its deletion would change a held row of a table, or a child of one. judge is given
// the columns of that table's Spec.Read, and returns what says from their values whether a row is held.
func (t *Table) Protect(ctx context.Context, spec Spec, judge func([]catalog.Column) func(database.Row) (bool, error)) error {
	return t.reading(ctx, func(ctx context.Context) error {
		other, err := readLayout(ctx, t.session.Querier, spec)
		if err != nil {
			return err
		}
		for _, k := range t.changed {
			for i, m := range other.members {
				if slices.Contains(m.Names(), k.from) {
					t.protections = append(t.protections, protection{link: k, other: other, member: i, held: judge(other.Columns())})
				}
			}
		}
		return nil
	})
}

// markProtected calls mark with each of the keys that a held row points at. With lock, no row that points at one of
// them can become held before the transaction ends.
func (t *Table) markProtected(ctx context.Context, p protection, keys []database.Row, lock bool, mark func(database.Row) bool) error {
	// The other table has aliases of its own, since it may be this one.
	as := func(member int) string { return "k" + strconv.Itoa(member) }
	other := &Table{layout: p.other, dialect: t.dialect}
	member := p.member
	from := t.from(p.parent) + " join " + t.quoted(p.other.members[member].Name) + " " + as(member) + " on " + t.on(p.link, as(member))
	for ; member > 0; member = p.other.members[member].parent {
		m := p.other.members[member]
		from += " join " + t.quoted(p.other.members[m.parent].Name) + " " + as(m.parent) + " on " + other.joined(m.link, as(m.parent), as(member))
	}
	query := "select " + t.selected(0, t.key)
	for _, place := range other.read {
		column := as(0) + "." + t.dialect.Quote(other.table().Columns[place].Name)
		query += ", " + other.exactly([]string{column}, 0, []int{place})
	}
	where, args := t.whereKeys(keys)
	query += from + where
	if lock {
		query += t.locking("")
	}
	var failure error
	visit := func(row database.Row) bool {
		held, err := p.held(row[len(t.key):])
		failure = cmp.Or(failure, err)
		if held {
			mark(row[:len(t.key)])
		}
		return true
	}
	_, err := t.session.Read(ctx, database.Limit{Skip: visit}, query, args...)
	return cmp.Or(err, failure)
}
