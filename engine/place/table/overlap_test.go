package table_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ebb/engine/config"
	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/enginetest"
	"ebb/engine/place/table"
	"ebb/engine/search"
)

// validate returns what `ebb validate --connect` finds.
func (r *rig) validate() string {
	return fmt.Sprintf("%+v", table.TryAll(r.t.Context(), enginetest.Must(config.Load(r.Dir))))
}

// respelt is another connection to the same database.
func respelt(t *testing.T, db *databasetest.Database) string {
	if db.Dialect() != database.SQLite {
		return strings.Replace(db.YAML(), "127.0.0.1", "localhost", 1)
	}
	link := filepath.Join(t.TempDir(), "link.db")
	enginetest.Must(0, os.Symlink(db.Settings.File, link))
	return fmt.Sprintf("{ sqlite: { file: %q } }", link)
}

func holdingRule(connection, table string) string {
	return "  - { name: cases, connection: " + connection + ", table: " + table + ", key: id,\n" +
		"      fields: { kept: { path: kept, type: bool } }, retention: { after: forever, hold: kept } }\n"
}

func TestTwoConnectionsToOneDatabaseCannotNameATableTwice(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, "")
		connect := func(other string) {
			r.Settings("connections: { app: " + db.YAML() + ", other: " + other + " }\n" + sessions + holdingRule("other", "sessions"))
		}
		connect(respelt(t, db))
		r.add("1, 'ann', 'a', " + old)
		db.Run("alter table sessions add kept boolean", "update sessions set kept = true")
		r.Open()
		want(t, r.sweep(accept), `"deleted":0`, "one rule could delete what the other holds")
		want(t, r.purge(user("ann")), `"complete":false`)
		want(t, r.validate(), "one rule could delete what the other holds")
		r.wantIDs("1")

		another := databasetest.New(t, db.Dialect())
		another.Run("create table sessions (id bigint primary key, kept boolean)")
		connect(another.YAML())
		r.sweep(accept)
		r.wantIDs("")
	})
}

func TestADeletionChangesNoRowThatIsHeldThroughAnotherConnection(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, "")
		r.Settings("connections: { app: " + db.YAML() + ", other: " + respelt(t, db) + " }\n" + sessions + holdingRule("other", "cases"))
		r.add("1, 'ann', 'a', "+old, "2, 'bob', 'a', "+old)
		db.Run("create table cases (id bigint primary key, kept boolean, s bigint, foreign key (s) references sessions (id) on delete set null)",
			"insert into cases values (1, true, 1), (2, false, 2)")
		r.Open()
		want(t, r.sweep(accept), `"deleted":1`, `"referenced":1`)
		r.wantIDs("1")
	})
}

func TestAPartitionAndItsParentAreOneTable(t *testing.T) {
	const child = "    children: [{ table: %s, column: s }]\n"
	for name, c := range map[string]struct{ settings, want string }{
		"parent held":    {fmt.Sprintf(child, "low") + holdingRule("app", "cases"), "one rule could delete"},
		"partition held": {fmt.Sprintf(child, "cases") + holdingRule("app", "lowest"), "one rule could delete"},
		"inherited":      {fmt.Sprintf(child, "heir") + holdingRule("app", "base"), "one rule could delete"},
		"both children":  {"    children: [{ table: low, column: s }, { table: cases, column: s }]\n", "named twice"},
		"set null":       {holdingRule("app", "lowest"), `"referenced":1`},
		"siblings":       {holdingRule("app", "low") + strings.Replace(holdingRule("app", "high"), "name: cases", "name: high", 1), `"referenced":1`},
	} {
		t.Run(name, func(t *testing.T) {
			databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
				r := newRig(t, db, sessions+c.settings)
				r.add("1, 'ann', 'a', " + old)
				db.Run("create table cases (id bigint primary key, kept boolean, s bigint references sessions on delete set null) partition by range (id)",
					"create table low partition of cases for values from (0) to (10) partition by range (id)",
					"create table lowest partition of low default", "create table high partition of cases default",
					"create table base (id bigint primary key, kept boolean, s bigint)", "create table heir () inherits (base)",
					"insert into cases values (1, true, 1)", "insert into heir values (1, true, 1)")
				r.Open()
				want(t, r.sweep(accept), `"deleted":0`, c.want)
				want(t, r.purge(search.Selector{Tenant: "a"}), `"complete":false`)
				db.Want("select s from cases union all select s from base", "1 1")
			}, database.Postgres)
		})
	}
}
