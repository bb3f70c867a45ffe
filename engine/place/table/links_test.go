package table_test

import (
	"fmt"
	"testing"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/enginetest"
	"ebb/engine/purge"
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

func TestARowDoesNotKeepItself(t *testing.T) {
	for name, c := range map[string]struct{ action, settings string }{
		"refuses":  {"", ""},
		"cascades": {" on delete cascade", ", keptBy: [{ table: notes, column: parent }]"},
	} {
		t.Run(name, func(t *testing.T) {
			databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
				r := newRig(t, db, "tables: [{ name: sessions, connection: app, table: notes, key: id, fields: { user: owner }, retention: forever"+c.settings+" }]\n")
				db.Run("create table notes (id int primary key, owner varchar(9), parent int, foreign key (parent) references notes (id)"+c.action+")",
					"insert into notes values (1, 'ann', null), (7, 'ann', 7), (8, 'ann', 8), (9, 'bob', 8)")
				r.Open()
				r.sweep(accept)
				erased, left, note := `"erased":2`, "8 9", "1 left: other rows still name them, in "
				if db.Dialect() == database.MySQL && c.action == "" {
					_, err := db.Exec(t.Context(), "delete from notes where id = 7")
					want(t, fmt.Sprint(err), "1451")
					erased, left, note = `"erased":1`, "7 8 9", "they refer to themselves"
				}
				want(t, answerOf(enginetest.Must(r.Purge(t.Context(), purge.PurgeRequest{Selector: user("ann")})), "sessions"), erased, note)
				want(t, answerOf(r.purge(user("ann")), "sessions"), erased, note, ".notes")
				db.Want("select id from notes order by id", left)
			})
		})
	}
}

func TestTheAdviceForAChildsSecondCascadeWorks(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		const child = "    children: [{ table: comments, column: s }]\n"
		r := newRig(t, db, sessions+child)
		r.add("1, 'ann', 'a', "+old, "2, 'bob', 'a', "+old, "3, 'cy', 'a', "+fresh)
		create := func(action string) {
			db.Run("drop table if exists comments", "create table comments (id int primary key, s bigint, about bigint, parent int, "+
				"foreign key (s) references sessions (id) on delete cascade, foreign key (about) references sessions (id) on delete cascade, "+
				"foreign key (parent) references comments (id) on delete "+action+")",
				"insert into comments values (1, 1, 1, null), (2, 1, null, 1), (3, 1, 1, 2), (4, 3, 2, null)")
		}
		create("cascade")
		r.Open()
		want(t, r.sweep(accept), `"deleted":0`, "also name that table under `keptBy`, with those columns")
		r.set(sessions + child + "    keptBy: [{ table: comments, column: about }]\n")
		want(t, r.sweep(accept), `"deleted":0`, "(parent): change that key to ON DELETE SET NULL")
		create("set null")
		want(t, r.sweep(accept), `"deleted":1`, `"children":3`, `"referenced":1`)
		db.Want("select id from comments", "4")
	})
}
