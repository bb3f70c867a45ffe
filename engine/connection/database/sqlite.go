package database

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

func sqliteEndpoint(s Settings) (endpoint, error) {
	// mode=rw makes no file, so a mistyped path or an unmounted disk does not look like an empty database.
	options := "mode=rw&_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=foreign_keys(1)&_pragma=secure_delete(1)"
	connector, err := sqlite.NewConnector((&url.URL{Scheme: "file", Path: s.File, RawQuery: options}).String())
	return endpoint{connector: connector}, err
}

type sqliteDescriber interface {
	ColumnInfo(query string) ([]sqlite.ColumnInfo, error)
}

// AsStored returns the text of a user's query, changed if need be so that it gives each value as it is stored.
// SQLite's driver rewrites the text in a column that is declared as a time, and the result no longer matches its row.
// It leaves an expression such as +column alone.
func (db *DB) AsStored(ctx context.Context, query Statement) (string, error) {
	if db.Dialect() != SQLite || query.Has("returning") {
		return query.Text, nil
	}
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return "", db.explain(err)
	}
	defer conn.Close()
	var columns []sqlite.ColumnInfo
	err = conn.Raw(func(driverConn any) (err error) {
		columns, err = driverConn.(sqliteDescriber).ColumnInfo(query.Text)
		return err
	})
	if err != nil || !slices.ContainsFunc(columns, isDeclaredAsTime) {
		return query.Text, db.explain(err)
	}
	var numbered, selected []string
	for i, c := range columns {
		numbered = append(numbered, fmt.Sprint("c", i))
		selected = append(selected, fmt.Sprintf("+c%d as %s", i, SQLite.Quote(c.Name)))
	}
	return fmt.Sprintf("with ebb_stored(%s) as (%s) select %s from ebb_stored",
		strings.Join(numbered, ", "), query.Text, strings.Join(selected, ", ")), nil
}

func isDeclaredAsTime(c sqlite.ColumnInfo) bool {
	return slices.Contains([]string{"DATE", "DATETIME", "TIMESTAMP"}, strings.ToUpper(c.DeclType))
}

func sqliteError(err error) (serverError, bool) {
	e, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return serverError{}, false
	}
	number := strconv.Itoa(e.Code())
	message, _, _ := strings.Cut(e.Error(), " ("+number+")")
	answer := serverError{code: number, message: message, quotesNoRow: true}
	switch e.Code() & 0xff {
	case codes.SQLITE_CONSTRAINT, codes.SQLITE_MISMATCH, codes.SQLITE_TOOBIG:
		answer.rejected, answer.quotesNoRow = true, false
	case codes.SQLITE_BUSY, codes.SQLITE_LOCKED:
		answer.locked = true
	case codes.SQLITE_CANTOPEN:
		answer.message = "the file does not exist, or this user may not write it"
	case codes.SQLITE_ERROR:
		// One code covers both a fault in the statement and a function that refuses a value.
		answer.rejected = strings.Contains(message, "JSON") || strings.Contains(message, "integer overflow")
		answer.quotesNoRow = !answer.rejected
	}
	return answer, true
}
