package table_test

import (
	"testing"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
)

func TestALinkWhoseColumnComparesOtherwiseStopsTheTable(t *testing.T) {
	for name, c := range map[string]struct {
		key, column, parents, links string
		dialects                    []database.Dialect
	}{
		"text to number": {"int", "varchar(40)", "(7, 'ann'), (8, 'bob')", "('7'), ('7f3a9c00')", nil},
		"number to text": {"varchar(40)", "int", "('07', 'ann'), ('7', 'bob')", "(7), (7)", nil},
		"collation": {
			"varchar(9) collate latin1_bin", "varchar(9) collate utf8mb4_general_ci", "('a', 'ann'), ('A', 'bob')", "('a'), ('A')",
			[]database.Dialect{database.MySQL},
		},
	} {
		for _, setting := range []string{"children", "keptBy"} {
			t.Run(name+"/"+setting, func(t *testing.T) {
				databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
					r := newRig(t, db, "tables: [{ name: sessions, connection: app, table: p, key: id, fields: { user: owner },\n"+
						"  retention: forever, "+setting+": [{ table: c, column: pid }] }]\n")
					db.Run("create table p (id "+c.key+" primary key, owner varchar(9))", "create table c (pid "+c.column+")",
						"insert into p values "+c.parents, "insert into c values "+c.links)
					r.Open()
					r.sweep(accept)
					want(t, r.purge(user("ann")), `"complete":false`, ".c.pid (", ".p.id (")
					want(t, r.export(user("ann"))["manifest.json"], ".c.pid (")
					want(t, r.validate(), ".c.pid (", ".p.id (")
					db.Want("select count(*) from p union all select count(*) from c", "2 2")
				}, c.dialects...)
			})
		}
	}
}

func TestALinkMayBeWiderOrNarrowerThanItsKey(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, sessions+"    children: [{ table: a, column: s }, { table: b, column: s }]\n")
		r.add("1, 'ann', 'a', " + old)
		db.Run("create table a (s smallint)", "create table b (s decimal(20))", "insert into a values (1), (2)", "insert into b values (1), (2)")
		r.Open()
		want(t, r.sweep(accept), `"deleted":1`, `"children":2`)
	})
}
