package rows

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"ebb/engine/connection/database"
	"ebb/engine/place/table/catalog"
	"ebb/engine/place/table/spelling"
)

// Head is as much of a row as decides its fate.
type Head struct {
	Key    database.Row
	Values database.Row // of the columns in Spec.Read
	// Digest, if set, is the Sum of the row and its children as they were archived or shown to the hooks.
	Digest *[sha256.Size]byte
}

// matches reports whether a row without children is as it was read. It is given whole if there is a Digest.
func (h *Head) matches(row database.Row) bool {
	if h.Digest == nil {
		return slices.Equal(h.Values, row)
	}
	return *h.Digest == sum(row, nil)
}

// Text is a value as a selector compares it. Bytes are in lower-case hexadecimal.
func Text(v database.Value) string {
	if v.Kind == database.Bytes {
		return hex.EncodeToString([]byte(v.Text))
	}
	return v.Text
}

// A Filter narrows a scan. It lets through every row that it describes, and may let through others.
type Filter func(t *Table, args *arguments) string

func (t *Table) readColumn(place int) (string, catalog.Class) {
	return t.named(0, t.read[place:place+1])[0], t.table().Columns[t.read[place]].Class
}

// A number is a time only if it is unix milliseconds of 13 digits, from September 2001 on. Any other could be seconds,
// or a date such as 202701011200.
const (
	FirstMillis = 1_000_000_000_000
	LastMillis  = 9_999_999_999_999
)

// Before describes the rows in which a column of Spec.Read holds a time before the limit, or no time that can be read.
func Before(place int, limit time.Time, zone *time.Location) Filter {
	return func(t *Table, args *arguments) string {
		column, class := t.readColumn(place)
		var bound string
		switch class {
		case catalog.Instant:
			bound = args.add(database.TextValue(limit.Add(time.Second).UTC().Format(time.DateTime)))
		case catalog.LocalTime:
			// A local time runs backwards when the clocks change. A date is compared without the bound's time.
			bound = args.add(database.TextValue(limit.Add(3 * time.Hour).In(zone).Format(time.DateTime)))
		case catalog.Integer:
			bound = args.addInteger(max(limit.UnixMilli()+1, FirstMillis))
			return fmt.Sprintf("(%[1]s <= %[2]s or %[1]s > %[3]s or %[1]s is null)", column, bound, args.addInteger(LastMillis))
		default:
			return "1 = 1"
		}
		return "(" + column + " <= " + bound + " or " + column + " is null)"
	}
}

func (a *arguments) addInteger(n int64) string {
	if a.dialect == database.Postgres {
		return a.add(database.IntegerValue(n)) + "::int8" // the column may be narrower
	}
	return a.add(database.IntegerValue(n))
}

// Equal describes the rows in which a column of Spec.Read has the value that a text spells.
func Equal(place int, text string) Filter {
	return func(t *Table, args *arguments) string {
		values, complete := storedForms(t.Columns()[place], text)
		if !complete {
			return "1 = 1"
		}
		if len(values) == 0 {
			return "1 = 0"
		}
		list := make([]string, len(values))
		for i, value := range values {
			list[i] = args.add(value)
			if value.Kind == database.Integer && t.dialect == database.Postgres {
				list[i] += "::int8" // the column may be narrower
			}
		}
		column, _ := t.readColumn(place)
		return column + " in (" + strings.Join(list, ", ") + ")"
	}
}

// storedForms returns the values that a column may hold for a text, unless they cannot all be listed.
func storedForms(column catalog.Column, text string) (values []database.Value, complete bool) {
	holds := func(class catalog.Class) bool {
		return column.Class == class || (column.Class == catalog.Dynamic && class != catalog.UUID)
	}
	if !slices.ContainsFunc([]catalog.Class{catalog.Text, catalog.UUID, catalog.Bytes, catalog.Integer}, holds) {
		return nil, false
	}
	if number, ok := spelling.Number.Canonical(text, nil); ok && holds(catalog.Integer) {
		n, err := strconv.ParseInt(number, 10, 64)
		if err != nil {
			return nil, false
		}
		values = append(values, database.IntegerValue(n))
	}
	if digits, ok := spelling.Hex.Canonical(text, nil); ok && holds(catalog.Bytes) {
		decoded, _ := hex.DecodeString(digits) // Canonical has checked it
		values = append(values, database.Value{Kind: database.Bytes, Text: string(decoded)})
	}
	if uuid, ok := spelling.UUID(text); ok && (holds(catalog.UUID) || holds(catalog.Text)) {
		values = append(values, database.TextValue(uuid), database.TextValue(strings.ToUpper(uuid)))
	}
	if spelling.Of(column) == spelling.Padded {
		text = strings.TrimRight(text, " ")
	}
	if holds(catalog.Text) && utf8.ValidString(text) && !strings.ContainsRune(text, 0) {
		values = append(values, database.TextValue(text))
	}
	return values, true
}

// Blank describes exactly the rows in which a column of Spec.Read is NULL, or empty text.
func Blank(place int) Filter {
	return func(t *Table, _ *arguments) string {
		column, class := t.readColumn(place)
		if class == catalog.Text || class == catalog.Dynamic {
			return "(" + column + " is null or " + column + " = '')"
		}
		return column + " is null"
	}
}

func (t *Table) conditions(filters []Filter, args *arguments) []string {
	conditions := []string{"1 = 1"}
	for _, filter := range filters {
		conditions = append(conditions, filter(t, args))
	}
	return conditions
}

// Scan returns the first rows, by key, that come after a key and pass the filters. It leaves out those with a NULL
// in their key, which nothing can name. It locks nothing.
func (t *Table) Scan(ctx context.Context, filters []Filter, after database.Row, limit int) (heads []Head, more bool, err error) {
	args := arguments{dialect: t.dialect}
	key := t.named(0, t.key)
	conditions := t.conditions(filters, &args)
	for _, column := range t.nullableKey() {
		conditions = append(conditions, column+" is not null")
	}
	if after != nil {
		conditions = append(conditions, args.after(key, after))
	}
	query := fmt.Sprintf("select %s%s where %s order by %s limit %d",
		t.selected(0, slices.Concat(t.key, t.read)), t.from(0), strings.Join(conditions, " and "), strings.Join(key, ", "), limit)
	err = t.reading(ctx, func(ctx context.Context) error {
		result, err := t.session.Read(ctx, database.Limit{Rows: limit, Bytes: loadBytes}, query, args.values...)
		heads, more = make([]Head, len(result.Rows)), result.Cut
		for i, row := range result.Rows {
			heads[i] = Head{Key: row[:len(key)], Values: row[len(key):]}
		}
		return err
	})
	return heads, more, err
}

// Heads returns the rows that have one of the keys, of which there are at most PartSize. It locks nothing.
func (t *Table) Heads(ctx context.Context, keys []database.Row) (heads []Head, err error) {
	where, args := t.whereKeys(keys)
	err = t.reading(ctx, func(ctx context.Context) error {
		found, err := t.session.All(ctx, "select "+t.selected(0, slices.Concat(t.key, t.read))+t.from(0)+where, args...)
		for _, row := range found {
			heads = append(heads, Head{Key: row[:len(t.key)], Values: row[len(t.key):]})
		}
		return err
	})
	return heads, err
}

func (t *Table) nullableKey() []string {
	return t.named(0, slices.DeleteFunc(slices.Clone(t.key), func(place int) bool { return !t.table().Columns[place].Nullable }))
}

// Count counts the rows that pass the filters.
func (t *Table) Count(ctx context.Context, filters ...Filter) (n int, err error) {
	args := arguments{dialect: t.dialect}
	query := "select count(*)" + t.from(0) + " where " + strings.Join(t.conditions(filters, &args), " and ")
	err = t.reading(ctx, func(ctx context.Context) error {
		answer, err := t.session.All(ctx, query, args.values...)
		if err == nil {
			n, err = strconv.Atoi(answer[0][0].Text)
		}
		return err
	})
	return n, err
}

// CountKeyless counts the rows that pass the filters, and that Scan leaves out.
func (t *Table) CountKeyless(ctx context.Context, filters []Filter) (int, error) {
	nullable := t.nullableKey()
	if len(nullable) == 0 {
		return 0, nil
	}
	keyless := func(*Table, *arguments) string { return "(" + strings.Join(nullable, " is null or ") + " is null)" }
	return t.Count(ctx, append(slices.Clone(filters), keyless)...)
}

// Having shows visit the values of Spec.Read in each row that has one of the texts in one of those columns. The
// database may take other texts for equal. visit must not keep the values.
func (t *Table) Having(ctx context.Context, place int, texts []string, visit func(database.Row)) error {
	column, _ := t.readColumn(place)
	each := database.Limit{Skip: func(values database.Row) bool {
		visit(values)
		return true
	}}
	return t.reading(ctx, func(ctx context.Context) error {
		for part := range slices.Chunk(texts, listSize(1)) {
			keys := make([]database.Row, len(part))
			for i, text := range part {
				keys[i] = database.Row{database.TextValue(text)}
			}
			args := arguments{dialect: t.dialect}
			query := "select " + t.selected(0, t.read) + t.from(0) + " where " + args.among([]string{column}, keys, false)
			if _, err := t.session.Read(ctx, each, query, args.values...); err != nil {
				return err
			}
		}
		return nil
	})
}

// Least returns the values of Spec.Read in the row that has the least time in one of those columns, or nil if there
// is none, or the column is not one that the database sorts by time. It passes over values that may stand for no time.
func (t *Table) Least(ctx context.Context, place int) (values database.Row, err error) {
	column, class := t.readColumn(place)
	var readable string
	switch class {
	case catalog.Instant, catalog.LocalTime:
		readable = fmt.Sprintf("%[1]s >= '1901-01-02' and (%[1]s < '1969-12-30' or %[1]s >= '1970-01-03')", column)
	case catalog.Integer:
		readable = fmt.Sprintf("%s >= %d", column, int64(FirstMillis))
	default:
		return nil, nil
	}
	err = t.reading(ctx, func(ctx context.Context) error {
		found, err := t.session.All(ctx, "select "+t.selected(0, t.read)+t.from(0)+" where "+readable+" order by "+column+" limit 1")
		if len(found) > 0 {
			values = found[0]
		}
		return err
	})
	return values, err
}
