package catalog

var mysql = queries{
	find: `select table_schema, table_name, case
			when table_type <> 'BASE TABLE' then ` + notOrdinary + `
			when engine <> 'InnoDB' then concat('is stored by ', engine, ', and only InnoDB can undo a deletion: convert it with ALTER TABLE')
			else '' end
		from information_schema.tables where table_schema = coalesce(nullif(?, ''), database()) and table_name = ?`,
	columns: `select column_name, data_type, is_nullable = 'YES', coalesce(generation_expression, '') <> '', collation_name
		from information_schema.columns where table_schema = ? and table_name = ? order by ordinal_position`,
	indexes: `select index_name, non_unique = 0, index_name = 'PRIMARY', column_name
		from information_schema.statistics where table_schema = ? and table_name = ? order by index_name, seq_in_index`,
	references: `select k.constraint_name, k.table_schema, k.table_name, r.delete_rule, k.column_name, k.referenced_column_name
		from information_schema.key_column_usage k join information_schema.referential_constraints r
			on r.constraint_schema = k.constraint_schema and r.constraint_name = k.constraint_name and r.table_name = k.table_name
		where k.referenced_table_schema = ? and k.referenced_table_name = ? order by 2, 3, 1, k.ordinal_position`,
	triggers: `select trigger_name from information_schema.triggers
		where event_object_schema = ? and event_object_table = ? and event_manipulation = 'DELETE' order by 1`,
	// It leaves out the connection's database, which is the schema in a Name. Only MySQL has server_uuid.
	identity: `show global variables where variable_name in ('server_uuid', 'server_uid', 'hostname', 'port', 'datadir')`,
	// MariaDB opens each table to answer, and the server's own schemas have hundreds.
	stamp: `select sum(crc32(concat_ws('.', constraint_schema, table_name, constraint_name,
			unique_constraint_schema, referenced_table_name, unique_constraint_name, delete_rule)))
		from information_schema.referential_constraints
		where constraint_schema not in ('mysql', 'sys', 'information_schema', 'performance_schema')`,
	classes: map[string]Class{
		"tinyint": Integer, "smallint": Integer, "mediumint": Integer, "int": Integer, "bigint": Integer,
		"char": Text, "varchar": Text, "tinytext": Text, "text": Text, "mediumtext": Text, "longtext": Text, "uuid": UUID,
		"binary": Bytes, "varbinary": Bytes, "tinyblob": Bytes, "blob": Bytes, "mediumblob": Bytes, "longblob": Bytes,
		"timestamp": Instant, "datetime": LocalTime, "date": LocalTime,
		"enum": Unordered, "set": Unordered, "float": Unordered, "double": Unordered,
	},
}
