// Package catalog owns what a database says of its own tables: their columns, keys, indexes, and the foreign keys that
// point at them.
package catalog

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"ebb/engine/connection/database"
)

// Class is what Ebb needs to know of a column's type.
type Class uint8

// The classes.
const (
	Other   Class = iota
	Integer       // of at most 64 bits
	Text
	UUID
	Bytes
	Bool
	Instant   // a time that the database gives in UTC
	LocalTime // a time or a date with no zone
	Unordered // a type that is sorted in one way and compared in another, or that is not exact
	Dynamic   // any column of SQLite
)

// Column is one column of a table.
type Column struct {
	Name      string
	Type      string // as the database names it
	Class     Class
	Nullable  bool
	Generated bool
	Collation string // on MySQL and MariaDB
}

// Index is one index of a table. A part that is an expression has the name "".
type Index struct {
	Columns         []string
	Unique, Primary bool
}

// Name is a table's name as its database spells it.
type Name struct{ Schema, Table string }

func (n Name) String() string { return n.Schema + "." + n.Table }

// Reference is a foreign key that points at a table.
type Reference struct {
	Constraint string
	From       Name
	Columns    []string // of From
	To         []string // of the table that it points at
	OnDelete   Action
}

// Action is what a deletion does to the rows that point at the deleted one.
type Action uint8

// The actions.
const (
	Refuses Action = iota
	Cascades
	Updates // SET NULL or SET DEFAULT
)

// Table is a table as it is now.
type Table struct {
	Name
	Columns    []Column
	Indexes    []Index
	References []Reference
	// Triggers run when a row is deleted.
	Triggers []string
	// Relatives share rows with it: the tables above and below it, by partitioning or inheritance.
	Relatives []Name
}

// Names returns each name under which some of its rows can be reached.
func (t *Table) Names() []Name { return append([]Name{t.Name}, t.Relatives...) }

// Column returns the place of a column, or -1. Case counts only if it has to.
func (t *Table) Column(name string) int {
	if i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// PrimaryKey returns the names of its columns, or nil.
func (t *Table) PrimaryKey() []string {
	for _, index := range t.Indexes {
		if index.Primary {
			return index.Columns
		}
	}
	return nil
}

// queries are one dialect's. Each but find takes a table's schema and name.
type queries struct {
	// find takes a schema, which may be "", and a name. It gives them as spelt, and why Ebb cannot use it, or "".
	find string
	// columns gives name, type, whether nullable, whether generated, and collation.
	columns string
	// indexes gives name, whether unique, whether primary, and column: a row for each column, in order.
	indexes string
	// references gives name, schema, table, action, column and the column pointed at: likewise.
	references string
	triggers   string
	// relatives gives schema and name. It is "" if no two tables can share a row.
	relatives string
	// identity takes nothing, and gives rows that tell the database from any other. SQLite has none.
	identity string
	// stamp takes nothing, and gives a row that changes when a foreign key is added.
	stamp   string
	classes map[string]Class
}

const notOrdinary = `'is not an ordinary table: name the table that stores the rows, and not a view of it'`

var dialects = map[database.Dialect]*queries{database.Postgres: &postgres, database.MySQL: &mysql, database.SQLite: &sqlite}

// Identity returns a text that two open connections share only if a Name means the same table to both, however their
// settings spell the way there. It may change when the server restarts, so do not keep it.
func Identity(ctx context.Context, db database.Querier, settings database.Settings) (string, error) {
	if db.Dialect() == database.SQLite {
		info, err := os.Stat(settings.File)
		if err != nil {
			return "", err
		}
		file := info.Sys().(*syscall.Stat_t)
		return fmt.Sprint(file.Dev, file.Ino), nil
	}
	found, err := db.All(ctx, dialects[db.Dialect()].identity)
	return fmt.Sprint(found), err
}

// Qualify returns the SCHEMA.TABLE that a setting names, even if Ebb cannot use it. With no such table, it returns name.
func Qualify(ctx context.Context, db database.Querier, name string) (string, error) {
	found, err := find(ctx, db, name)
	if len(found) == 0 {
		return name, err
	}
	return Name{found[0][0].Text, found[0][1].Text}.String(), nil
}

func find(ctx context.Context, db database.Querier, name string) ([]database.Row, error) {
	schema, table, qualified := strings.Cut(name, ".")
	if !qualified {
		schema, table = "", name
	}
	return db.All(ctx, dialects[db.Dialect()].find, database.TextValue(schema), database.TextValue(table))
}

// Read describes the table that a setting names, as TABLE or SCHEMA.TABLE.
func Read(ctx context.Context, db database.Querier, name string) (*Table, error) {
	q := dialects[db.Dialect()]
	found, err := find(ctx, db, name)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, fmt.Errorf("the database has no table %s that this user can see", name)
	case found[0][2].Text != "":
		return nil, fmt.Errorf("%s %s", name, found[0][2].Text)
	}
	t := &Table{Name: Name{found[0][0].Text, found[0][1].Text}}
	for _, part := range []struct {
		query string
		add   func(previous, row database.Row)
	}{
		{q.columns, func(_, row database.Row) { t.addColumn(row, q.classes) }},
		{q.indexes, t.addIndex},
		{q.references, t.addReference},
		{q.triggers, func(_, row database.Row) { t.Triggers = append(t.Triggers, row[0].Text) }},
	} {
		rows, err := db.All(ctx, part.query, database.TextValue(t.Schema), database.TextValue(t.Table))
		if err != nil {
			return nil, err
		}
		var previous database.Row
		for _, row := range rows {
			part.add(previous, row)
			previous = row
		}
	}
	t.Relatives, err = Relatives(ctx, db, t.Name)
	return t, err
}

// Relatives returns a table's Table.Relatives.
func Relatives(ctx context.Context, db database.Querier, table Name) (names []Name, err error) {
	query := dialects[db.Dialect()].relatives
	if query == "" {
		return nil, nil
	}
	found, err := db.All(ctx, query, database.TextValue(table.Schema), database.TextValue(table.Table))
	for _, row := range found {
		names = append(names, Name{row[0].Text, row[1].Text})
	}
	return names, err
}

// Stamp returns a text that changes when a foreign key is added to the database, or a column to one of the tables.
// It is much quicker than Read.
func Stamp(ctx context.Context, db database.Querier, tables []Name) (string, error) {
	found, err := db.All(ctx, dialects[db.Dialect()].stamp)
	if err != nil {
		return "", err
	}
	stamp := found[0][0].Text
	for _, table := range tables {
		columns, err := columnStamp(ctx, db, table)
		if err != nil {
			return "", err
		}
		stamp += " " + columns
	}
	return stamp, nil
}

func columnStamp(ctx context.Context, db database.Querier, table Name) (string, error) {
	switch d := db.Dialect(); d {
	case database.Postgres:
		found, err := db.All(ctx, "select max(attnum) from pg_catalog.pg_attribute where attrelid = "+postgresTable,
			database.TextValue(table.Schema), database.TextValue(table.Table))
		if err != nil {
			return "", err
		}
		return found[0][0].Text, nil
	case database.MySQL: // its catalogue of columns is slow
		result, err := db.Read(ctx, database.Limit{}, "select * from "+d.Quote(table.Schema)+"."+d.Quote(table.Table)+" limit 0")
		return strings.Join(result.Columns, ","), err
	}
	return "", nil // SQLite's stamp changes with any of its schema
}

// IsUnique reports whether no two rows can have the same values in the columns at some places.
func (t *Table) IsUnique(places []int) bool {
	isOther := func(name string) bool { return !slices.Contains(places, t.Column(name)) }
	return slices.ContainsFunc(t.Indexes, func(i Index) bool { return i.Unique && !slices.ContainsFunc(i.Columns, isOther) })
}

func (t *Table) addColumn(row database.Row, classes map[string]Class) {
	c := Column{Name: row[0].Text, Type: row[1].Text, Class: Dynamic, Nullable: row[2].True(), Generated: row[3].True()}
	c.Collation = row[4].Text
	if classes != nil {
		c.Class = classes[c.Type]
	}
	t.Columns = append(t.Columns, c)
}

func (t *Table) addIndex(previous, row database.Row) {
	if previous == nil || previous[0] != row[0] {
		t.Indexes = append(t.Indexes, Index{Unique: row[1].True(), Primary: row[2].True()})
	}
	index := &t.Indexes[len(t.Indexes)-1]
	index.Columns = append(index.Columns, row[3].Text)
}

var actions = map[string]Action{"CASCADE": Cascades, "SET NULL": Updates, "SET DEFAULT": Updates}

func (t *Table) addReference(previous, row database.Row) {
	if previous == nil || !slices.Equal(previous[:3], row[:3]) {
		t.References = append(t.References, Reference{
			Constraint: row[0].Text, From: Name{row[1].Text, row[2].Text}, OnDelete: actions[row[3].Text],
		})
	}
	r := &t.References[len(t.References)-1]
	to := row[5].Text
	if key := t.PrimaryKey(); to == "" && len(r.To) < len(key) {
		to = key[len(r.To)] // SQLite lets a foreign key leave the primary key unnamed
	}
	r.Columns = append(r.Columns, row[4].Text)
	r.To = append(r.To, to)
}
