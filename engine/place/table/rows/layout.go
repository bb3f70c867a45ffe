// Package rows owns the SQL with which Ebb reads, deletes and restores the rows of someone else's table. It decides
// nothing: its caller says which rows go. Names are checked against the catalogue and quoted, and values are always
// parameters.
package rows

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"ebb/engine/connection/database"
	"ebb/engine/place/table/catalog"
)

// Spec is what the settings say of a table.
type Spec struct {
	Table string
	Key   []string
	// Read names the columns that decide a row's fate.
	Read     []string
	Children []Link
	KeptBy   []Link
}

// Link is another table whose columns hold a row's key.
type Link struct {
	Table    string   `json:"table"`
	Columns  []string `json:"columns"`
	Children []Link   `json:"children,omitempty"`
}

// layout is a Spec, checked against the catalogue.
type layout struct {
	// members are the table and then its children, each after its parent. Their rows go together.
	members []member
	keepers []link
	// changed are the foreign keys that a deletion sets to NULL or to their default.
	changed []link
	key     []int // places among the table's columns
	read    []int // likewise
}

type member struct {
	*catalog.Table
	link
	// label names a child's rows in an archive.
	label string
}

// link joins a table to a member.
type link struct {
	from    catalog.Name
	columns []string
	parent  int   // in members
	to      []int // places among the parent's columns
}

func (l *layout) table() *catalog.Table { return l.members[0].Table }

func readLayout(ctx context.Context, db database.Querier, spec Spec) (*layout, error) {
	table, err := catalog.Read(ctx, db, spec.Table)
	if err != nil {
		return nil, err
	}
	l := &layout{members: []member{{Table: table}}}
	if l.key, err = places(table, spec.Key); err != nil {
		return nil, err
	}
	if l.read, err = places(table, spec.Read); err != nil {
		return nil, err
	}
	if err := l.checkKey(); err != nil {
		return nil, err
	}
	if err := l.addChildren(ctx, db, 0, spec.Children); err != nil {
		return nil, err
	}
	for _, keeper := range spec.KeptBy {
		_, joined, err := l.resolve(ctx, db, 0, keeper)
		if err != nil {
			return nil, err
		}
		l.keepers = append(l.keepers, joined)
	}
	return l, nil
}

func places(t *catalog.Table, names []string) ([]int, error) {
	found := make([]int, len(names))
	for i, name := range names {
		found[i] = t.Column(name)
		if found[i] < 0 {
			return nil, fmt.Errorf("%s has no column %s: mend the settings to match the schema", t.Name, name)
		}
	}
	return found, nil
}

// checkKey makes sure that a key names one row, and that rows can be read in its order.
func (l *layout) checkKey() error {
	t := l.table()
	for _, place := range l.key {
		if c := t.Columns[place]; c.Class == catalog.Unordered {
			return fmt.Errorf("the key column %s is of type %s, which Ebb cannot use as a key", c.Name, c.Type)
		}
	}
	if t.IsUnique(l.key) {
		return nil
	}
	return fmt.Errorf("`key` is not the primary key of %s, and has no unique index, so it could name several rows", t.Name)
}

func (l *layout) addChildren(ctx context.Context, db database.Querier, parent int, children []Link) error {
	for _, child := range children {
		table, joined, err := l.resolve(ctx, db, parent, child)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(table.Names(), l.isMember) {
			return fmt.Errorf("%s is named twice among the table and its children: name it once, and not beside its own partition or parent", table.Name)
		}
		// MySQL lets a foreign key point at any index.
		if above := l.members[parent]; !above.IsUnique(joined.to) {
			return fmt.Errorf("the foreign key of %s points at columns of %s that are not unique, so a row that stays could lose its children: "+
				"name it under `keptBy`, or add a unique index", table.Name, above.Name)
		}
		l.members = append(l.members, member{Table: table, link: joined, label: child.Table})
		if err := l.addChildren(ctx, db, len(l.members)-1, child.Children); err != nil {
			return err
		}
	}
	return nil
}

func (l *layout) isMember(name catalog.Name) bool { return l.memberNamed(name) >= 0 }

// resolve finds what a declared link points at: what its foreign key says, or else its parent's key.
func (l *layout) resolve(ctx context.Context, db database.Querier, parent int, declared Link) (*catalog.Table, link, error) {
	table, err := catalog.Read(ctx, db, declared.Table)
	if err != nil {
		return nil, link{}, err
	}
	own, err := places(table, declared.Columns)
	if err != nil {
		return nil, link{}, err
	}
	joined := link{from: table.Name, parent: parent, to: l.key}
	for _, place := range own {
		joined.columns = append(joined.columns, table.Columns[place].Name)
	}
	above := l.members[parent]
	i := slices.IndexFunc(above.References, joined.follows)
	if i >= 0 {
		joined.columns = above.References[i].Columns
		joined.to, err = places(above.Table, above.References[i].To)
	} else if parent > 0 {
		joined.to, err = places(above.Table, above.PrimaryKey())
	}
	if err == nil && len(joined.to) != len(joined.columns) {
		err = fmt.Errorf("`column` of %s must name one column for each in the key of %s", table.Name, above.Name)
	}
	if err == nil {
		err = joined.checkTypes(table, above.Table, i >= 0)
	}
	return table, joined, err
}

// follows reports whether a foreign key is over the link's columns.
func (k link) follows(r catalog.Reference) bool {
	lacks := func(name string) bool {
		return !slices.ContainsFunc(k.columns, func(own string) bool { return strings.EqualFold(own, name) })
	}
	return r.From == k.from && len(r.Columns) == len(k.columns) && !slices.ContainsFunc(r.Columns, lacks)
}

// covers reports whether the link finds exactly the rows that a foreign key to that member ties to it.
func (l *layout) covers(k link, parent int, r catalog.Reference) bool {
	to, err := places(l.members[parent].Table, r.To)
	return err == nil && k.parent == parent && slices.Equal(k.columns, r.Columns) && k.from == r.From && slices.Equal(k.to, to)
}

// addForeignKeys accounts for the foreign keys that the settings do not name. One that would refuse a deletion keeps
// its row. One that would cascade is an error.
func (l *layout) addForeignKeys() error {
	declared := slices.Clone(l.keepers)
	for _, m := range l.members[1:] {
		declared = append(declared, m.link)
	}
	for i, m := range l.members {
		for _, r := range m.References {
			switch {
			case slices.ContainsFunc(declared, func(k link) bool { return l.covers(k, i, r) }):
			case r.OnDelete == catalog.Updates:
				to, err := places(m.Table, r.To)
				if err != nil {
					return err
				}
				l.changed = append(l.changed, link{from: r.From, columns: r.Columns, parent: i, to: to})
			case r.OnDelete == catalog.Cascades:
				return fmt.Errorf("a deletion from %s would cascade to %s, by its foreign key %s (%s): %s",
					m.Name, r.From, r.Constraint, strings.Join(r.Columns, ", "), l.cascadeAdvice(i, r))
			case !l.isMember(r.From) || (i == 0 && r.From == m.Name):
				to, err := places(m.Table, r.To)
				if err != nil {
					return err
				}
				l.keepers = append(l.keepers, link{from: r.From, columns: r.Columns, parent: i, to: to})
			}
		}
	}
	return nil
}

// cascadeAdvice says how to account for a foreign key that cascades from a member. No table can be a member twice,
// and `keptBy` is only for the first.
func (l *layout) cascadeAdvice(member int, r catalog.Reference) string {
	const setNull = "change that key to ON DELETE SET NULL"
	switch isMember := l.isMember(r.From); {
	case member == 0 && isMember:
		return "also name that table under `keptBy`, with those columns, or " + setNull
	case member == 0:
		return "declare that table under `children` or `keptBy`"
	case isMember:
		return setNull + ", since Ebb follows only one key to each child"
	}
	return "declare that table under the `children` of " + l.members[member].label + ", or " + setNull
}

// memberNamed returns a table's place among the members, or -1.
func (l *layout) memberNamed(name catalog.Name) int {
	return slices.IndexFunc(l.members, func(m member) bool { return m.Name == name })
}
