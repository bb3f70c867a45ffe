package rows

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ebb/engine/connection/database"
	"ebb/eventlog/wait"
)

// ErrMiscount is a deletion that was undone because it took other rows than were locked.
var ErrMiscount = errors.New("a DELETE took more or fewer rows than Ebb had read, and was undone: " +
	"a trigger may interfere, or a child's column may compare otherwise than its parent's")

// Delete is one transaction. It locks the rows of some keys, passing over any that another client has locked, and
// deletes the families for which goes is true. goes is given each family as it is under the lock, with its place in
// keys. After an error nothing is deleted, unless the connection was lost at the commit.
func (t *Table) Delete(ctx context.Context, keys []database.Row, whole bool, goes func(int, *Family) (bool, error)) (deleted []*Family, err error) {
	if t.cascade != nil {
		return nil, t.cascade
	}
	err = t.writing(ctx, func(ctx context.Context) error {
		families, err := t.load(ctx, keys, whole, true)
		if err != nil {
			return err
		}
		for i, f := range families {
			if f == nil {
				continue
			}
			if ok, err := goes(i, f); err != nil {
				return err
			} else if ok && f.Kept == "" {
				deleted = append(deleted, f)
			}
		}
		if len(deleted) == 0 {
			return nil
		}
		for member := range slices.Backward(t.members) {
			if err := t.deleteMember(ctx, member, deleted); err != nil {
				return err
			}
		}
		// The deletions' locks keep the schema as it is now until the commit.
		return t.recheck(ctx)
	})
	if err != nil {
		return nil, err
	}
	return deleted, nil
}

func (t *Table) deleteMember(ctx context.Context, member int, families []*Family) error {
	m := t.members[member]
	var (
		columns []string
		keys    []database.Row
		want    int64
	)
	if member == 0 {
		columns = t.unqualified(t.key)
	}
	for _, name := range m.columns {
		columns = append(columns, t.dialect.Quote(name))
	}
	for _, f := range families {
		want += int64(len(f.rows[member]))
		if member == 0 {
			keys = append(keys, f.Key)
			continue
		}
		for _, parent := range f.rows[m.parent] {
			if key := parent.Pick(m.to); !hasNull(key) {
				keys = append(keys, key)
			}
		}
	}
	for part := range slices.Chunk(keys, listSize(len(columns))) {
		args := arguments{dialect: t.dialect}
		statement := "delete from " + t.quoted(m.Name) + " where " + args.among(columns, part, member == 0 && t.hasIntegerKey())
		n, err := t.session.Exec(ctx, statement, args.values...)
		if err != nil {
			return m.explainDelete(err)
		}
		want -= n
	}
	if want != 0 {
		return fmt.Errorf("%s: %w", m.Name, ErrMiscount)
	}
	return nil
}

// DeleteUnchanged is a quicker Delete, for rows that have been judged already. One statement deletes the rows and
// returns them, and it is committed only if each is as it was read: in its Digest if it has one, or else in its Values.
// Otherwise it reports false, as it does if a row is locked or the table does not allow this. Nothing is then deleted.
func (t *Table) DeleteUnchanged(ctx context.Context, heads []*Head) (bool, error) {
	// A trigger would run for a row that has to stay, and what it does may outlast the rollback.
	if !t.returnsDeleted || t.cascade != nil || t.HasChildren() || t.HasKeepers() || len(t.table().Triggers) > 0 {
		return false, nil
	}
	keys := make([]database.Row, len(heads))
	for i, head := range heads {
		keys[i] = head.Key
	}
	whole := heads[0].Digest != nil
	places := slices.Concat(t.key, t.read)
	if whole {
		places = slices.Concat(t.key, t.members[0].everyColumn())
	}
	index, unchanged := newKeyIndex(keys), 0
	// The first row that differs is not skipped, so the read stops there.
	limit := database.Limit{Rows: 1, Skip: func(row database.Row) bool {
		at, found := index.find(row[:len(t.key)])
		if !found || !heads[at].matches(row[len(t.key):]) {
			return false
		}
		unchanged++
		return true
	}}
	args := arguments{dialect: t.dialect}
	statement := "delete from " + t.quoted(t.table().Name) + " where " + args.among(t.unqualified(t.key), keys, t.hasIntegerKey()) +
		" returning " + t.exactly(t.unqualified(places), 0, places)
	err := t.writing(ctx, func(ctx context.Context) error {
		result, err := t.readWithoutWaiting(ctx, limit, statement, args.values)
		if err != nil {
			return err
		}
		if result.Cut || unchanged != len(heads) {
			return errUndo
		}
		return t.recheck(ctx)
	})
	if errors.Is(err, errUndo) || IsLocked(err) || IsRefused(err) {
		return false, nil
	}
	return err == nil, err
}

// readWithoutWaiting fails at a row that is locked. To wait there, with other rows locked, could deadlock the application.
func (t *Table) readWithoutWaiting(ctx context.Context, limit database.Limit, statement string, args []database.Value) (database.Result, error) {
	if t.dialect == database.MySQL {
		statement = "set statement innodb_lock_wait_timeout = 0 for " + statement
	} else if _, err := t.session.Exec(ctx, "set local lock_timeout = '1ms'"); err != nil {
		return database.Result{}, err
	}
	return t.session.Read(ctx, limit, statement, args...)
}

// Absent reports, for each key, whether its row is gone. It waits for the rows' locks, so that a transaction of a
// process that was killed has ended one way or the other.
func (t *Table) Absent(ctx context.Context, keys []database.Row) (absent []bool, err error) {
	for part := range slices.Chunk(keys, t.PartSize()) {
		where, args := t.whereKeys(part)
		var present []database.Row
		look := func(ctx context.Context) (err error) {
			present, err = t.session.All(ctx, "select "+t.selected(0, t.key)+t.from(0)+where+t.locking(""), args...)
			return err
		}
		const tries = 8
		for try := 1; ; try++ {
			err = t.writing(ctx, look)
			if !IsLocked(err) || try == tries || !wait.Sleep(ctx, wait.Backoff(try, 20*time.Millisecond, time.Second)) {
				break
			}
		}
		if err != nil {
			return nil, err
		}
		index := newKeyIndex(present)
		for _, key := range part {
			_, found := index.find(key)
			absent = append(absent, !found)
		}
	}
	return absent, nil
}

// IsLocked reports whether work gave way to another client, and was undone.
func IsLocked(err error) bool {
	fault, ok := errors.AsType[*database.Error](err)
	return ok && fault.Locked
}

// IsRefused reports whether a constraint or a trigger refused some row, so that the work was undone.
func IsRefused(err error) bool {
	fault, ok := errors.AsType[*database.Error](err)
	return ok && fault.Rejected
}
