package catalog

const postgresTable = `(quote_ident($1) || '.' || quote_ident($2))::regclass`

var postgres = queries{
	find: `select n.nspname::text, c.relname::text, case
			when c.relkind not in ('r', 'p') then ` + notOrdinary + `
			when c.relkind = 'r' and exists (select from pg_catalog.pg_inherits where inhparent = c.oid)
				then 'has tables that inherit from it, whose own columns would not be archived: name each of those tables in its place'
			when exists (select from pg_catalog.pg_rewrite where ev_class = c.oid and ev_type = '4')
				then 'has a rule that rewrites DELETE: drop the rule, or name the table that it deletes from'
			else '' end
		from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = c.relnamespace
		where c.oid = to_regclass(coalesce(quote_ident(nullif($1, '')) || '.', '') || quote_ident($2))`,
	columns: `select a.attname::text, coalesce(b.typname, t.typname)::text, not a.attnotnull, a.attgenerated <> '', ''
		from pg_catalog.pg_attribute a join pg_catalog.pg_type t on t.oid = a.atttypid
			left join pg_catalog.pg_type b on b.oid = t.typbasetype
		where a.attrelid = ` + postgresTable + ` and a.attnum > 0 and not a.attisdropped order by a.attnum`,
	indexes: `select i.indexrelid, i.indisunique and i.indpred is null, i.indisprimary, a.attname::text
		from pg_catalog.pg_index i cross join unnest(i.indkey) with ordinality k (attnum, n)
			left join pg_catalog.pg_attribute a on a.attrelid = i.indrelid and a.attnum = k.attnum
		where i.indrelid = ` + postgresTable + ` and i.indisvalid and k.n <= i.indnkeyatts order by 1, k.n`,
	// A foreign key may point at a partition of the table, or at the table of which this is a partition.
	references: `select f.conname::text, n.nspname::text, c.relname::text,
			case f.confdeltype when 'c' then 'CASCADE' when 'n' then 'SET NULL' when 'd' then 'SET DEFAULT' else '' end,
			a.attname::text, b.attname::text
		from pg_catalog.pg_constraint f cross join unnest(f.conkey, f.confkey) with ordinality k (own, other, n)
			join pg_catalog.pg_class c on c.oid = f.conrelid join pg_catalog.pg_namespace n on n.oid = c.relnamespace
			join pg_catalog.pg_attribute a on a.attrelid = f.conrelid and a.attnum = k.own
			join pg_catalog.pg_attribute b on b.attrelid = f.confrelid and b.attnum = k.other
		where f.contype = 'f' and f.conparentid = 0 and f.confrelid in (select ` + postgresTable + `
			union select relid from pg_partition_tree(` + postgresTable + `)
			union select relid from pg_partition_ancestors(` + postgresTable + `))
		order by f.oid, k.n`,
	triggers: `select tgname::text from pg_catalog.pg_trigger
		where tgrelid = ` + postgresTable + ` and not tgisinternal and tgtype & 8 <> 0 and tgenabled <> 'D' order by 1`,
	// The table may be in a schema that the user has no right to, so its name is not cast to regclass.
	relatives: `with recursive
			named as not materialized (select c.oid as id, n.nspname, c.relname
				from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = c.relnamespace),
			own as (select id from named where nspname = $1 and relname = $2),
			above (id) as (select id from own union select inhparent from pg_catalog.pg_inherits join above on inhrelid = id),
			below (id) as (select id from own union select inhrelid from pg_catalog.pg_inherits join below on inhparent = id)
		select nspname::text, relname::text from named where id in (table above union table below except table own) order by 1, 2`,
	// The system identifier would not do: a server that was made from another's backup has the same one.
	identity: `select to_char(pg_postmaster_start_time() at time zone 'UTC', 'YYYYMMDDHH24MISSUS'), current_database()::text`,
	stamp:    `select sum(oid::int8)::text from pg_catalog.pg_constraint where contype = 'f'`,
	classes: map[string]Class{
		"int2": Integer, "int4": Integer, "int8": Integer, "text": Text, "varchar": Text, "bpchar": Text, "citext": Text,
		"uuid": UUID, "bytea": Bytes, "bool": Bool, "timestamptz": Instant, "timestamp": LocalTime, "date": LocalTime,
	},
}
