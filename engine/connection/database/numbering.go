package database

import "context"

// Numbering is what the catalogue says about the ids in a column.
type Numbering struct {
	// Generation changes when the column's table may have been made anew or truncated, or its sequence restarted.
	Generation string
	// Last is the last id that the column's sequence gave. It is NULL if there is none, or this user may not read it.
	Last Value
	// Reuses is set if the database gives the id of a deleted row to a new one, as SQLite does without AUTOINCREMENT.
	Reuses bool
}

// Numbering is for a column that Describe gave.
func (db *DB) Numbering(ctx context.Context, c Column) (Numbering, error) {
	if db.Dialect() == SQLite {
		return db.sqliteNumbering(ctx, c)
	}
	rows, err := db.All(ctx, postgresNumbering, c.Table, c.inTable)
	if err != nil {
		return Numbering{}, err
	}
	return Numbering{Generation: rows[0][0].Text, Last: rows[0][1]}, nil
}

// postgresNumbering follows a view to its tables. TRUNCATE gives a table a new file, as RESTART does a sequence.
const postgresNumbering = `
	with recursive tables(oid) as (
		select $1::oid
		union select d.refobjid from tables t join pg_catalog.pg_rewrite r on r.ev_class = t.oid
			join pg_catalog.pg_depend d on d.objid = r.oid
			where d.classid = 'pg_rewrite'::regclass and d.refclassid = 'pg_class'::regclass
	), sequences as (
		select s.seqrelid as oid, d.refobjid = $1::oid and d.refobjsubid = $2::int2 as own
		from tables t join pg_catalog.pg_depend d on d.refobjid = t.oid
			join pg_catalog.pg_sequence s on s.seqrelid = d.objid
		where d.classid = 'pg_class'::regclass and d.refclassid = 'pg_class'::regclass
	)
	select
		(select concat('files ', string_agg(relfilenode::text, ' ' order by oid)) from pg_catalog.pg_class
			where relkind in ('r', 'S') and oid = any(array(select oid from tables union select oid from sequences))),
		(select case when has_sequence_privilege(oid, 'select, usage') then pg_sequence_last_value(oid) end
			from sequences where own limit 1)`

// sqliteCatalogue relies on this: a primary key with no index of its own is the rowid.
const sqliteCatalogue = `
	select (select schema_version from pragma_schema_version),
		exists (select 1 from sqlite_schema where name = 'sqlite_sequence'),
		?2 = 'rowid' or exists (select 1 from pragma_table_info(?1) where pk > 0 and name = ?2)
			and not exists (select 1 from pragma_index_list(?1) where origin = 'pk')`

func (db *DB) sqliteNumbering(ctx context.Context, c Column) (Numbering, error) {
	rows, err := db.All(ctx, sqliteCatalogue, c.Table, c.inTable)
	if err != nil {
		return Numbering{}, err
	}
	hasSequences, isRowid := rows[0][1].True(), rows[0][2].True()
	n := Numbering{Generation: "schema " + rows[0][0].Text, Reuses: isRowid}
	if !hasSequences || !isRowid {
		return n, nil
	}
	rows, err = db.All(ctx, "select seq from sqlite_sequence where name = ?", c.Table)
	if len(rows) > 0 {
		n.Last, n.Reuses = rows[0][0], false
	}
	return n, err
}
