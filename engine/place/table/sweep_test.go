package table_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"ebb/engine/config"
	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/connector/connectortest"
	"ebb/engine/deletion"
	"ebb/engine/enginetest"
	"ebb/engine/place"
	"ebb/engine/search"
	"ebb/engine/status"
	"ebb/engine/sweep"
)

func TestSweepTakesOnlyWhatIsDueOnceAccepted(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, archiving+sessions+withTurns+"    keptBy: [{ table: invoices, column: session_id }]\n")
		r.add("1, 'ann', 'acme', "+old, "2, 'ann', 'acme', "+fresh, "3, 'bob', 'slow', "+old, "4, 'cy', 'acme', null",
			"5, 'held', 'acme', "+old, "6, 'HELD', 'acme', "+old, "7, 'di', 'acme', "+old, "8, 'ed', null, "+old)
		db.Run("update sessions set legal_hold = true where id = 7", "insert into turns values (1, 'hello'), (1, 'bye'), (2, 'stays')",
			"create table invoices (session_id bigint)", "insert into invoices values (8)")
		r.Open()
		if hold := r.hold(user("held")); hold.Matched != 1 {
			t.Fatalf("the hold covers %d rows", hold.Matched)
		}

		want(t, r.sweep(sweep.RetentionRequest{}), `"waiting":true`, `"deleted":0`)
		want(t, r.Alarms(), "rule-waiting")
		want(t, r.purge(user("ann")), `"complete":false`, "retention --accept")
		counts := []string{`"deleted":2`, `"archived":2`, `"held":2`, `"children":2`, `"referenced":1`, `"unreadable":1`}
		want(t, r.sweep(sweep.RetentionRequest{Accept: true, DryRun: true}), counts...)
		want(t, enginetest.Must(r.Policy(t.Context(), status.PolicyRequest{Chart: true})).Channels,
			`"stored":8`, `"overdue":4`, `"held":2`, `"oldest":"2020-01-02T03:04:05Z"`, `"forecast":[{"upTo":"1m","count":2}`)
		r.wantIDs("1 2 3 4 5 6 7 8")

		want(t, r.sweep(accept), counts...)
		r.wantIDs("2 3 4 5 7 8")
		db.Want("select said from turns", "stays")
		if log := r.Log.String(); !strings.Contains(log, "sessions=2") || len(r.Alarms()) > 0 {
			t.Fatal(log, r.Alarms())
		}

		file := place.ArchiveRequest{File: enginetest.Must(r.Archives(t.Context(), place.ArchivesRequest{Channel: "sessions"})).Archives[0].File}
		r.add("6, 'new', 'acme', " + fresh)
		want(t, enginetest.Must(r.RestoreArchive(t.Context(), file)), `"restored":1`, `"present":1`)
		db.Want("select user_id from sessions where id in (1, 6) order by id", "ann new")
		db.Want("select said from turns order by 1", "bye hello stays")
		want(t, enginetest.Must(r.Check(t.Context())), `"problems":[]`)
	})
}

func TestAWiderRuleWaitsAndANarrowerOneDoesNot(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		const keptBy = "    keptBy: [{ table: turns, column: session_id }]\n"
		r := newRig(t, db, sessions+keptBy)
		r.Open()
		r.sweep(accept)
		for change, settings := range map[string]string{
			"":              strings.Replace(sessions, "user: user_id", "user: user_id, note: note", 1) + keptBy,
			"sooner":        strings.Replace(sessions, "180d", "18d", 1) + keptBy,
			"could delete":  strings.Replace(sessions, "hold: legalHold, ", "", 1) + keptBy,
			"delete rows":   strings.Replace(sessions, ", tenants: { slow: 50y }", "", 1) + keptBy,
			"a field":       strings.Replace(sessions, "user: user_id", "person: user_id", 1) + keptBy,
			"another table": strings.Replace(sessions, "table: sessions", "table: main.sessions", 1) + keptBy,
			"keptBy":        sessions,
			"children":      sessions + keptBy + "    children: [{ table: other, column: id }]\n",
			"files":         sessions + keptBy + "    files: { column: note, dir: ./media }\n",
			"time zone":     "timezone: Asia/Tokyo\n" + sessions + keptBy,
		} {
			r.set(settings)
			waiting := r.sweep(sweep.RetentionRequest{}).Table.Waiting
			if waiting != (change != "") || !strings.Contains(r.Alarms()["rule-waiting"], change) {
				t.Errorf("%q: waiting is %v, with %v", change, waiting, r.Alarms())
			}
			r.set(sessions + keptBy)
			r.sweep(accept)
		}
	}, database.SQLite)
}

func TestATimeWithNoZoneIsInTheProjects(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, "timezone: Pacific/Honolulu\n"+strings.Replace(sessions, "180d", "1h", 1))
		local := func(ago time.Duration) string {
			return time.Now().Add(-ago).In(time.FixedZone("", -10*3600)).Format("'2006-01-02 15:04:05'")
		}
		r.add("1, '', '', "+local(30*time.Minute), "2, '', '', "+local(90*time.Minute), "3, '', '', '0001-01-01 00:00:00'",
			"5, '', '', '1970-01-01 00:00:00'", "6, '', '', '1000-01-01 00:00:00'")
		r.Open()
		want(t, r.sweep(accept), `"unreadable":3`)
		r.wantIDs("1 3 5 6")
		if db.Dialect() == database.SQLite {
			day := time.Now().AddDate(1, 0, 0).Format(time.DateOnly)
			r.add("4, '', '', '" + day + "'")
			for at, deleted := range map[string]int{day + "T10:30:00Z": 1, day + "T11:30:00Z": 2} {
				when := search.Future{Time: enginetest.Must(time.Parse(time.RFC3339, at))}
				want(t, r.sweep(sweep.RetentionRequest{DryRun: true, At: when}), fmt.Sprintf(`"deleted":%d`, deleted))
			}
		}
	})
}

func TestDoubtStopsATableAndRaisesAnAlarm(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, archiving+sessions)
		r.add("1, 'ann', 'acme', " + old)
		db.Run("create table notes (s bigint, constraint notes_follow foreign key (s) references sessions (id) on delete cascade)")
		r.Open()
		stopped := func(cause string) {
			t.Helper()
			want(t, r.sweep(accept), cause)
			want(t, r.Alarms()["retention-skipped"], cause)
			r.wantIDs("1")
			if len(r.archived()) > 0 {
				t.Fatal("a row was archived")
			}
		}
		stopped(db.Pick("notes_follow", "notes_follow", "main.notes"))
		db.Run("drop table notes", "alter table sessions rename column legal_hold to kept")
		stopped("no column legal_hold")
		db.Run("alter table sessions rename column kept to legal_hold")
		r.Write("archive", "not a folder")
		if r.sweep(accept).Skipped == "" {
			t.Fatal("the sweep went on without its archive")
		}
		r.wantIDs("1")
		if err := os.Remove(r.Path("archive")); err != nil {
			t.Fatal(err)
		}
		r.sweep(accept)
		r.wantIDs("")
	})
}

func TestChildrenThatTwoRowsCouldShareStopATable(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, sessions+"    children: [{ table: notes, column: org }]\n")
		r.add("1, 'ann', 'acme', "+old, "2, 'bob', 'acme', "+fresh)
		db.Run("create index by_org on sessions (org)", "create table notes (org varchar(40), foreign key (org) references sessions (org))",
			"insert into notes values ('acme')")
		r.Open()
		want(t, r.sweep(accept), "not unique")
		db.Want("select org from notes", "acme")
	}, database.MySQL)
}

func TestAReadOnlyServerRaisesAnAlarm(t *testing.T) {
	t.Parallel()
	r := newRig(t, databasetest.NewServer(t, database.MySQL, "--read-only").New(t), sessions) // its user may write all the same
	r.add("1, 'ann', 'acme', " + old)
	r.Open()
	want(t, r.sweep(accept), "replica")
	r.wantIDs("1")
}

func TestOneRowThatCannotGoHoldsBackNoOther(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, "hooks: [{ module: ./hook.ts }]\n"+sessions+withTurns)
		r.Write("hook.ts", `export default () => ({ beforeDelete(records) {
			for (const r of records) if (r.record.id === 3 && r.children.turns[0].said === "mine" && r.tenant === "acme") throw new Error("no");
		} });`)
		db.Run("insert into sessions (id, org, created_at) select n, 'acme', "+old+" from "+db.Numbers(50), "insert into turns values (3, 'mine')", db.Pick(
			`create function refuse() returns trigger language plpgsql as $$begin raise 'CANARY'; end$$;
				create trigger refuse before delete on sessions for each row when (old.id = 40) execute function refuse()`,
			"create trigger refuse before delete on sessions for each row if old.id = 40 then signal sqlstate '45000' set message_text = 'CANARY'; end if",
			"create trigger refuse before delete on sessions when old.id = 40 begin select raise(abort, 'CANARY'); end"))
		r.Open()
		want(t, r.sweep(accept), `"deleted":48`, `"failed":2`)
		r.wantIDs("3 40")
		if said := r.Log.String() + fmt.Sprint(r.Alarms()); strings.Contains(said, "CANARY") {
			t.Fatal(said)
		}
	})
}

// A hook is the moment between a batch's archive and its deletion.
func TestWhatChangesAfterTheArchiveIsKept(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, "hooks: [{ module: ./hook.ts, timeout: 1m }]\n"+archiving+sessions+withTurns+
			"    keptBy: [{ table: invoices, column: session_id }]\n")
		db.Run("create table invoices (session_id bigint)")
		r.Write("hook.ts", `import { readFile, writeFile } from "node:fs/promises";
			export default (_, context) => ({ async beforeDelete() {
				await writeFile(context.dir + "/asked", "");
				while (await readFile(context.dir + "/go").then(() => false, () => true));
			} });`)
		db.Run("insert into sessions (id, user_id, created_at) select n, n, " + old + " from " + db.Numbers(7))
		r.Open()
		swept, held := make(chan error), make(chan error)
		go func() { _, err := r.Retention(t.Context(), accept); swept <- err }()
		connectortest.Eventually(t, "the next step", func() bool { _, err := os.Stat(r.Path("asked")); return err == nil })
		db.Run("update sessions set note = 'edited' where id = 1", "update sessions set legal_hold = true where id = 2",
			"update sessions set created_at = "+fresh+" where id = 3", "insert into turns values (4, 'late')",
			"insert into invoices values (7)")
		go func() {
			_, err := r.AddHold(t.Context(), deletion.HoldRequest{Selector: user("5"), Reason: "case"})
			held <- err
		}()
		connectortest.Eventually(t, "the next step", func() bool { return len(enginetest.Must(r.Holds(t.Context())).Holds) == 1 })
		r.Write("go", "")
		enginetest.Must(0, <-swept)
		enginetest.Must(0, <-held)
		r.wantIDs("1 2 3 4 5 7")
		r.sweep(accept)
		r.wantIDs("2 3 5 7")
		want(t, string(r.archived()[7].Body), "edited")
	})
}

func TestFilesGoWithTheLastRowThatNamesThem(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, sessions+"    files: { column: note, dir: ./media }\n")
		for _, name := range []string{"media/a/own", "media/shared", "away/inside", "outside"} {
			r.Write(name, "sound")
		}
		enginetest.Must(0, os.Symlink("../away", r.Path("media/stuck")))
		db.Run("insert into sessions (id, org, created_at, note) values (1, 'a', " + old + ", 'a/own'), (2, 'a', " + old + ", 'shared'), " +
			"(3, 'b', " + fresh + ", 'shared'), (4, 'a', " + old + ", '../outside'), (5, 'a', " + old + ", null), (6, 'c', " + old + ", 'stuck/inside')")
		present := func(want string) {
			t.Helper()
			var found []string
			for _, name := range []string{"media/a/own", "media/shared", "media/stuck/inside", "outside"} {
				if _, err := os.Stat(r.Path(name)); err == nil {
					found = append(found, name)
				}
			}
			if got := strings.Join(found, " "); got != want {
				t.Fatalf("present: %s", got)
			}
		}
		r.Open()
		want(t, r.sweep(accept), `"files":1`, `"failed":1`)
		r.wantIDs("3 4")
		present("media/shared media/stuck/inside outside")
		want(t, r.purge(search.Selector{Tenant: "c"}), `"complete":false`, "files of deleted rows")

		// The file that could not go is still owed after a restart, and a hold still covers it.
		r.Close()
		enginetest.Must(0, os.Remove(r.Path("media/stuck")))
		enginetest.Must(0, os.Rename(r.Path("away"), r.Path("media/stuck")))
		r.Open()
		hold := r.hold(search.Selector{Tenant: "c"})
		want(t, r.purge(search.Selector{Tenant: "b"}), `"complete":true`)
		present("media/stuck/inside outside")
		enginetest.Must(r.ReleaseHold(t.Context(), deletion.ReleaseRequest{ID: hold.ID, Reason: "over"}))
		r.sweep(accept)
		present("outside")
	})
}

func TestSettingsThatAreRefused(t *testing.T) {
	const connections = `connections: { app: { sqlite: { file: app.db } }, ms: { sqlserver: { url: "sqlserver://ebb@127.0.0.1" } } }` + "\n"
	rule := "retention: { field: createdAt, after: 180d, hold: legalHold, tenants: { slow: 50y } }"
	for cause, settings := range map[string]string{
		"retention is missing": strings.Replace(sessions, rule, "", 1),
		"which column":         strings.Replace(sessions, rule, "retention: 30d", 1),
		"counts from":          strings.Replace(sessions, rule, "retention: { after: 30d }", 1),
		"not a datetime":       strings.Replace(sessions, "field: createdAt", "field: user", 1),
		"SQL Server":           strings.Replace(sessions, "connection: app", "connection: ms", 1),
		"name of a channel":    strings.Replace(sessions, "name: sessions", "name: adt", 1),
		"named twice":          sessions + withTurns + "  - { name: turns, connection: app, table: main.Turns, key: id, retention: forever }",
		"contains the project": sessions + "    files: { column: note, dir: . }",
	} {
		if _, err := config.Load(enginetest.New(t, connections+settings, "adt", "format: hl7").Dir); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%v, want %q", err, cause)
		}
	}
}
