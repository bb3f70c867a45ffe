package rows

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ebb/engine/connection/database"
	"ebb/engine/place/table/catalog"
)

// arguments gathers a statement's values as its text is written, from left to right.
type arguments struct {
	dialect database.Dialect
	values  []database.Value
}

func (a *arguments) add(v database.Value) string {
	a.values = append(a.values, v)
	return a.dialect.Placeholder(len(a.values))
}

func (t *Table) quoted(name catalog.Name) string {
	return t.dialect.Quote(name.Schema) + "." + t.dialect.Quote(name.Table)
}

// alias names a member in a query.
func alias(member int) string { return "m" + strconv.Itoa(member) }

// named returns some of a member's columns, as a condition names them.
func (t *Table) named(member int, places []int) []string {
	names := make([]string, len(places))
	for i, place := range places {
		names[i] = alias(member) + "." + t.dialect.Quote(t.members[member].Columns[place].Name)
	}
	return names
}

// unqualified returns some of the table's own columns, as a DELETE names them. MariaDB's takes no alias.
func (t *Table) unqualified(places []int) []string {
	names := make([]string, len(places))
	for i, place := range places {
		names[i] = t.dialect.Quote(t.table().Columns[place].Name)
	}
	return names
}

// selected returns the list that reads those columns with no driver in a position to change a value.
func (t *Table) selected(member int, places []int) string {
	return t.exactly(t.named(member, places), member, places)
}

// exactly is selected for columns that are named already.
func (t *Table) exactly(list []string, member int, places []int) string {
	for i, place := range places {
		class := t.members[member].Columns[place].Class
		switch {
		case t.dialect == database.SQLite:
			list[i] = "+" + list[i]
		case t.dialect == database.Postgres && class != catalog.Integer && class != catalog.Bool && class != catalog.Bytes:
			list[i] += "::text"
		}
	}
	return strings.Join(list, ", ")
}

func (m member) everyColumn() []int {
	all := make([]int, len(m.Columns))
	for i := range all {
		all[i] = i
	}
	return all
}

// from joins the table to one of its descendants. The database matches children to parents, since only it knows which
// values it takes for equal.
func (t *Table) from(member int) string {
	m := t.members[member]
	if member == 0 {
		return " from " + t.quoted(m.Name) + " m0"
	}
	return t.from(m.parent) + " join " + t.quoted(m.Name) + " " + alias(member) + " on " + t.on(m.link, alias(member))
}

func (t *Table) on(k link, as string) string { return t.joined(k, alias(k.parent), as) }

// joined is the condition that a link's row points at its parent's, each under some alias.
func (t *Table) joined(k link, parentAs, as string) string {
	conditions := make([]string, len(k.columns))
	for i, column := range k.columns {
		key := t.members[k.parent].Columns[k.to[i]].Name
		conditions[i] = parentAs + "." + t.dialect.Quote(key) + " = " + as + "." + t.dialect.Quote(column)
	}
	return strings.Join(conditions, " and ")
}

// locking ends a query that locks the rows it reads. SQLite's transaction has locked the whole file.
func (t *Table) locking(more string) string {
	if t.dialect == database.SQLite {
		return ""
	}
	return " for update" + more
}

// listSize is the most keys in one statement. MariaDB plans a list of a thousand in a slower way, and SQLite bounds
// the depth of a condition.
func listSize(columns int) int {
	if columns > 1 {
		return 250
	}
	return 900
}

// among is the condition that the columns have one of the keys.
func (a *arguments) among(columns []string, keys []database.Row, integers bool) string {
	var terms []string
	if len(columns) > 1 {
		for _, key := range keys {
			terms = append(terms, "("+a.equal(columns, key)+")")
		}
		return "(" + strings.Join(terms, " or ") + ")"
	}
	// Old rows mostly have consecutive ids, and a range costs a database far less than a list.
	const shortestRange = 16
	var single []database.Row
	for len(keys) > 0 {
		n := 1
		if integers {
			n = consecutive(keys)
		}
		if n < shortestRange {
			single = append(single, keys[:n]...)
		} else {
			terms = append(terms, fmt.Sprintf("%s between %s and %s", columns[0], a.add(keys[0][0]), a.add(keys[n-1][0])))
		}
		keys = keys[n:]
	}
	if len(single) > 0 {
		list := make([]string, len(single))
		for i, key := range single {
			list[i] = a.add(key[0])
		}
		terms = append(terms, columns[0]+" in ("+strings.Join(list, ", ")+")")
	}
	return "(" + strings.Join(terms, " or ") + ")"
}

// consecutive counts the keys, from the first, that each follow the last by one.
func consecutive(keys []database.Row) int {
	first, err := strconv.ParseInt(keys[0][0].Text, 10, 64)
	for n := 1; n < len(keys); n++ {
		next, failure := strconv.ParseInt(keys[n][0].Text, 10, 64)
		if err != nil || failure != nil || next != first+int64(n) {
			return n
		}
	}
	return len(keys)
}

func (a *arguments) equal(columns []string, key database.Row) string {
	terms := make([]string, len(columns))
	for i, column := range columns {
		terms[i] = column + " = " + a.add(key[i])
	}
	return strings.Join(terms, " and ")
}

// after is the condition that the columns come after a key.
func (a *arguments) after(columns []string, key database.Row) string {
	var terms []string
	if a.dialect != database.MySQL {
		for _, v := range key {
			terms = append(terms, a.add(v))
		}
		return "(" + strings.Join(columns, ", ") + ") > (" + strings.Join(terms, ", ") + ")"
	}
	// MySQL uses no index to compare whole rows.
	for i, column := range columns {
		term := a.equal(columns[:i], key)
		if i > 0 {
			term += " and "
		}
		terms = append(terms, "("+term+column+" > "+a.add(key[i])+")")
	}
	return "(" + strings.Join(terms, " or ") + ")"
}

// whereKeys is the clause that picks rows of the table by key.
func (t *Table) whereKeys(keys []database.Row) (string, []database.Value) {
	args := arguments{dialect: t.dialect}
	clause := " where " + args.among(t.named(0, t.key), keys, t.hasIntegerKey())
	return clause, args.values
}

func (t *Table) hasIntegerKey() bool {
	return len(t.key) == 1 && t.table().Columns[t.key[0]].Class == catalog.Integer
}

func hasNull(row database.Row) bool {
	return slices.ContainsFunc(row, func(v database.Value) bool { return v.Kind == database.Null })
}
