package rows

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/connector/connectortest"
)

func TestMain(m *testing.M) { databasetest.Main(m) }

var servers = []database.Dialect{database.Postgres, database.MySQL}

func open(t *testing.T, db *databasetest.Database, spec Spec) *Table {
	t.Helper()
	table, err := Open(t.Context(), db.Settings, spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(table.Close)
	return table
}

// keys scans two rows at a time.
func keys(t *testing.T, table *Table, filters ...Filter) (all []database.Row) {
	t.Helper()
	var after database.Row
	for {
		heads, more, err := table.Scan(t.Context(), filters, after, 2)
		if err != nil {
			t.Fatal(err)
		}
		for _, h := range heads {
			all, after = append(all, h.Key), h.Key
		}
		if !more {
			return all
		}
	}
}

func always(int, *Family) (bool, error) { return true, nil }

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

func TestFamiliesComeBackExact(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		name := db.Dialect().Quote(`odd "name`)
		db.Run("create table "+name+db.Pick(
			` (id bigint generated always as identity primary key, a numeric, b float8, c timestamptz, d json, e bytea, f int[], g interval,
				h char(4), i real, twice bigint generated always as (id / 2) stored)`,
			` (id bigint unsigned auto_increment primary key, a decimal(40,10), b double, c timestamp(6) null, d datetime, e blob, f bit(9),
				g text invisible, h enum('x','y'), i float, twice double as (b / 2) stored)`,
			` (id integer primary key, a, b real, c datetime, d, e blob, f, g text, h, i, twice as (id / 2))`),
			"create table turns (id int primary key, parent "+db.Pick("bigint", "bigint unsigned", "int")+", foreign key (parent) references "+name+" (id) on delete cascade)",
			"create table words (turn int, word text)",
			"insert into "+name+db.Pick(
				` overriding system value values (9223372036854775807, 1.100, 0.1::float8 + 0.2, '0044-03-15 12:00:00.000001 BC', ' null', '\x00ff', '{1,NULL}', '1 mon -2 sec', 'a', 'NaN'),
					(1, 'NaN', '-Infinity', 'infinity', null, '', '{}', null, '', 1e-40)`,
				` (id, a, b, c, d, e, f, g, h, i) values (18446744073709551615, 123456789012345678901234567890.0123456789, 0.1e0 + 0.2e0, '2024-11-03 01:30:00.000001',
					'0000-00-00', x'00ff', b'100000001', 'é😀 ', 'y', 1.2345678), (1, null, 1e-300, null, null, '', 0, '', null, null)`,
				` values (9223372036854775807, 9007199254740993, 0.1 + 0.2, '2024-01-02 03:04:05', 1.0, x'00ff', '12', cast(x'ff00' as text), 9e999, '{"base64":"AA=="}'),
					(1, '', 2, 1700000000, null, x'', 1e300, '', -9e999, 1e21)`),
			"insert into turns values (1, 1), (2, 1)", "insert into words values (1, 'a'), (1, 'a'), (2, null)")
		everything := db.Pick("select t::text", "select id, a, b, unix_timestamp(c), d, hex(e), f + 0, g, h, cast(i as double), twice",
			"select id, quote(a), quote(b), quote(c), quote(d), quote(e), quote(f), typeof(g) || hex(g), quote(h), quote(i), twice") + " from " + name + " t order by id"
		before := strings.Join(db.Rows(everything), " ")

		table := open(t, db, Spec{Table: `odd "name`, Key: []string{"id"}, Children: []Link{
			{Table: "turns", Columns: []string{"parent"}, Children: []Link{{Table: "words", Columns: []string{"turn"}}}},
		}})
		if err := table.CheckDeletable(t.Context()); err != nil {
			t.Fatal(err)
		}
		var archived [][]byte
		for _, f := range connectortest.Must(table.Delete(t.Context(), keys(t, table), true, always)) {
			archived = append(archived, table.Encoder().Append(nil, f))
		}
		db.Want("select count(*) from "+name+" union all select count(*) from words", "0 0")
		for _, want := range []string{"[true true]", "[false false]"} {
			if restored, err := table.Restore(t.Context(), archived); err != nil || fmt.Sprint(restored) != want {
				t.Fatalf("%v, %#v from %s", restored, err, archived)
			}
		}
		db.Want(everything, before)
		db.Want("select * from words order by turn", "1|a 1|a 2|NULL")
	})
}

func TestKeysOfEveryKind(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		uuid := db.Pick("uuid", db.PickServer("uuid", "char(36)"), "text")
		db.Run("create table t (site varchar(9), id "+uuid+", n int, primary key (site, id))", "create table c (s varchar(9), i "+uuid+")")
		for n := range 7 {
			key := fmt.Sprintf("'%c', '%08d-0000-4000-8000-%012d'", "aB"[n%2], 9-n, n)
			db.Run(fmt.Sprintf("insert into t values (%s, %d)", key, n), "insert into c values ("+key+")")
		}
		table := open(t, db, Spec{Table: "t", Key: []string{"site", "id"}, Read: []string{"N", "id"}, Children: []Link{{Table: "c", Columns: []string{"s", "i"}}}})
		all := keys(t, table)
		deleted, err := table.Delete(t.Context(), all, false, func(_ int, f *Family) (bool, error) { return f.Values[0].Text != "3", nil })
		if err != nil || len(all) != 7 || len(deleted) != 6 {
			t.Fatal(len(all), len(deleted), err)
		}
		db.Want("select n from t union all select count(*) from c", "3 1")
		absent := connectortest.Must(table.Absent(t.Context(), all))
		if at := slices.Index(absent, false); at < 0 || slices.Contains(absent[at+1:], false) {
			t.Fatal(absent)
		}
		for text, want := range map[string]int{"3": 1, "x": 0, "99999999999": 0} {
			if got := len(keys(t, table, Equal(0, text))); got != want {
				t.Errorf("n = %s: %d rows", text, got)
			}
		}
		if len(keys(t, table, Equal(1, "00000006-0000-4000-8000-000000000003"))) != 1 || len(keys(t, table, Equal(1, "x"))) != 0 {
			t.Error("a search by UUID")
		}
	})
}

func TestWhatStopsATable(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table t (id int primary key, n int)", "create view v as select * from t", "insert into t values (1, 1)",
			"create table notes (a int, b int, constraint notes_go_too foreign key (a) references t (id) on delete cascade)")
		for want, spec := range map[string]Spec{
			"no table absent":     {Table: "absent"},
			"name the table that": {Table: "v"},
			"no column gone":      {Table: "t", Key: []string{"id"}, Read: []string{"gone"}},
			"name several row":    {Table: "t", Key: []string{"n"}},
		} {
			_, err := Open(t.Context(), db.Settings, spec)
			wantError(t, err, want)
		}
		spec := Spec{Table: "t", Key: []string{"id"}, Children: []Link{{Table: "notes", Columns: []string{"b"}}}}
		wantError(t, open(t, db, spec).CheckDeletable(t.Context()), db.Pick("notes_go_too", "notes_go_too", "main.notes"))

		spec.Children[0].Columns[0] = "a"
		table := open(t, db, spec)
		db.Run("insert into t values (2, 2)")
		connectortest.Must(table.Delete(t.Context(), keys(t, table)[1:], false, always))
		table.nextCheck = time.Now().Add(time.Hour)
		db.Run("create table late (a int, foreign key (a) references t (id) on delete cascade)", "insert into late values (1)")
		_, err := table.Delete(t.Context(), keys(t, table), false, always)
		wantError(t, err, "late")
		db.Want("select a from late", "1")
	})
}

func TestAForeignKeyThatStartsToCascadeStopsTheNextTransaction(t *testing.T) {
	const cascade = "constraint late foreign key (a) references t (id) on delete cascade"
	for name, change := range map[string][]string{
		"added":    {"alter table notes add " + cascade},
		"replaced": {"alter table notes drop constraint late", "alter table notes add " + cascade},
	} {
		t.Run(name, func(t *testing.T) {
			databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
				db.Run("create table t (id int primary key)", "insert into t values (1), (2)",
					"create table notes (a int)", "insert into notes values (2)")
				if name == "replaced" {
					db.Run("alter table notes add " + strings.Replace(cascade, "cascade", "set null", 1))
				}
				table := open(t, db, Spec{Table: "t", Key: []string{"id"}})
				all := keys(t, table)
				connectortest.Must(table.Delete(t.Context(), all[:1], false, always))
				table.nextCheck = time.Now().Add(time.Hour)
				db.Run(change...)
				if table.returnsDeleted {
					_, err := table.DeleteUnchanged(t.Context(), []*Head{{Key: all[1]}})
					wantError(t, err, "would cascade")
				}
				_, err := table.Delete(t.Context(), all[1:], false, always)
				wantError(t, err, "would cascade")
				db.Want("select a from notes", "2")
			}, servers...)
		})
	}
}

func TestANewColumnStopsTheNextTransaction(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table t (id int primary key)", "insert into t values (1), (2)",
			"create table turns (t int)", "insert into turns values (2)")
		table := open(t, db, Spec{Table: "t", Key: []string{"id"}, Children: []Link{{Table: "turns", Columns: []string{"t"}}}})
		all := keys(t, table)
		connectortest.Must(table.Delete(t.Context(), all[:1], true, always))
		table.nextCheck = time.Now().Add(time.Hour)
		db.Run("alter table turns add said text", "update turns set said = 'unarchived'")
		_, err := table.Delete(t.Context(), all[1:], true, always)
		wantError(t, err, "the schema changed")
		db.Want("select said from turns", "unarchived")
	})
}

func TestOnlyARangeOnAnIdleServerMakesALongerTransaction(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table t (id int primary key)", "insert into t select n from "+db.Numbers(2000))
		table := open(t, db, Spec{Table: "t", Key: []string{"id"}})
		var all []database.Row
		for id := range int64(2000) {
			all = append(all, database.Row{database.IntegerValue(id + 1)})
		}
		table.lastLoad = serverLoad{at: time.Now(), busy: true}
		busy := table.TransactionSize(all)
		table.lastLoad.busy = false
		withGap := table.TransactionSize(slices.Concat(all[:5], all[6:]))
		idle := table.TransactionSize(all)
		if busy != 900 || withGap != 900 || idle != 1800 {
			t.Fatal(busy, withGap, idle)
		}
		connectortest.Must(table.Delete(t.Context(), all[:idle], true, always))
		db.Want("select count(*) from t", "200")
	}, database.MySQL)
}

func TestRowsThatOthersNameAreKept(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table t (id int primary key)", "insert into t select n from "+db.Numbers(40),
			"create table invoices (t int)", "insert into invoices values (2)",
			"create table undeclared (t int, foreign key (t) references t (id))", "insert into undeclared values (30)")
		table := open(t, db, Spec{Table: "t", Key: []string{"id"}, KeptBy: []Link{{Table: "invoices", Columns: []string{"t"}}}})
		connectortest.Must(table.Delete(t.Context(), keys(t, table), false, always))
		db.Want("select id from t order by id", "2 30")
		warnings := connectortest.Must(table.Warnings(t.Context(), nil))
		if !strings.Contains(fmt.Sprint(warnings), "invoices has no index on t") {
			t.Fatal(warnings)
		}
	})
}

func TestLockedRowsArePassedOver(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table t (id int primary key, n int)", "insert into t select n, 0 from "+db.Numbers(200))
		table := open(t, db, Spec{Table: "t", Key: []string{"id"}})
		all := keys(t, table)
		commit := db.Begin("update t set n = 1 where id = 2")
		connectortest.Must(table.Delete(t.Context(), all[:3], false, always))
		commit()
		db.Want("select id from t where id < 5 order by id", "2 4")
	}, servers...)
}

func TestRowsAreDeletedAtOnceOnlyIfAllAreAsTheyWereRead(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table t (id int primary key, org varchar(9), note text)", "insert into t select n, 'a', '' from "+db.Numbers(40))
		table := open(t, db, Spec{Table: "t", Key: []string{"id"}, Read: []string{"org"}})
		read := func(whole bool) (heads []*Head) {
			for _, f := range connectortest.Must(table.Load(t.Context(), keys(t, table)[:20], whole)) {
				if whole {
					f.Digest = new(f.Sum())
				}
				heads = append(heads, &f.Head)
			}
			return heads
		}
		try := func(heads []*Head, want bool, left string) {
			t.Helper()
			if connectortest.Must(table.DeleteUnchanged(t.Context(), heads)) != want {
				t.Fatal("deleted is", !want)
			}
			db.Want("select count(*) from t", left)
		}
		heads := read(false)
		if db.Dialect() == database.MySQL && !db.IsMariaDB() { // it has no DELETE … RETURNING
			try(heads, false, "40")
			return
		}
		db.Run("update t set org = 'A' where id = 20")
		try(heads, false, "40")

		heads = read(true)
		db.Run("update t set note = 'edited' where id = 7")
		try(heads, false, "40")

		heads = read(true)
		commit := db.Begin("select id from t where id = 9 for update")
		try(heads, false, "40")
		commit()
		try(heads, true, "20")

		heads = read(false)
		db.Run("update t set note = 'decides nothing' where id = 30")
		try(heads[:19], true, "1")
		try(heads[18:], false, "1")
	}, servers...)
}

func TestOnlyOtherClientsWritesCountAsLoad(t *testing.T) {
	t.Parallel()
	for _, dialect := range servers {
		db := databasetest.NewServer(t, dialect).New(t) // other tests write to the shared one
		db.Run("create table t (id int primary key, n int)", "insert into t select n, 0 from "+db.Numbers(9))
		table := open(t, db, Spec{Table: "t", Key: []string{"id"}})
		before := connectortest.Must(table.othersWrites(t.Context()))
		for _, key := range keys(t, table)[1:] {
			connectortest.Must(table.Delete(t.Context(), []database.Row{key}, false, always))
		}
		db.Run("update t set n = 1", "update t set n = 2", "insert into t values (10, 0)")
		if writes := connectortest.Must(table.othersWrites(t.Context())) - before; writes != 3 {
			t.Errorf("%s: counted %d writes of other clients", dialect, writes)
		}
	}
}

func TestADeletionThatATriggerSwallowsIsAnError(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table t (id int primary key)", "insert into t values (1), (2)", db.Pick(
			`create function soft() returns trigger language plpgsql as 'begin return null; end';
				create trigger soft before delete on t for each row when (old.id = 2) execute function soft()`, "",
			"create trigger soft before delete on t when old.id = 2 begin select raise(ignore); end"))
		table := open(t, db, Spec{Table: "t", Key: []string{"id"}})
		_, err := table.Delete(t.Context(), keys(t, table), false, always)
		wantError(t, err, "trigger")
		db.Want("select count(*) from t", "2")
	}, database.Postgres, database.SQLite)
}

func TestAUserWithTooFewRights(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		user := "few" + db.Name
		db.Run("create table t (id int primary key)", "insert into t values (1)",
			"create table unseen (t int, foreign key (t) references t (id) on delete cascade)",
			"create user "+user+db.Pick(" password '", " identified by '", "")+databasetest.Password+"'", "grant select on t to "+user)
		limited := *db
		limited.Settings.URL = strings.Replace(db.Settings.URL, "//ebb:", "//"+user+":", 1)
		check := func() error {
			return open(t, &limited, Spec{Table: "t", Key: []string{"id"}}).CheckDeletable(t.Context())
		}
		wantError(t, check(), db.Pick("unseen", "GRANT REFERENCES", ""))
		if db.Dialect() == database.MySQL {
			db.Run("grant references on *.* to " + user)
			wantError(t, check(), "unseen")
		}
		db.Run("drop table unseen")
		wantError(t, check(), "grant this user DELETE on ")
		if db.Dialect() == database.Postgres {
			db.Run("alter table t enable row level security")
			_, _, err := open(t, &limited, Spec{Table: "t", Key: []string{"id"}}).Scan(t.Context(), nil, nil, 1)
			wantError(t, err, "row-level security")
		}
	}, servers...)
}

func TestBeforeLetsThroughEveryEarlierTime(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		zone := time.FixedZone("", 13*3600)
		db.Run("create table t (id int primary key, a "+db.Pick("timestamptz", "timestamp null", "")+", b "+db.Pick("timestamp", "datetime", "")+", c date, d bigint)",
			"insert into t values (1, '2024-01-01 05:00:00', '2024-01-02 00:00:00', '2024-01-02', 1704106800000), (2, null, null, null, null)",
			"insert into t values (3, '2025-01-01', '2025-01-01', '2025-01-01', 1804106800000)")
		table := open(t, db, Spec{Table: "t", Key: []string{"id"}, Read: []string{"a", "b", "c", "d"}})
		for place := range 4 {
			if got := keys(t, table, Before(place, time.UnixMilli(1704106800001), zone)); len(got) != 2 {
				t.Errorf("column %d: %v", place, got)
			}
		}
	}, servers...)
}
