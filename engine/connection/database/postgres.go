package database

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

func postgresEndpoint(s Settings) (endpoint, error) {
	c, err := pgx.ParseConfig(s.URL)
	if err != nil {
		return endpoint{}, badURL("postgres://USER:PASSWORD@HOST:5432/DATABASE")
	}
	// The driver lists each host once for every way of reaching it that sslmode allows.
	tries := append([]*pgconn.FallbackConfig{{Host: c.Host, Port: c.Port, TLSConfig: c.TLSConfig}}, c.Fallbacks...)
	optional := slices.ContainsFunc(tries, func(t *pgconn.FallbackConfig) bool { return t.TLSConfig == nil })
	var hosts []*pgconn.FallbackConfig
	for _, t := range tries {
		if n := len(hosts); n > 0 && hosts[n-1].Host == t.Host && hosts[n-1].Port == t.Port {
			continue
		}
		var insisted *tls.Config
		if !optional {
			insisted = t.TLSConfig
		}
		if t.TLSConfig, err = s.secure(t.Host, insisted); err != nil {
			return endpoint{}, err
		}
		hosts = append(hosts, t)
	}
	c.TLSConfig, c.Fallbacks = hosts[0].TLSConfig, hosts[1:]
	c.ConnectTimeout = cmp.Or(c.ConnectTimeout, connectTimeout)
	c.RuntimeParams["application_name"] = cmp.Or(c.RuntimeParams["application_name"], "ebb")
	c.RuntimeParams["client_encoding"] = "UTF8"
	if c.DefaultQueryExecMode == pgx.QueryExecModeSimpleProtocol {
		c.DefaultQueryExecMode = pgx.QueryExecModeExec // the simple protocol would write values into the SQL
	}
	schemas := c.RuntimeParams["search_path"] + c.RuntimeParams["options"]
	target := strings.TrimSpace(fmt.Sprintf("%s:%d/%s %s", c.Host, c.Port, cmp.Or(c.Database, c.User), schemas))
	return endpoint{connector: stdlib.GetConnector(*c), password: c.Password, target: target}, nil
}

func postgresReading(typeName string) (Kind, func(string) string) {
	switch typeName {
	case "JSON", "JSONB":
		return JSON, nil
	case "XML":
		return Text, nil
	case "DATE":
		return Text, withEra(dateOnly)
	case "TIMESTAMP":
		return Text, withEra(withoutZone)
	case "TIMESTAMPTZ":
		return Text, withEra(inUTC)
	case "FLOAT4":
		return Float, asFloat32
	}
	return Bytes, nil
}

// withEra writes a year before 1 as PostgreSQL reads it. To Go, 1 BC is the year 0.
func withEra(format func(string) string) func(string) string {
	return func(stamp string) string {
		stamp = format(stamp)
		digits, rest, _ := strings.Cut(strings.TrimPrefix(stamp, "-"), "-")
		year, err := strconv.Atoi(digits)
		if err != nil || year > 0 && stamp[0] != '-' {
			return stamp
		}
		return fmt.Sprintf("%04d-%s BC", year+1, rest)
	}
}

func inUTC(stamp string) string {
	at, err := time.Parse(time.RFC3339Nano, stamp)
	if err != nil {
		return stamp // infinity
	}
	return at.UTC().Format(time.RFC3339Nano)
}

// asFloat32 takes off the digits that a driver added by widening a 4-byte float.
func asFloat32(number string) string {
	f, _ := strconv.ParseFloat(number, 64) // floatValue wrote it
	return floatValue(f, 32).Text
}

func postgresError(err error) (serverError, bool) {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || len(e.Code) != 5 {
		return serverError{}, false
	}
	answer := serverError{code: e.Code, message: strings.TrimSpace(e.Message + " " + e.Detail)}
	switch class := e.Code[:2]; class {
	case "21", "22", "23", "27", "44", "54", "P0": // cardinality, data, constraints, checks, limits, RAISE
		answer.rejected = true
	case "08", "0A", "25", "28", "3D", "3F", "40", "42", "53", "55", "57", "58":
		answer.message = e.Message
		answer.quotesNoRow = e.Where == "" // inside a function, the text may have been built from values
		answer.locked = class == "40" || e.Code == "55P03"
	}
	return answer, true
}

// pipeline sends a transaction's statements without waiting for each answer. failed is the index of the one that
// the error is for, or -1.
func (db *DB) pipeline(ctx context.Context, statement string, rows [][]Value) (failed int, err error) {
	conn, err := db.pool.Conn(ctx)
	if err != nil {
		return -1, db.explain(err)
	}
	defer conn.Close()
	failed = -1
	err = conn.Raw(func(driverConn any) error {
		// A batch is one transaction, which ends with it.
		batch := &pgx.Batch{}
		for _, args := range rows {
			batch.Queue(statement, db.arguments(args)...)
		}
		results := driverConn.(*stdlib.Conn).Conn().SendBatch(ctx, batch)
		for i := range rows {
			if _, err := results.Exec(); err != nil {
				failed = i
				_ = results.Close() // it repeats err
				return err
			}
		}
		return results.Close()
	})
	if e, ok := errors.AsType[pgx.ErrPreprocessingBatch](err); ok && !isServerError(e) && strings.Contains(e.Error(), "encode") {
		return -1, rejection("sql-type", "a value does not fit the type of its parameter: bytes need a bytea")
	}
	return failed, db.explain(err)
}

func isServerError(err error) bool {
	_, ok := postgresError(err)
	return ok
}
