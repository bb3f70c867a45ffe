package catalog

var sqlite = queries{
	find: `select 'main', name, iif(type <> 'table' or sql like 'create virtual%', ` + notOrdinary + `, '')
		from sqlite_schema where ?1 in ('', 'main') and name = ?2 collate nocase and type in ('table', 'view')`,
	// A primary key that is the rowid cannot be NULL. Any other can, unless it is declared NOT NULL.
	columns: `select name, type, not "notnull" and not (pk and not exists (select 1 from pragma_index_list(?2, ?1) where origin = 'pk')),
			hidden > 1, ''
		from pragma_table_xinfo(?2, ?1) order by cid`,
	indexes: `select '', 1, 1, name, pk from pragma_table_info(?2, ?1) where pk
		union all
		select l.name, l."unique" and not l.partial, 0, i.name, i.seqno from pragma_index_list(?2, ?1) l, pragma_index_info(l.name, ?1) i
		order by 1, 5`,
	// SQLite keeps no name for a foreign key.
	references: `select 'number ' || (f.id + 1), ?1, t.name, f.on_delete, f."from", f."to"
		from sqlite_schema t, pragma_foreign_key_list(t.name, ?1) f
		where t.type = 'table' and f."table" = ?2 collate nocase order by t.name, f.id, f.seq`,
	triggers: `select name from sqlite_schema
		where ?1 = 'main' and type = 'trigger' and tbl_name = ?2 collate nocase and sql like '%delete%on%begin%' order by 1`,
	stamp: `pragma schema_version`,
}
