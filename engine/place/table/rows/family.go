package rows

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ebb/engine/connection/database"
	"ebb/engine/place/table/catalog"
)

const (
	// loadBytes bounds the values that are in memory at once, and familyBytes those of one row with its children.
	loadBytes   = 16 << 20
	familyBytes = 256 << 20
	// loadRows bounds the children that one transaction locks, unless they are all of one row.
	loadRows = 10_000
)

// ErrTooMuch asks for fewer keys at a time. Given for one key, it says that the row is too large for Ebb.
var ErrTooMuch = errors.New("a row and its children are larger than 256 MiB")

// Family is a row with its children.
type Family struct {
	Head
	// Kept says why it must stay, or is "": a row outside the family names one in it, or its deletion would change a held row.
	Kept string
	// rows has the rows of each member. Unless the family was loaded whole, they have only the columns that Delete
	// needs, and NULL for the rest.
	rows [][]database.Row
}

// Children counts the family's other rows.
func (f *Family) Children() (n int) {
	for _, rows := range f.rows[1:] {
		n += len(rows)
	}
	return n
}

// Sum is the same for two loads of a whole family only if nothing in it has changed.
func (f *Family) Sum() [sha256.Size]byte { return sum(f.rows[0][0], f.rows[1:]) }

func sum(parent database.Row, children [][]database.Row) [sha256.Size]byte {
	text := parent.AppendKey(make([]byte, 0, 512))
	for member, rows := range children {
		keys := make([][]byte, len(rows))
		for i, row := range rows {
			keys[i] = row.AppendKey([]byte{byte(member)})
		}
		slices.SortFunc(keys, bytes.Compare)
		text = append(text, bytes.Join(keys, nil)...)
	}
	return sha256.Sum256(text)
}

// PartSize is the most keys that Load takes, and that a list in one statement has.
func (t *Table) PartSize() int { return listSize(len(t.key)) }

// HasKeepers reports whether a Family can be Kept.
func (t *Table) HasKeepers() bool { return len(t.keepers)+len(t.protections) > 0 }

// HasChildren reports whether a Family can have children.
func (t *Table) HasChildren() bool { return len(t.members) > 1 }

// Load returns a family for each key, or nil where there is no such row. It locks nothing.
func (t *Table) Load(ctx context.Context, keys []database.Row, whole bool) (families []*Family, err error) {
	err = t.reading(ctx, func(ctx context.Context) (err error) {
		families, err = t.load(ctx, keys, whole, false)
		return err
	})
	return families, err
}

// load passes over a row that another client has locked, if it is to lock them.
func (t *Table) load(ctx context.Context, keys []database.Row, whole, lock bool) ([]*Family, error) {
	families := make([]*Family, len(keys))
	index := newKeyIndex(keys)
	limit := database.Limit{Rows: loadRows, Bytes: loadBytes}
	if len(keys) == 1 {
		limit = database.Limit{Rows: familyBytes / 256, Bytes: familyBytes}
	}
	for i, m := range t.members {
		places := t.needed(i)
		if whole {
			places = m.everyColumn()
		}
		where, args := t.whereKeys(keys)
		query := "select " + t.selected(i, places)
		if i > 0 {
			query += ", " + t.selected(0, t.key)
		}
		query += t.from(i) + where
		if lock && i == 0 {
			query += t.locking(" skip locked")
		} else if lock {
			query += t.locking("")
		}
		result, err := t.session.Read(ctx, limit, query, args...)
		if err != nil {
			return nil, err
		}
		if result.Cut {
			return nil, ErrTooMuch
		}
		for _, read := range result.Rows {
			row := read[:len(places)]
			if !whole {
				row = spread(row, places, len(m.Columns))
			}
			if i == 0 {
				t.addHead(families, index, row)
			} else if at, ok := index.find(read[len(places):]); ok && families[at] != nil {
				families[at].rows[i] = append(families[at].rows[i], row)
			}
		}
		if i == 0 {
			keys = presentKeys(families)
			if len(keys) == 0 {
				return families, nil
			}
		}
	}
	return families, t.markKept(ctx, keys, families, index, lock)
}

func (t *Table) addHead(families []*Family, index *keyIndex, row database.Row) {
	key := row.Pick(t.key)
	if at, ok := index.find(key); ok { // the database may take other keys for equal
		families[at] = &Family{Head: Head{Key: key, Values: row.Pick(t.read)}, rows: make([][]database.Row, len(t.members))}
		families[at].rows[0] = []database.Row{row}
	}
}

func presentKeys(families []*Family) []database.Row {
	keys := make([]database.Row, 0, len(families))
	for _, f := range families {
		if f != nil {
			keys = append(keys, f.Key)
		}
	}
	return keys
}

// needed returns the columns of a member that a decision and a deletion use.
func (t *Table) needed(member int) []int {
	places := slices.Concat(t.key, t.read)
	if m := t.members[member]; member > 0 {
		places = []int{m.Column(m.columns[0])}
	}
	for _, child := range t.members[1:] {
		if child.parent == member {
			places = append(places, child.to...)
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}

func spread(values database.Row, places []int, width int) database.Row {
	row := make(database.Row, width)
	for i, place := range places {
		row[place] = values[i]
	}
	return row
}

func (t *Table) markKept(ctx context.Context, keys []database.Row, families []*Family, index *keyIndex, lock bool) error {
	mark := func(cause string) func(database.Row) bool {
		return func(key database.Row) bool {
			if at, ok := index.find(key); ok && families[at] != nil {
				families[at].Kept = cause
			}
			return true
		}
	}
	markWhere := func(member int, condition, cause string) error {
		where, args := t.whereKeys(keys)
		query := "select " + t.selected(0, t.key) + t.from(member) + where + " and " + condition
		_, err := t.session.Read(ctx, database.Limit{Skip: mark(cause)}, query, args...)
		return err
	}
	for _, p := range t.protections {
		if err := t.markProtected(ctx, p, keys, lock, mark("their deletion would change held rows of "+p.from.String())); err != nil {
			return err
		}
	}
	for _, k := range t.keepers {
		if t.refusesOwnRow(k) {
			cause := fmt.Sprintf("they refer to themselves, and this server deletes no such row: in %s, set %s to NULL or give it ON DELETE SET NULL",
				k.from, strings.Join(k.columns, ", "))
			if err := markWhere(0, t.on(k, alias(0)), cause); err != nil {
				return err
			}
		}
		var err error
		cause := "other rows still name them, in " + k.from.String()
		if t.preview != nil && t.preview.tables[k.from] != nil {
			err = t.markKeptInPreview(ctx, k, t.preview.tables[k.from], keys, mark(cause))
		} else {
			err = markWhere(k.parent, t.isNamedBy(k), cause)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// refusesOwnRow reports whether a keeper is a foreign key by which InnoDB refuses to delete a row that names itself.
func (t *Table) refusesOwnRow(k link) bool {
	refuses := func(r catalog.Reference) bool { return r.OnDelete == catalog.Refuses && t.covers(k, 0, r) }
	return t.dialect == database.MySQL && k.from == t.table().Name && slices.ContainsFunc(t.table().References, refuses)
}

// isNamedBy is the condition that a keeper has a row which names this one, and does not go with it.
func (t *Table) isNamedBy(k link) string {
	condition := t.on(k, "k")
	if member := t.memberNamed(k.from); member >= 0 {
		condition += " and (" + t.isInFamily(member, "k") + ") is not true"
	}
	return "exists (select 1 from " + t.quoted(k.from) + " k where " + condition + ")"
}

// isInFamily is the condition that a member's row, under some alias, is the table's row or one of its descendants.
func (t *Table) isInFamily(member int, as string) string {
	m := t.members[member]
	if member == 0 {
		terms := t.named(0, t.key)
		for i, column := range t.unqualified(t.key) {
			terms[i] += " = " + as + "." + column
		}
		return strings.Join(terms, " and ")
	}
	parent, above := t.members[m.parent], "f"+strconv.Itoa(m.parent)
	condition := t.isInFamily(m.parent, above) + " and " + t.joined(m.link, above, as)
	return "exists (select 1 from " + t.quoted(parent.Name) + " " + above + " where " + condition + ")"
}

// keyIndex finds a key's place in a list.
type keyIndex struct {
	keys   []database.Row
	next   int
	places map[string]int
	buffer []byte
}

func newKeyIndex(keys []database.Row) *keyIndex { return &keyIndex{keys: keys} }

func (x *keyIndex) find(key database.Row) (int, bool) {
	if x.next < len(x.keys) && slices.Equal(x.keys[x.next], key) { // rows mostly come in the list's order
		x.next++
		return x.next - 1, true
	}
	if x.places == nil {
		x.places = make(map[string]int, len(x.keys))
		for i, k := range x.keys {
			x.places[string(k.AppendKey(nil))] = i
		}
	}
	x.buffer = key.AppendKey(x.buffer[:0])
	at, ok := x.places[string(x.buffer)]
	return at, ok
}

// Encoder writes whole families as JSON: {"row": {…}, "children": {"TABLE": [{…}]}}.
type Encoder struct {
	members []database.Encoder
	labels  []string
}

// Encoder returns the table's.
func (t *Table) Encoder() Encoder {
	var e Encoder
	for _, m := range t.members {
		names := make([]string, len(m.Columns))
		for i, c := range m.Columns {
			names[i] = c.Name
		}
		encoder, _ := database.NewEncoder(names) // a table's columns have distinct names
		e.members = append(e.members, encoder)
		e.labels = append(e.labels, string(database.TextValue(m.label).AppendExact(nil)))
	}
	return e
}

// Append writes a family so that Restore can put back every value as it was.
func (e Encoder) Append(out []byte, f *Family) []byte {
	out = e.members[0].AppendExact(append(out, `{"row":`...), f.rows[0][0])
	if len(e.members) == 1 {
		return append(out, '}')
	}
	return append(e.appendChildren(append(out, `,"children":`...), f, database.Encoder.AppendExact), '}')
}

// Row writes the row alone, for a script.
func (e Encoder) Row(f *Family) []byte { return e.members[0].Message(f.rows[0][0]) }

// Children writes the children by table, for a script.
func (e Encoder) Children(f *Family) []byte {
	return e.appendChildren(nil, f, func(e database.Encoder, out []byte, row database.Row) []byte { return append(out, e.Message(row)...) })
}

func (e Encoder) appendChildren(out []byte, f *Family, appendRow func(database.Encoder, []byte, database.Row) []byte) []byte {
	out = append(out, '{')
	for member := 1; member < len(e.members); member++ {
		if member > 1 {
			out = append(out, ',')
		}
		out = append(append(out, e.labels[member]...), ':', '[')
		for i, row := range f.rows[member] {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendRow(e.members[member], out, row)
		}
		out = append(out, ']')
	}
	return append(out, '}')
}

// KeyText is a key as a person reads it.
func KeyText(key database.Row) string {
	if len(key) == 1 {
		return Text(key[0])
	}
	var text []byte
	for _, v := range key {
		text = strconv.AppendQuote(append(text, ','), Text(v))
	}
	return "[" + string(text[1:]) + "]"
}
