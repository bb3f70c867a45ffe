package database

import (
	"context"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// Querier runs statements on a pool, a session or a transaction.
type Querier struct {
	db *DB
	on interface {
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	}
}

// Row is the values of one row, in the order of its columns.
type Row []Value

// Size is the bytes in the row's values.
func (r Row) Size() (size int) {
	for _, v := range r {
		size += len(v.Text)
	}
	return size
}

// AppendKey writes bytes that two rows share only if all their values are the same.
func (r Row) AppendKey(out []byte) []byte {
	for _, v := range r {
		out = binary.AppendUvarint(append(out, byte(v.Kind)), uint64(len(v.Text)))
		out = append(out, v.Text...)
	}
	return out
}

// Pick returns the values at the given places.
func (r Row) Pick(places []int) Row {
	picked := make(Row, len(places))
	for i, place := range places {
		picked[i] = r[place]
	}
	return picked
}

// Result is some or all of a query's rows.
type Result struct {
	Columns []string
	Rows    []Row
	// Cut is set if reading stopped at a Limit, so that there may be more.
	Cut bool
}

// Limit ends a read once it has so many rows or bytes. Zero is no limit.
type Limit struct {
	Rows, Bytes int
	// Skip, if set, sees each row, and must not keep it. One for which it is true is neither returned nor counted.
	Skip func(Row) bool
}

// Exec runs a statement, and returns how many rows it matched.
func (q Querier) Exec(ctx context.Context, statement string, args ...Value) (int64, error) {
	result, err := q.on.ExecContext(ctx, statement, q.db.arguments(args)...)
	if err != nil {
		return 0, q.db.explain(err)
	}
	n, err := result.RowsAffected()
	return n, q.db.explain(err)
}

// All returns every row of a query whose result is known to be small.
func (q Querier) All(ctx context.Context, query string, args ...Value) ([]Row, error) {
	result, err := q.Read(ctx, Limit{}, query, args...)
	return result.Rows, err
}

// Read returns a query's rows up to a limit. No lock or snapshot outlasts the call, outside a transaction.
func (q Querier) Read(ctx context.Context, limit Limit, query string, args ...Value) (Result, error) {
	rows, err := q.on.QueryContext(ctx, query, q.db.arguments(args)...)
	if err != nil {
		return Result{}, q.db.explain(err)
	}
	result, err := read(rows, q.db.Dialect(), limit)
	if err = errors.Join(err, rows.Close()); err != nil {
		return Result{}, q.db.explain(err)
	}
	return result, nil
}

func read(rows *sql.Rows, dialect Dialect, limit Limit) (result Result, err error) {
	types, err := rows.ColumnTypes()
	if err != nil {
		return result, err
	}
	scanners := make([]scanner, len(types))
	targets := make([]any, len(types))
	for i, t := range types {
		result.Columns = append(result.Columns, t.Name())
		scanners[i].kind, scanners[i].format = dialect.reading(t.DatabaseTypeName())
		targets[i] = &scanners[i]
	}
	var spare Row // rows are allocated several at a time
	for size := 0; !result.Cut && rows.Next(); {
		if err := rows.Scan(targets...); err != nil {
			return result, err
		}
		if len(spare) < len(scanners) {
			spare = make(Row, len(scanners)*min(1+len(result.Rows), 64))
		}
		row := spare[:len(scanners):len(scanners)]
		for i := range scanners {
			row[i] = scanners[i].value
		}
		if limit.Skip != nil && limit.Skip(row) {
			continue
		}
		spare = spare[len(row):]
		size += row.Size()
		result.Rows = append(result.Rows, row)
		result.Cut = len(result.Rows) == limit.Rows || (limit.Bytes > 0 && size >= limit.Bytes)
	}
	return result, rows.Err()
}

func (db *DB) arguments(values []Value) []any {
	args := make([]any, len(values))
	for i, v := range values {
		args[i] = v.argument(db.Dialect())
	}
	return args
}

// Encoder writes rows as JSON objects.
type Encoder struct{ keys [][]byte }

// NewEncoder refuses columns that share a name, since one would hide the other.
func NewEncoder(columns []string) (Encoder, error) {
	var e Encoder
	for i, name := range columns {
		if slices.Index(columns, name) != i {
			return e, fmt.Errorf("the query has two columns named %q: rename one with `as`", name)
		}
		e.keys = append(e.keys, append(appendString(nil, name), ':'))
	}
	return e, nil
}

// Message writes a row so that a script reads every digit: see Value.AppendJSON.
func (e Encoder) Message(row Row) []byte { return e.append(nil, row, Value.AppendJSON) }

// AppendExact writes a row so that Decode gives the same values, of the same kinds.
func (e Encoder) AppendExact(out []byte, row Row) []byte {
	return e.append(out, row, Value.AppendExact)
}

func (e Encoder) append(out []byte, row Row, appendValue func(Value, []byte) []byte) []byte {
	size := 2
	for i, key := range e.keys {
		size += len(key) + len(row[i].Text) + 5
	}
	out = append(slices.Grow(out, size), '{')
	for i, key := range e.keys {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendValue(row[i], append(out, key...))
	}
	return append(out, '}')
}

// The most that a lookup may return.
const (
	lookupRows  = 10_000
	lookupBytes = 16 << 20
)

// Lookup runs a query with each parameter taken from args, and returns its first row, or all of them, as JSON
// objects. An *Error that is Rejected will never succeed with these arguments; any other may, later.
func (db *DB) Lookup(ctx context.Context, query Statement, args map[string]json.RawMessage, all bool) ([]json.RawMessage, error) {
	values, err := query.Bind(func(name string) (Value, bool) {
		raw, found := args[name]
		return Decode(raw), found
	})
	if err != nil {
		return nil, err
	}
	limit := Limit{Rows: 1}
	if all {
		limit = Limit{Rows: lookupRows + 1, Bytes: lookupBytes}
	}
	text, err := db.AsStored(ctx, query)
	if err != nil {
		return nil, err
	}
	result, err := db.Read(ctx, limit, text, values...)
	if err != nil {
		return nil, err
	}
	if all && result.Cut {
		return nil, rejection("sql-too-many", "the query gives more than 10,000 rows or 16 MiB: narrow it")
	}
	encoder, err := NewEncoder(result.Columns)
	if err != nil {
		return nil, err
	}
	objects := make([]json.RawMessage, len(result.Rows))
	for i, row := range result.Rows {
		objects[i] = encoder.Message(row)
	}
	return objects, nil
}
