package database

import (
	"context"
	"errors"
	"net/url"
	"strings"
)

// Error is what went wrong with a database. Its text is safe for a log or an alarm: it holds no secret, and a
// server's own words only where they cannot quote a row.
type Error struct {
	Code string // such as "sql-23505"; "" if the server gave none, as when it cannot be reached
	// Detail has the server's own words, which may quote a row: seal it.
	Detail string
	// Rejected is set if the values are at fault, so that the same again will fail again.
	Rejected bool
	// Locked is set if the statement gave way to another client's lock.
	Locked bool

	summary string
	cause   error
}

func (e *Error) Error() string { return e.summary }

// Unwrap gives the network's error, for an Error with no Code.
func (e *Error) Unwrap() error { return e.cause }

func rejection(code, text string) *Error {
	return &Error{Code: code, Detail: text, Rejected: true, summary: text}
}

// serverError is a driver's error in common terms.
type serverError struct {
	code    string
	message string
	// quotesNoRow is set if message can only name parts of the schema, a user or a resource.
	quotesNoRow      bool
	rejected, locked bool
}

func (db *DB) explain(err error) error {
	if err == nil {
		return nil
	}
	e := &Error{}
	if answer, ok := db.Dialect().serverError(err); ok {
		e = &Error{Code: "sql-" + answer.code, Rejected: answer.rejected, Locked: answer.locked}
		e.Detail = answer.message + " (" + answer.code + ")"
		e.summary = e.Detail
		if !answer.quotesNoRow {
			e.summary = "the database answered with error " + answer.code
		}
	} else {
		e.cause = err
		e.Detail = strings.Join(strings.Fields(err.Error()), " ")
		if errors.Is(err, context.DeadlineExceeded) {
			e.Detail = "the database did not answer in time"
		}
		e.summary = e.Detail
	}
	e.Detail = db.withoutPassword(e.Detail)
	e.summary = "connection " + db.settings.Name + ": " + db.withoutPassword(e.summary)
	return e
}

func (d Dialect) serverError(err error) (serverError, bool) {
	switch d {
	case Postgres:
		return postgresError(err)
	case MySQL:
		return mysqlError(err)
	case SQLServer:
		return sqlserverError(err)
	}
	return sqliteError(err)
}

func (db *DB) withoutPassword(text string) string {
	if db.password == "" {
		return text
	}
	return strings.NewReplacer(db.password, "…", url.QueryEscape(db.password), "…").Replace(text)
}
