// Package database owns Ebb's SQL clients: their pools, the four dialects, statements with named parameters, values
// that keep every digit, and errors that are safe to log.
package database

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"ebb/engine/config"
)

const (
	connectTimeout = 10 * time.Second
	maxConnections = 16
	// A connection is replaced this often, so that it follows a failover or a SQLite file that was swapped.
	connectionLifetime = 5 * time.Minute
)

// Dialect is a kind of database, by its key under `connections`.
type Dialect string

// The dialects. MySQL covers MariaDB.
const (
	Postgres  Dialect = "postgres"
	MySQL     Dialect = "mysql"
	SQLite    Dialect = "sqlite"
	SQLServer Dialect = "sqlserver"
)

// Quote writes a table's or a column's name so that it can mean nothing else.
func (d Dialect) Quote(name string) string {
	switch d {
	case Postgres:
		return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
	case SQLServer:
		return "[" + strings.ReplaceAll(name, "]", "]]") + "]"
	}
	// SQLite would read a name in double quotes as text, once its column was dropped.
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}

// Placeholder stands for a statement's nth argument, from 1.
func (d Dialect) Placeholder(n int) string {
	switch d {
	case Postgres:
		return fmt.Sprintf("$%d", n)
	case SQLServer:
		return fmt.Sprintf("@p%d", n)
	}
	return "?"
}

// Settings says how to reach one database. Equal settings share a pool.
type Settings struct {
	Name    string // under `connections`
	Dialect Dialect
	// URL may hold a password: never log it. It is "" while its variable is unset, and for SQLite.
	URL  string
	File string // for SQLite
	// Target tells the database from any other, and holds no secret. It is "" while the URL is.
	Target string
	// UseTLS is set if `tls` is. The URL can ask for TLS too.
	UseTLS    bool
	TLS       config.TLS
	Plaintext bool
}

// endpoint is what a dialect makes of Settings.
type endpoint struct {
	connector driver.Connector
	password  string
	target    string
}

func (s Settings) endpoint() (endpoint, error) {
	switch {
	case s.Dialect == SQLite:
		return sqliteEndpoint(s)
	case s.URL == "":
		return endpoint{}, errors.New("its url is read from an environment variable that is not set")
	case s.Dialect == Postgres:
		return postgresEndpoint(s)
	case s.Dialect == MySQL:
		return mysqlEndpoint(s)
	}
	return sqlserverEndpoint(s)
}

// DB is a pool of connections to one database. It is safe for concurrent use. Its errors are of type *Error.
type DB struct {
	Querier
	settings Settings
	pool     *sql.DB
	sessions *sql.DB // never has an idle connection, since a Session hangs up
	password string
	users    int // guarded by pools
}

// pools lets a hundred channels that name one connection stay within a server's limit of clients.
var pools = struct {
	sync.Mutex
	open map[Settings]*DB
}{open: map[Settings]*DB{}}

// Open returns the pool for the settings, and connects to nothing yet. Each Open needs one Close.
func (s Settings) Open() (*DB, error) {
	pools.Lock()
	defer pools.Unlock()
	db := pools.open[s]
	if db == nil {
		e, err := s.endpoint()
		if err != nil {
			return nil, fmt.Errorf("connection %s: %w", s.Name, err)
		}
		db = &DB{settings: s, pool: sql.OpenDB(e.connector), sessions: sql.OpenDB(e.connector), password: e.password}
		db.Querier = Querier{db: db, on: db.pool}
		db.sessions.SetMaxOpenConns(maxConnections)
		db.pool.SetMaxOpenConns(maxConnections)
		db.pool.SetMaxIdleConns(maxConnections)
		db.pool.SetConnMaxIdleTime(time.Minute)
		db.pool.SetConnMaxLifetime(connectionLifetime)
		pools.open[s] = db
	}
	db.users++
	return db, nil
}

// Close ends one use of the pool. The last closes its connections.
func (db *DB) Close() error {
	pools.Lock()
	db.users--
	last := db.users == 0
	if last {
		delete(pools.open, db.settings)
	}
	pools.Unlock()
	if !last {
		return nil
	}
	return db.explain(errors.Join(db.pool.Close(), db.sessions.Close()))
}

// Dialect is the kind of database.
func (q Querier) Dialect() Dialect { return q.db.settings.Dialect }

// Try logs in and reads from the database.
func (s Settings) Try(ctx context.Context) error {
	db, err := s.Open()
	if err != nil {
		return err
	}
	defer db.Close()
	query := "select 1"
	if s.Dialect == SQLite {
		query = "select count(*) from sqlite_schema" // any file answers `select 1`
	}
	_, err = db.All(ctx, query)
	return err
}

// Session is one connection, for work that sets variables or spans transactions. One goroutine uses it at a time.
type Session struct {
	Querier
	conn *sql.Conn
}

// Session makes a new connection. On MySQL, one from the pool would lack the rights that were granted since it began.
func (db *DB) Session(ctx context.Context) (*Session, error) {
	conn, err := db.sessions.Conn(ctx)
	if err != nil {
		return nil, db.explain(err)
	}
	return &Session{Querier: Querier{db: db, on: conn}, conn: conn}, nil
}

// Close hangs up, which rolls back what is open. Nobody else meets the session's variables.
func (s *Session) Close() {
	_ = s.conn.Raw(func(any) error { return driver.ErrBadConn }) // this error is how database/sql is told to hang up
	_ = s.conn.Close()
}
