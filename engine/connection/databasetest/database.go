package databasetest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"ebb/engine/connection/database"
)

// Dialects are those that tests can reach.
var Dialects = []database.Dialect{database.Postgres, database.MySQL, database.SQLite}

// Database is an empty database of one test's own, under the connection name "app".
type Database struct {
	*database.DB
	Settings database.Settings
	Name     string // on its server

	t testing.TB
}

var made atomic.Int64

// New makes a database on the server that the package's tests share.
func New(t testing.TB, dialect database.Dialect) *Database {
	t.Helper()
	if dialect != database.SQLite {
		return sharedServer(t, dialect).New(t)
	}
	file := filepath.Join(t.TempDir(), "app.db")
	must(t, os.WriteFile(file, nil, 0o600))
	return open(t, database.Settings{Name: "app", Dialect: dialect, File: file})
}

// New makes a database on the server.
func (s *Server) New(t testing.TB) *Database {
	t.Helper()
	name := fmt.Sprintf("test%d", made.Add(1))
	server, err := s.settings("").Open()
	must(t, err)
	defer server.Close()
	_, err = server.Exec(t.Context(), "create database "+name)
	must(t, err)
	d := open(t, s.settings(name))
	d.Name = name
	return d
}

func open(t testing.TB, settings database.Settings) *Database {
	t.Helper()
	db, err := settings.Open()
	must(t, err)
	t.Cleanup(func() { _ = db.Close() }) // its server may be gone
	return &Database{DB: db, Settings: settings, t: t}
}

// Each runs a test in parallel on a new database of each dialect, or of those that are named.
func Each(t *testing.T, test func(*testing.T, *Database), dialects ...database.Dialect) {
	t.Parallel()
	if len(dialects) == 0 {
		dialects = Dialects
	}
	for _, dialect := range dialects {
		t.Run(string(dialect), func(t *testing.T) {
			t.Parallel()
			test(t, New(t, dialect))
		})
	}
}

// YAML is the connection as it stands after its name in ebb.yaml.
func (d *Database) YAML() string {
	if d.Dialect() == database.SQLite {
		return fmt.Sprintf("{ sqlite: { file: %q } }", d.Settings.File)
	}
	return fmt.Sprintf("{ %s: { url: %q } }", d.Dialect(), d.Settings.URL)
}

// Pick returns the text for the database's dialect.
func (d *Database) Pick(postgres, mysql, sqlite string) string {
	return map[database.Dialect]string{database.Postgres: postgres, database.MySQL: mysql, database.SQLite: sqlite}[d.Dialect()]
}

// IsMariaDB tells the two servers of the MySQL dialect apart.
func (d *Database) IsMariaDB() bool { return d.Dialect() == database.MySQL && mysqld() == "" }

// PickServer returns the text for the server that speaks the MySQL dialect.
func (d *Database) PickServer(mariadb, mysql string) string {
	if d.IsMariaDB() {
		return mariadb
	}
	return mysql
}

// Run runs statements that have to succeed.
func (d *Database) Run(statements ...string) {
	d.t.Helper()
	for _, statement := range statements {
		if _, err := d.Exec(context.Background(), statement); err != nil {
			d.t.Fatalf("%s: %s", statement, err.(*database.Error).Detail) //nolint:errorlint // Exec returns no other type.
		}
	}
}

// Rows returns a query's rows, each with "|" between its values.
func (d *Database) Rows(query string) (lines []string) {
	d.t.Helper()
	rows, err := d.All(context.Background(), query)
	must(d.t, err)
	for _, row := range rows {
		texts := make([]string, len(row))
		for i, v := range row {
			texts[i] = v.Text
			if v.Kind == database.Null {
				texts[i] = "NULL"
			}
		}
		lines = append(lines, strings.Join(texts, "|"))
	}
	return lines
}

// Want fails the test unless the query's Rows, with a space between them, are these.
func (d *Database) Want(query, want string) {
	d.t.Helper()
	if got := strings.Join(d.Rows(query), " "); got != want {
		d.t.Fatalf("%s\n got %.600s\nwant %.600s", query, got, want)
	}
}

// Numbers is a table expression whose column n counts from 1 to count.
func (d *Database) Numbers(count int) string {
	return fmt.Sprintf(d.Pick(
		"generate_series(1, %d) n",
		d.PickServer(
			"(select seq as n from seq_1_to_%d) numbers",
			"json_table(concat('[0', repeat(',0', %d - 1), ']'), '$[*]' columns (n for ordinality)) numbers",
		),
		"(with recursive counted(n) as (select 1 union all select n + 1 from counted where n < %d) select n from counted)",
	), count)
}

// Begin opens a transaction on a connection of its own, and runs statements in it. The function commits it.
func (d *Database) Begin(statements ...string) (commit func(more ...string)) {
	d.t.Helper()
	session, err := d.Session(context.Background())
	must(d.t, err)
	d.t.Cleanup(session.Close)
	run := func(statements []string) {
		for _, statement := range statements {
			_, err := session.Exec(context.Background(), statement)
			must(d.t, err)
		}
	}
	run(append([]string{"begin"}, statements...))
	return func(more ...string) {
		run(append(more, "commit"))
		session.Close()
	}
}

// Reconnect uses up the pool's connections that a kill of the server has broken.
func (d *Database) Reconnect() {
	for range 20 {
		if _, err := d.All(context.Background(), "select 1"); err == nil {
			return
		}
	}
}
