package rows

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"ebb/engine/connection/database"
	"ebb/engine/place/table/catalog"
	"ebb/engine/place/table/spelling"
)

// ErrAltered is a row that was not put back, because the database stored other values than it was given.
var ErrAltered = errors.New("does not read back as it was archived: its type may be narrower now, or a trigger may change it")

// Restore puts back families that an Encoder wrote, in one transaction. It passes over one whose key is in use, and
// reports for each whether it was put back.
func (t *Table) Restore(ctx context.Context, encoded [][]byte) (restored []bool, err error) {
	err = t.writing(ctx, func(ctx context.Context) error {
		for _, text := range encoded {
			done, err := t.restore(ctx, gjson.ParseBytes(text))
			if err != nil {
				return err
			}
			restored = append(restored, done)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return restored, nil
}

func (t *Table) restore(ctx context.Context, family gjson.Result) (bool, error) {
	row := family.Get("row")
	values := row.Map()
	key := make(database.Row, len(t.key))
	for i, place := range t.key {
		key[i] = database.FromJSON(values[t.table().Columns[place].Name])
	}
	if hasNull(key) {
		return false, errors.New("an archived row lacks a column of the table's key")
	}
	where, args := t.whereKeys([]database.Row{key})
	present, err := t.session.All(ctx, "select 1"+t.from(0)+where, args...)
	if err != nil || len(present) > 0 {
		return false, err
	}
	if err := t.insert(ctx, t.members[0], row); err != nil {
		return false, err
	}
	inserted := make([][]gjson.Result, len(t.members))
	inserted[0] = []gjson.Result{row}
	for label, children := range family.Get("children").ForEach {
		at := slices.IndexFunc(t.members, func(m member) bool { return m.label == label.Str })
		archived := children.Array()
		if len(archived) == 0 {
			continue
		}
		if at < 1 {
			return false, fmt.Errorf("the archive has rows of %s, which is no longer among the table's `children`", label.Str)
		}
		for _, child := range t.members[at].referredFirst(archived) {
			if err := t.insert(ctx, t.members[at], child); err != nil {
				return false, err
			}
			inserted[at] = append(inserted[at], child)
		}
	}
	for member, archived := range inserted {
		if err := t.readBack(ctx, member, key, archived); err != nil {
			return false, err
		}
	}
	return true, nil
}

// referredFirst puts each of a member's rows after those of them that it refers to, as a reply does to a comment.
func (m member) referredFirst(archived []gjson.Result) (ordered []gjson.Result) {
	values := func(row gjson.Result, columns []string) (text string) {
		all := row.Map()
		for _, name := range columns {
			if place := m.Column(name); place >= 0 {
				text += all[m.Columns[place].Name].Raw + ","
			}
		}
		return text
	}
	referred := map[int][]int{}
	for _, r := range m.References {
		if r.From != m.Name {
			continue
		}
		places := map[string]int{}
		for i, row := range archived {
			places[values(row, r.To)] = i
		}
		for i, row := range archived {
			if other, found := places[values(row, r.Columns)]; found {
				referred[i] = append(referred[i], other)
			}
		}
	}
	seen := make([]bool, len(archived))
	var add func(int)
	add = func(i int) {
		if seen[i] {
			return
		}
		seen[i] = true
		for _, other := range referred[i] {
			add(other)
		}
		ordered = append(ordered, archived[i])
	}
	for i := range archived {
		add(i)
	}
	return ordered
}

// readBack makes sure that a member has each of a family's archived rows, with every value as it was. Databases round
// a number, and cut a time, to fit a column without saying so.
func (t *Table) readBack(ctx context.Context, member int, key database.Row, archived []gjson.Result) error {
	if len(archived) == 0 {
		return nil
	}
	m := t.members[member]
	var places []int
	for name := range archived[0].ForEach { // all were archived together, with the same columns
		if place := m.Column(name.Str); !m.Columns[place].Generated {
			places = append(places, place)
		}
	}
	where, args := t.whereKeys([]database.Row{key})
	stored, err := t.session.All(ctx, "select "+t.selected(member, places)+t.from(member)+where, args...)
	if err != nil {
		return err
	}
	unmatched := map[string]int{}
	for _, row := range stored {
		for i, value := range row {
			row[i] = withoutPadding(m.Columns[places[i]], database.Decode(value.AppendExact(nil)))
		}
		unmatched[string(row.AppendKey(nil))]++
	}
	for _, object := range archived {
		var row database.Row
		for name, value := range object.ForEach {
			if column := m.Columns[m.Column(name.Str)]; !column.Generated {
				row = append(row, withoutPadding(column, database.FromJSON(value)))
			}
		}
		text := string(row.AppendKey(nil))
		if unmatched[text] == 0 {
			return m.altered(places, row, stored)
		}
		unmatched[text]--
	}
	return nil
}

// fractionZeros matches the zeros that a column with more decimal places adds to a number or a time.
var fractionZeros = regexp.MustCompile(`(?:\.0+|(\.\d*[1-9])0+)$`)

// withoutPadding leaves of a value what must not change when a column is widened.
func withoutPadding(column catalog.Column, v database.Value) database.Value {
	if v.Kind == database.Null {
		return v
	}
	switch spelling.Of(column) {
	case spelling.Number, spelling.Time, spelling.Instant, spelling.TimeOfDay:
		return database.TextValue(fractionZeros.ReplaceAllString(v.Text, "$1"))
	}
	return database.TextValue(v.Text)
}

// altered names a column in which no stored row has an archived row's value, if there is one.
func (m member) altered(places []int, archived database.Row, stored []database.Row) error {
	for i, place := range places {
		if len(stored) > 0 && !slices.ContainsFunc(stored, func(row database.Row) bool { return row[i] == archived[i] }) {
			return fmt.Errorf("the column %s of %s %w", m.Columns[place].Name, m.Name, ErrAltered)
		}
	}
	return fmt.Errorf("a column of %s %w", m.Name, ErrAltered)
}

func (t *Table) addRestored(ctx context.Context, args *arguments, column catalog.Column, value database.Value) (string, error) {
	switch {
	case t.dialect != database.MySQL:
	case column.Type == "json": // MariaDB's JSON is longtext
		return t.addMySQLJSON(ctx, args, value)
	case column.Type == "float":
		// The server reads a double and then narrows it, which can overflow or round a second time.
		if f, err := strconv.ParseFloat(value.Text, 32); err == nil {
			value.Text = strconv.FormatFloat(f, 'g', -1, 64)
		}
	}
	return args.add(value), nil
}

func (t *Table) insert(ctx context.Context, m member, row gjson.Result) error {
	args := arguments{dialect: t.dialect}
	var columns, values []string
	for name, value := range row.ForEach {
		place := m.Column(name.Str)
		if place < 0 {
			return fmt.Errorf("%s no longer has the column %s: add it again, or read the rows with `ebb archive cat`", m.Name, name.Str)
		}
		column := m.Columns[place]
		if column.Generated {
			continue
		}
		expression, err := t.addRestored(ctx, &args, column, database.FromJSON(value))
		if err != nil {
			return err
		}
		columns = append(columns, t.dialect.Quote(column.Name))
		values = append(values, expression)
	}
	verb, override := "insert", ""
	switch t.dialect {
	case database.Postgres:
		override = " overriding system value"
	case database.SQLite:
		verb = "insert or abort" // the table may say ON CONFLICT REPLACE
	}
	n, err := t.session.Exec(ctx, fmt.Sprintf("%s into %s (%s)%s values (%s)",
		verb, t.quoted(m.Name), strings.Join(columns, ", "), override, strings.Join(values, ", ")), args.values...)
	if err == nil && n != 1 {
		err = fmt.Errorf("%s did not take a row: a trigger may interfere", m.Name)
	}
	return m.explainInsert(err)
}
