package sql

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"ebb/engine/connection/database"
	"ebb/engine/connector"
	"ebb/eventlog/wait"
)

// followCursor stores the rows past the cursor.
//
//  1. Find the highest cursor value that can be seen.
//  2. Wait for the transactions that are open, since one may yet commit a lower value.
//  3. Read a page of the rows up to that value.
//  4. Check that the ids up to the cursor were not given again before that read. If they were, go back and start over.
//  5. Commit the page with the position after it, and go on from 3.
func (s *Source) followCursor(ctx context.Context, at position) error {
	limited, cancel := context.WithTimeout(ctx, s.settings.Timeout)
	defer cancel()
	p, err := s.settings.plan(limited, s.db)
	if err != nil {
		return err
	}
	high, err := p.highest(limited, at)
	if err != nil {
		return err
	}
	if high.Kind != database.Null && high != at.Top {
		if err := s.awaitTransactions(ctx); err != nil {
			return err
		}
	}
	for more := true; more; {
		page, err := p.page(ctx, at, high)
		if err != nil {
			return err
		}
		checked, err := p.rewind(ctx, at)
		switch {
		case err != nil:
			return err
		case checked.Top != at.Top:
			s.options.Log.Warn("the rows at the cursor have gone or changed, so the source reads those that now have their ids")
			if err := s.store(ctx, nil, checked); err != nil {
				return err
			}
			return s.followCursor(ctx, checked)
		case len(page.Rows) == 0 && (at.Top.Kind == database.Null || reflect.DeepEqual(checked, at)):
			return nil
		case len(page.Rows) == 0:
			return s.store(ctx, nil, checked)
		}
		messages, err := s.encode(page)
		if err != nil {
			return err
		}
		more = page.Cut || len(messages) < len(page.Rows)
		var taken int
		at, taken = p.advance(checked, page.Rows[:len(messages)], more)
		at.History = p.remember(checked.History, page.Rows[:taken])
		if err := s.store(ctx, messages[:taken], at); err != nil {
			return err
		}
	}
	return nil
}

// plan is the user's query, as the database describes it now.
type plan struct {
	db      *database.DB
	timeout time.Duration
	origin  database.Value     // where ids start again: 0, or `from` if that is lower
	query   database.Statement // with no order or limit of its own
	names   []string           // of its columns
	columns string             // the list that a page selects

	column database.Column // the cursor
	cursor string          // its name, quoted
	place  int             // and its place in a row

	// rows tells apart the rows that share a cursor value.
	rows fingerprinter
	// identity tells a row from a later one with its id, by the identifying columns: `key`, or those of its own table.
	identity    fingerprinter
	identifying []string
}

func (s SourceSettings) plan(ctx context.Context, db *database.DB) (*plan, error) {
	// The user's own limit could fall among rows that share a cursor value, and the rest would never be read.
	p := &plan{db: db, timeout: s.Timeout, query: s.Query.Before("limit", "fetch")}
	p.origin = s.From
	if idOf(s.From) > 0 {
		p.origin = database.IntegerValue(0)
	}
	if !p.query.Has("distinct") {
		p.query = p.query.Before("order") // with it, the database would sort all that is left for each page
	}
	described, err := db.Describe(ctx, p.query.Text)
	if err != nil {
		return nil, err
	}
	var selected []string
	for _, c := range described {
		quoted := db.Dialect().Quote(c.Name)
		expression := "q." + quoted
		if db.Dialect() == database.SQLite {
			expression = "+" + expression + " as " + quoted // see database.DB.AsStored
		}
		p.names = append(p.names, c.Name)
		selected = append(selected, expression)
	}
	if _, err := database.NewEncoder(p.names); err != nil {
		return nil, err
	}
	places, err := placesOf("cursor", []string{s.Cursor}, p.names)
	if err != nil {
		return nil, err
	}
	p.columns = strings.Join(selected, ", ")
	p.place = places[0]
	p.column = described[p.place]
	p.cursor = "q." + db.Dialect().Quote(p.column.Name)
	if len(s.Key) > 0 {
		p.identifying = append([]string{s.Cursor}, s.Key...)
		p.rows.places, err = placesOf("key", p.identifying, p.names)
		p.identity.places = p.rows.places
		return p, err
	}
	for i, c := range described {
		if c.Table == p.column.Table {
			p.identifying = append(p.identifying, c.Name)
			p.identity.places = append(p.identity.places, i)
		}
	}
	return p, nil
}

// from returns the clauses that give the rows which may be new at a position, and their arguments.
func (p *plan) from(at position) (string, []database.Value) {
	args := slices.Repeat([]database.Value{at.Floor}, len(p.query.Names))
	clauses := " from (" + p.query.Text + ") q where " + p.cursor
	if at.Top.Kind == database.Null {
		return clauses + " is not null", args
	}
	comparison := " >= "
	if at.Floor == at.Top {
		comparison = " > "
	}
	args = append(args, at.Top)
	return clauses + comparison + p.db.Dialect().Placeholder(len(args)), args
}

// upTo returns the query for the rows from a position up to high, in order, and its arguments.
func (p *plan) upTo(at position, high database.Value) (string, []database.Value) {
	clauses, args := p.from(at)
	args = append(args, high)
	placeholder := p.db.Dialect().Placeholder(len(args))
	return fmt.Sprintf("select %s%s and %s <= %s order by %[3]s", p.columns, clauses, p.cursor, placeholder), args
}

// highest is NULL if the query has no row.
func (p *plan) highest(ctx context.Context, at position) (database.Value, error) {
	clauses, args := p.from(at)
	column := p.cursor
	if p.db.Dialect() == database.SQLite {
		column = "+" + column
	}
	rows, err := p.db.All(ctx, "select "+column+clauses+" order by "+p.cursor+" desc limit 1", args...)
	if fault, ok := errors.AsType[*database.Error](err); ok && fault.Rejected && at.Top.Kind == database.Null {
		err = fmt.Errorf("%w: if the cursor is not a number, give `from` a value of its type, such as 2000-01-01", err)
	}
	if err != nil || len(rows) == 0 {
		return database.Value{}, err
	}
	return rows[0][0], nil
}

// page reads the next rows that are not stored yet, up to high.
func (p *plan) page(ctx context.Context, at position, high database.Value) (database.Result, error) {
	if high.Kind == database.Null {
		return database.Result{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	// Rows that share a value are read again for each page of them, so their pages grow.
	limit := database.Limit{Rows: max(pageRows, len(at.Seen)/2), Bytes: pageBytes}
	if seen := newTally(at.Seen); len(seen) > 0 {
		limit.Skip = func(row database.Row) bool { return row[p.place] == at.Top && seen.take(p.rows.of(row)) }
	}
	query, args := p.upTo(at, high)
	query += fmt.Sprint(" limit ", limit.Rows+len(at.Seen))
	return p.db.Read(ctx, limit, query, args...)
}

// advance returns the position after some of a page's rows, and how many those are. more says that rows follow.
func (p *plan) advance(at position, rows []database.Row, more bool) (position, int) {
	last := rows[len(rows)-1][p.place]
	first := slices.IndexFunc(rows, func(row database.Row) bool { return row[p.place] == last })
	before := at.Top
	if first > 0 {
		before = rows[first-1][p.place]
	}
	switch {
	case more && first > 0: // the next page has all the rows of the last value
		return position{Basis: at.Basis, Floor: before, Top: before}, first
	case !more && p.column.Unique:
		return position{Basis: at.Basis, Floor: last, Top: last}, len(rows)
	case last != at.Top:
		at.Top, at.Seen = last, nil
		if before.Kind != database.Null {
			at.Floor = before
		}
	}
	for _, row := range rows[first:] {
		at.Seen = append(at.Seen, p.rows.of(row))
	}
	return at, len(rows)
}

// openTransactions lists the transactions of this database's other clients, each with its process, and the prepared
// ones with none. Any user may read all of this. A transaction that has written nothing yet counts, since now() is
// the time at which it began.
const openTransactions = `
	select l.virtualxid, l.pid from pg_catalog.pg_locks l join pg_catalog.pg_stat_activity a using (pid)
	where l.locktype = 'virtualxid' and l.virtualxid = l.virtualtransaction and l.pid <> pg_backend_pid()
		and a.datname = current_database() and a.usesysid is not null
	union all select transaction::text, null from pg_catalog.pg_prepared_xacts where database = current_database()
	union all select 'replica', null where pg_is_in_recovery()`

var errReplica = errors.New("the database is a replica, which cannot tell whether a row will commit late: " +
	"connect to its primary")

// awaitTransactions returns once every transaction that is open now has ended. SQLite has one writer at a time,
// so there its commits are in the order of their values.
func (s *Source) awaitTransactions(ctx context.Context) error {
	if s.db.Dialect() != database.Postgres {
		return nil
	}
	var awaited []database.Row
	for began, checks := time.Now(), 1; ; checks++ {
		limited, cancel := context.WithTimeout(ctx, s.settings.Timeout)
		open, err := s.db.All(limited, openTransactions)
		cancel()
		if err != nil {
			return err
		}
		if n := len(open); n > 0 && open[n-1][0].Text == "replica" {
			return errReplica
		}
		if checks > 1 {
			open = stillAwaited(awaited, open)
		}
		awaited = open
		if len(awaited) == 0 {
			return nil
		}
		if time.Since(began) > s.settings.Timeout {
			s.options.Alarm(connector.AlarmUnreadable, "new rows wait for "+describeTransaction(awaited[0])+
				", which may yet commit earlier ones: end it, or use `mark` in place of `cursor`")
		}
		if !wait.Sleep(ctx, wait.Backoff(checks, 2*time.Millisecond, time.Second)) {
			return ctx.Err()
		}
	}
}

// stillAwaited returns those of awaited that are open. One that has left its process may be prepared now.
func stillAwaited(awaited, open []database.Row) []database.Row {
	isPrepared := func(t database.Row) bool { return t[1].Kind == database.Null }
	among := func(list []database.Row, t database.Row) bool {
		return slices.ContainsFunc(list, func(other database.Row) bool { return other[0] == t[0] })
	}
	left := slices.ContainsFunc(awaited, func(t database.Row) bool { return !isPrepared(t) && !among(open, t) })
	return slices.DeleteFunc(open, func(t database.Row) bool { return !among(awaited, t) && (!left || !isPrepared(t)) })
}

func describeTransaction(t database.Row) string {
	if t[1].Kind == database.Null {
		return "the prepared transaction " + t[0].Text
	}
	return "the open transaction of the database's process " + t[1].Text
}
