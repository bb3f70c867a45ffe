package rows

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"ebb/engine/connection/database"
	"ebb/engine/place/table/catalog"
)

const (
	// A scan may read the whole table, and locks nothing. A transaction locks rows.
	scanTimeout        = 10 * time.Minute
	transactionTimeout = time.Minute
)

// Table is a table that has been checked against its catalogue, with a connection of its own. One goroutine uses it
// at a time. No error quotes a row.
type Table struct {
	*layout
	spec    Spec
	db      *database.DB
	session *database.Session
	dialect database.Dialect
	// identity is the database's catalog.Identity.
	identity string
	// A transaction reads the catalogue again after nextCheck, or if its catalog.Stamp is no longer checkedStamp.
	nextCheck    time.Time
	checkedStamp string
	// cascade is why nothing may be deleted, if the schema forbids it or may hide a foreign key.
	cascade error
	grants  catalog.Grants // on MySQL and MariaDB
	// hidesTriggers is set if the server lists a trigger only to a user who may drop it.
	hidesTriggers bool
	// returnsDeleted is set if the server has DELETE … RETURNING, and can fail it at once at a locked row.
	returnsDeleted bool
	// transactions counts those that may have written.
	transactions int64
	lastLoad     serverLoad
	closed       bool
	preview      *Preview
	protections  []protection
}

// Open connects, and reads the catalogue.
func Open(ctx context.Context, settings database.Settings, spec Spec) (*Table, error) {
	db, err := settings.Open()
	if err != nil {
		return nil, err
	}
	t := &Table{spec: spec, db: db, dialect: db.Dialect()}
	if t.session, err = db.Session(ctx); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	if err := t.prepare(ctx, settings); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Table) prepare(ctx context.Context, settings database.Settings) error {
	t.returnsDeleted = t.dialect == database.Postgres
	if t.dialect == database.MySQL {
		if err := t.prepareMySQL(ctx); err != nil {
			return err
		}
	}
	err := t.reading(ctx, func(ctx context.Context) (err error) {
		if t.identity, err = catalog.Identity(ctx, t.session.Querier, settings); err != nil {
			return err
		}
		t.layout, err = readLayout(ctx, t.session.Querier, t.spec)
		return err
	})
	if err != nil {
		return err
	}
	t.cascade = t.addForeignKeys()
	if t.cascade == nil && t.dialect == database.MySQL {
		t.cascade = t.grants.CheckForeignKeysVisible()
	}
	return nil
}

func (t *Table) prepareMySQL(ctx context.Context) (err error) {
	if t.grants, err = catalog.ReadGrants(ctx, t.session.Querier); err != nil {
		return err
	}
	version, err := t.session.All(ctx, "select version()")
	if err != nil {
		return err
	}
	isMariaDB := strings.Contains(version[0][0].Text, "MariaDB")
	t.returnsDeleted = isMariaDB
	t.hidesTriggers = !isMariaDB
	// The session is never used for anything else. With no wait at all, MariaDB fails SKIP LOCKED.
	for _, setting := range []string{
		"set time_zone = '+00:00', sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', foreign_key_checks = 1",
		"set innodb_lock_wait_timeout = 1, lock_wait_timeout = 1",
		"set sql_mode = concat(@@sql_mode, ',STRICT_ALL_TABLES')",
		"set session transaction isolation level read committed",
	} {
		if _, err := t.session.Exec(ctx, setting); err != nil {
			return err
		}
	}
	return nil
}

// Close hangs up.
func (t *Table) Close() {
	if !t.closed {
		t.closed = true
		t.session.Close()
		_ = t.db.Close() // the session's work is committed or undone, whatever this says
	}
}

// These are set for each transaction, since a pooler may give the next one another connection. With row security
// off, a policy that would hide rows is an error. Times and numbers are written in forms that read back exact.
const postgresBegin = `begin isolation level read committed;
	set local row_security = off; set local lock_timeout = '200ms'; set local idle_in_transaction_session_timeout = '1min';
	set local timezone = 'UTC'; set local datestyle = 'ISO'; set local intervalstyle = 'postgres';
	set local extra_float_digits = 3; set local bytea_output = 'hex'; set local jit = off`

// reading runs work in a transaction that changes nothing.
func (t *Table) reading(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	return t.transact(ctx, "begin", "rollback", work)
}

// writing runs work in a transaction, and commits it unless work fails.
func (t *Table) writing(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	t.transactions++
	begin := "begin"
	if t.dialect == database.SQLite {
		begin = "begin immediate"
	}
	return t.transact(ctx, begin, "commit", work)
}

func (t *Table) transact(ctx context.Context, begin, end string, work func(context.Context) error) error {
	if t.dialect == database.Postgres {
		begin = postgresBegin
	}
	_, err := t.session.Exec(ctx, begin)
	if err == nil {
		err = work(ctx)
	}
	if err == nil {
		_, err = t.session.Exec(ctx, end)
	}
	if err == nil {
		return nil
	}
	// The next BEGIN would commit what MySQL has open, so a session that cannot roll back is not used again.
	// SQLite may have rolled back by itself, and refuses a BEGIN if it has not.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	if _, failure := t.session.Exec(ctx, "rollback"); failure != nil && t.dialect != database.SQLite {
		t.session.Close()
	}
	return err
}

var errUndo = errors.New("the transaction was only a trial")

// Cascade is the part of CheckDeletable that needs no right to write.
func (t *Table) Cascade() error { return t.cascade }

// CheckDeletable finds what would stop a deletion, or make one unsafe, before anything is archived for it.
func (t *Table) CheckDeletable(ctx context.Context) error {
	if t.cascade != nil {
		return t.cascade
	}
	err := t.writing(ctx, func(ctx context.Context) error {
		replica := map[database.Dialect]string{database.Postgres: "pg_is_in_recovery()", database.MySQL: "@@read_only + 0", database.SQLite: "0"}
		answer, err := t.session.All(ctx, "select "+replica[t.dialect])
		if err != nil {
			return err
		}
		if answer[0][0].True() {
			return errors.New("the database is read-only, as a replica is: connect to its primary")
		}
		for _, m := range t.members {
			from := " from " + t.quoted(m.Name) + " where 1 = 0"
			if _, err := t.session.Exec(ctx, "delete"+from); err != nil {
				return m.explainRight(err, "DELETE")
			}
			if _, err := t.session.All(ctx, "select *"+from+t.locking("")); err != nil {
				return fmt.Errorf("%w (to lock a row takes the right to update one of its columns)", err)
			}
		}
		return errUndo
	})
	if errors.Is(err, errUndo) {
		return nil
	}
	return err
}

// recheck makes sure that the schema is still the one that the rows were read under. Some catalogues are slow, so
// unless a foreign key or a column is known to be new, it takes at most a twentieth of the time.
func (t *Table) recheck(ctx context.Context) error {
	began := time.Now()
	names := make([]catalog.Name, len(t.members))
	for i, m := range t.members {
		names[i] = m.Name
	}
	stamp, err := catalog.Stamp(ctx, t.session.Querier, names)
	if err != nil || (stamp == t.checkedStamp && began.Before(t.nextCheck)) {
		return err
	}
	now, err := readLayout(ctx, t.session.Querier, t.spec)
	if err == nil {
		err = now.addForeignKeys()
	}
	if err == nil && !reflect.DeepEqual(now.withoutIndexes(), t.withoutIndexes()) {
		err = errors.New("the schema changed while rows were being deleted: the next sweep reads it again")
	}
	if err == nil {
		t.nextCheck = time.Now().Add(20 * time.Since(began))
		t.checkedStamp = stamp
	}
	return err
}

func (l *layout) withoutIndexes() layout {
	bare := *l
	bare.members = slices.Clone(l.members)
	for i, m := range l.members {
		bare.members[i].Table = &catalog.Table{Name: m.Name, Columns: m.Columns, References: m.References}
	}
	return bare
}

// Columns describes the columns of Spec.Read.
func (l *layout) Columns() []catalog.Column {
	columns := make([]catalog.Column, len(l.read))
	for i, place := range l.read {
		columns[i] = l.table().Columns[place]
	}
	return columns
}

// Warnings names what makes the work slow, or reaches further than Ebb can see. searched are places in Spec.Read.
func (t *Table) Warnings(ctx context.Context, searched []int) (warnings []string, err error) {
	lacksIndex := func(table *catalog.Table, columns ...string) {
		if !slices.ContainsFunc(table.Indexes, func(i catalog.Index) bool { return slices.Contains(columns, i.Columns[0]) }) {
			warnings = append(warnings, fmt.Sprintf("%s has no index on %s, so each search of it reads the whole table",
				table.Name, strings.Join(columns, ", ")))
		}
	}
	for _, i := range searched {
		lacksIndex(t.table(), t.Columns()[i].Name)
	}
	for _, m := range t.members[1:] {
		lacksIndex(m.Table, m.columns...)
	}
	warnings = append(warnings, t.TriggerWarnings()...)
	err = t.reading(ctx, func(ctx context.Context) error {
		for _, k := range t.keepers {
			keeper, err := catalog.Read(ctx, t.session.Querier, k.from.String())
			if err != nil {
				return err
			}
			lacksIndex(keeper, k.columns...)
		}
		return nil
	})
	return warnings, err
}

// TriggerWarnings names the triggers that run at a deletion. One may keep a copy of the row.
func (t *Table) TriggerWarnings() (warnings []string) {
	for _, m := range t.members {
		if t.hidesTriggers && len(m.Triggers) == 0 && !t.grants.HasTriggerRight(m.Name) {
			warnings = append(warnings, fmt.Sprintf("this user lacks the right TRIGGER on %s, so Ebb cannot see whether a trigger runs at each deletion", m.Name))
		}
		for _, trigger := range m.Triggers {
			warnings = append(warnings, fmt.Sprintf("the trigger %s of %s runs at each deletion, and Ebb cannot see what it does", trigger, m.Name))
		}
	}
	return warnings
}
