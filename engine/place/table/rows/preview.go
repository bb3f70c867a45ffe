package rows

import (
	"context"
	"slices"
	"strings"

	"ebb/engine/connection/database"
	"ebb/engine/place/table/catalog"
)

// Preview has the rows of one database that a dry run would have deleted so far. They and their children keep no
// other row. The zero value has none.
type Preview struct {
	tables map[catalog.Name]*previewed
}

// previewed is one table's part of a Preview.
type previewed struct {
	*Table
	gone map[string]bool
}

// Pretend makes the table part of a dry run.
func (t *Table) Pretend(p *Preview) { t.preview = p }

// PretendDeleted adds rows to the table's Preview, if it has one.
func (t *Table) PretendDeleted(keys []database.Row) {
	p, name := t.preview, t.table().Name
	if p == nil || len(keys) == 0 {
		return
	}
	if p.tables == nil {
		p.tables = map[catalog.Name]*previewed{}
	}
	if p.tables[name] == nil {
		own := &previewed{Table: t, gone: map[string]bool{}}
		for _, m := range t.members {
			p.tables[m.Name] = own
		}
	}
	for _, key := range keys {
		p.tables[name].gone[string(key.AppendKey(nil))] = true
	}
}

// markKeptInPreview calls mark with each of the keys that a row of the keeper names, unless that row would be gone.
// The keeper is the other table, or one of its children.
func (t *Table) markKeptInPreview(ctx context.Context, k link, other *previewed, keys []database.Row, mark func(database.Row) bool) error {
	where, args := t.whereKeys(keys)
	// The inner query has each of the keeper's rows, with the key of the row that it goes with. Its aliases are its own.
	member := other.memberNamed(k.from)
	var inner, outer []string
	for _, column := range k.columns {
		inner = append(inner, alias(member)+"."+t.dialect.Quote(column))
	}
	for i, place := range other.key {
		name := "ebb_" + alias(i)
		inner = append(inner, other.selected(0, []int{place})+" as "+name)
		outer = append(outer, "k."+name)
	}
	from := t.quoted(k.from) + " " + alias(member)
	for ; member > 0; member = other.members[member].parent {
		m := other.members[member]
		from += " left join " + t.quoted(other.members[m.parent].Name) + " " + alias(m.parent) + " on " + other.on(m.link, alias(member))
	}
	query := "select " + t.selected(0, t.key) + ", " + strings.Join(outer, ", ") + t.from(k.parent) +
		" join (select " + strings.Join(inner, ", ") + " from " + from + ") k on " + t.on(k, "k") + where
	visit := func(row database.Row) bool {
		key, keeper := row[:len(t.key)], row[len(t.key):]
		isOwn := other.table().Name == t.table().Name && slices.Equal(key, keeper)
		return isOwn || other.gone[string(keeper.AppendKey(nil))] || mark(key)
	}
	_, err := t.session.Read(ctx, database.Limit{Skip: visit}, query, args...)
	return err
}
