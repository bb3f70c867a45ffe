// Package sql owns the connector for databases: a source that makes a message of each row of a query, and a
// destination that runs a statement for each delivery.
package sql

import (
	"context"
	"slices"
	"strconv"
	"time"

	"ebb/engine/config"
	"ebb/engine/connection"
	"ebb/engine/connection/database"
	"ebb/engine/connector"
)

// Kind is the `sql` source and destination.
var Kind = connector.Kind{Key: "sql", ReadSource: readSource, ReadDestination: readDestination}

// SourceSettings is a query that is run again and again. Exactly one of Cursor and Mark is set.
type SourceSettings struct {
	Database database.Settings
	Query    database.Statement
	Cursor   string // a column of the query
	From     database.Value
	Mark     database.Statement
	// Key names the columns that tell one row from another. Without it, all of them do.
	Key     []string
	Every   time.Duration
	Timeout time.Duration
}

func readSource(v config.Value) connector.SourceSettings {
	b := v.Doc("Makes a message of each row of a query.").
		Block("connection", "query", "cursor", "from", "mark", "key", "every", "timeout")
	query := b.Get("query").Required(`"select * from results where id > :cursor order by id"`)
	from := b.Get("from").Doc("The cursor's first value; 0 unless set.")
	s := SourceSettings{
		Database: connection.Database(b.Get("connection")),
		Cursor:   b.Get("cursor").Doc("The column whose last value is :cursor.").Text(),
		From:     firstCursor(from.Text()),
		Every:    b.Get("every").Doc("The wait between reads.").Duration(5 * time.Second),
		Timeout:  b.Get("timeout").Duration(connector.DefaultTimeout),
	}
	s.Query = s.Database.ReadStatement(query)
	s.Mark = s.Database.ReadStatement(b.Get("mark").Doc("Run for each row once it is stored, to take it out of the query."))
	for _, column := range b.Get("key").Doc("The columns that tell rows apart, if others change by themselves.").Scalars() {
		s.Key = append(s.Key, column.Text())
	}
	if v.Channel().Format != "json" {
		v.Fail("add `format: json` to the channel", "gives rows as JSON, and this channel's format is %s", v.Channel().Format)
	}
	if chosen := b.One("cursor", "mark"); chosen.Key == "mark" {
		from.Refuse("remove it", "is for a source with a cursor")
		s.checkMark(query, chosen)
	} else {
		s.checkCursor(query, chosen)
	}
	return s
}

func firstCursor(text string) database.Value {
	if n, err := strconv.ParseInt(text, 10, 64); text == "" || (err == nil && strconv.FormatInt(n, 10) == text) {
		return database.IntegerValue(n)
	}
	return database.TextValue(text)
}

const markHint = "use `mark` in place of `cursor`, as in `mark: update results set sent = true where id = :id`"

func (s SourceSettings) checkCursor(query, cursor config.Value) {
	if d := s.Database.Dialect; d == database.MySQL || d == database.SQLServer {
		cursor.Fail(markHint, "could skip a row whose transaction commits late, since %s does not tell Ebb which are open", d)
	}
	if len(s.Query.Names) == 0 || slices.ContainsFunc(s.Query.Names, func(name string) bool { return name != "cursor" }) {
		query.Fail("compare the column with it, as in `where id > :cursor`", "must have the parameter :cursor, and no other")
	}
}

func (s SourceSettings) checkMark(query, mark config.Value) {
	if len(s.Query.Names) > 0 {
		query.Fail("select the rows that are not marked yet",
			"has the parameter :%s, and a query with `mark` has none", s.Query.Names[0])
	}
	if len(s.Mark.Names) == 0 {
		mark.Fail("name the row by its columns, as in `where id = :id`",
			"has no parameter, so it would mark rows that were never read")
	}
}

// Traits describes the source.
func (s SourceSettings) Traits() config.SourceTraits {
	return config.SourceTraits{Where: s.Database.Name, Polls: true, NeedsContent: true}
}

// Try has the database check the source's statements.
func (s SourceSettings) Try(ctx context.Context) error {
	db, err := s.Database.Open()
	if err != nil {
		return err
	}
	defer db.Close()
	if s.Cursor != "" {
		p, err := s.plan(ctx, db)
		if err == nil {
			_, err = p.highest(ctx, position{Floor: s.From})
		}
		return err
	}
	columns, err := db.Describe(ctx, s.Query.Text)
	if err != nil {
		return err
	}
	var names []string
	for _, column := range columns {
		names = append(names, column.Name)
	}
	if _, err := placesOf("mark", s.Mark.Names, names); err != nil && names != nil {
		return err
	}
	_, err = db.Describe(ctx, s.Mark.Text)
	return err
}

// DestinationSettings is a statement that is run for each delivery.
type DestinationSettings struct {
	Database  database.Settings
	Statement database.Statement
	Timeout   time.Duration
}

func readDestination(v config.Value) connector.DestinationSettings {
	b := v.Doc("Runs a statement for each message.").Block("connection", "statement", "timeout")
	d := DestinationSettings{
		Database: connection.Database(b.Get("connection")),
		Timeout:  b.Get("timeout").Doc("The longest that a batch may take.").Duration(connector.DefaultTimeout),
	}
	d.Statement = d.Database.ReadStatement(b.Get("statement").Required(`"insert into visits (mrn) values (:mrn)"`))
	return d
}

// Traits describes the destination.
func (d DestinationSettings) Traits() config.DestinationTraits {
	return config.DestinationTraits{Where: d.Database.Name, UsesMeta: true}
}

// Try has the database check the statement.
func (d DestinationSettings) Try(ctx context.Context) error {
	db, err := d.Database.Open()
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.Describe(ctx, d.Statement.Text)
	return err
}
