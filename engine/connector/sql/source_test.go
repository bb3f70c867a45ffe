package sql

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/connector"
	"ebb/engine/connector/connectortest"
)

func TestMain(m *testing.M) { databasetest.Main(m) }

var withCursors = []database.Dialect{database.Postgres, database.SQLite}

// rig polls with a new source each time, as if Ebb had been restarted.
type rig struct {
	connectortest.Receiver
	SourceSettings
	t testing.TB
}

func newRig(t testing.TB, db *databasetest.Database, query, cursor, mark string) *rig {
	return &rig{t: t, SourceSettings: SourceSettings{
		Database: db.Settings, Cursor: cursor, From: firstCursor(""), Every: 5 * time.Millisecond, Timeout: time.Minute,
		Query: connectortest.Must(db.Dialect().Parse(query)), Mark: connectortest.Must(db.Dialect().Parse(mark)),
	}}
}

func (r *rig) open() connector.Source { return connectortest.Must(r.Open(r.Options("json", 1000))) }

func (r *rig) poll() error {
	s := r.open()
	defer s.Close()
	return s.Drain(context.Background())
}

func (r *rig) ids() string {
	var ids []string
	for _, m := range r.Messages() {
		ids = append(ids, gjson.Get(m, "id").String())
	}
	return strings.Join(ids, " ")
}

func (r *rig) pollFor(ids string) {
	r.t.Helper()
	if err := r.poll(); err != nil || r.ids() != ids {
		r.t.Fatalf("stored %q, want %q; %v", r.ids(), ids, err)
	}
}

// pollThroughStops stops the source after every commit, and wants each of so many rows stored once.
func (r *rig) pollThroughStops(rows int) {
	r.t.Helper()
	stop := errors.New("stopped")
	r.After = func(connector.Batch) error { return stop }
	for err := stop; err != nil; err = r.poll() {
		if !errors.Is(err, stop) {
			r.t.Fatal(err)
		}
	}
	distinct := map[string]bool{}
	for _, m := range r.Messages() {
		distinct[m] = true
	}
	if len(distinct) != rows || len(r.Messages()) != rows {
		r.t.Fatalf("stored %d messages, %d of them distinct; want %d", len(r.Messages()), len(distinct), rows)
	}
}

func TestCursorTakesEachRowOnce(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table results (id integer primary key"+db.Pick("", "", " autoincrement")+", state text)",
			"insert into results values (2, 'new'), (1, 'new')")
		r := newRig(t, db, "select * from results where id >= :cursor order by id desc limit 1;", "ID", "")
		r.pollFor("1 2")
		db.Run("update results set state = 'seen'")
		r.pollFor("1 2")
		db.Run("insert into results values (9, 'new')")
		r.pollFor("1 2 9")
		r.From = firstCursor("9")
		r.pollFor("1 2 9 9")
	}, withCursors...)
}

func TestCursorTakesRowsThatShareItsValue(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table results (changed "+db.Pick("timestamptz", "", "datetime")+", id int)",
			"insert into results values ('2024-01-02 10:00:00', 1), ('2024-01-02 10:00:01', 2)")
		r := newRig(t, db, "select * from results where changed > :cursor order by changed", "changed", "")
		if err := r.poll(); db.Dialect() == database.Postgres && !strings.Contains(fmt.Sprint(err), "give `from`") {
			t.Fatal(err)
		}
		r = newRig(t, db, "select * from results where changed > :cursor order by changed", "changed", "")
		r.From = firstCursor("2000-01-01")
		r.pollFor("1 2")
		r.pollFor("1 2")
		db.Run("insert into results values ('2024-01-02 10:00:01', 3)", "update results set changed = '2024-01-02 10:00:02' where id = 2")
		r.pollFor("1 2 3 2")
		db.Run("insert into results values ('2024-01-02 10:00:02', 2)") // the same row twice
		r.pollFor("1 2 3 2 2")
		r.pollFor("1 2 3 2 2")
	}, withCursors...)
}

func TestStopsAmongSharedValuesNeitherLoseNorRepeat(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		const rows = 4*pageRows + 1
		db.Run("create table results (id int, batch int)",
			"insert into results select n, case when n between 700 and 5700 then 700 else n / 3 * 3 + 1 end from "+db.Numbers(rows))
		newRig(t, db, "select * from results where batch > :cursor order by batch limit 100", "batch", "").pollThroughStops(rows)
	}, withCursors...)
}

func TestKeyIgnoresColumnsThatChangeByThemselves(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table results (id int, day int)", "insert into results values (1, 5)")
		r := newRig(t, db, "select id, day, random() as noise from results where day > :cursor", "day", "")
		r.Key = []string{"id"}
		r.pollFor("1")
		db.Run("insert into results values (2, 5)")
		r.pollFor("1 2")
	}, withCursors...)
}

func TestCursorWaitsForLateCommits(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table results (id int, at timestamptz default now())")
		r := newRig(t, db, "select * from results where at > :cursor", "at", "")
		r.From, r.Timeout = firstCursor("2000-01-01"), time.Second
		unwritten := db.Begin("select 1")
		prepared := db.Begin("insert into results (id) values (2)")
		db.Run("insert into results (id) values (3)")
		connectortest.Run(t, r.open())
		waitsFor := func(what string) {
			connectortest.Eventually(t, "an alarm about the "+what, func() bool {
				return strings.Contains(r.Alarms()[connector.AlarmUnreadable], what)
			})
		}
		waitsFor("open transaction")
		prepared("prepare transaction 'late'")
		unwritten("insert into results (id) values (1)")
		waitsFor("prepared transaction")
		db.Run("commit prepared 'late'")
		connectortest.Eventually(t, "all three, in order", func() bool { return r.ids() == "1 2 3" && len(r.Alarms()) == 0 })
	}, database.Postgres)
}

func TestRowThatIsTooLargeStopsTheSource(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table results (id integer primary key, note text)",
			"insert into results values (1, ''), (2, '"+strings.Repeat("x", 1000)+"'), (3, '')")
		r := newRig(t, db, "select * from results where id > :cursor", "id", "")
		if r.poll() == nil || r.ids() != "1" || !strings.Contains(r.Alarms()[connector.AlarmUnreadable], "limits.maxMessage") {
			t.Fatal(r.ids(), r.Alarms())
		}
		db.Run("update results set note = ''")
		r.pollFor("1 2 3")
	}, withCursors...)
}

func TestMarkNeitherLosesNorRepeats(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		const rows = pageRows + 10
		db.Run("create table results (id integer primary key, sent int)", "insert into results select n, 0 from "+db.Numbers(rows))
		r := newRig(t, db, "select * from results where sent = 0 order by id", "", "update results set sent = 1 where id = :id")
		r.Before = func(connector.Batch) error { return errors.New("the disk is full") }
		if r.poll() == nil {
			t.Fatal("the poll succeeded")
		}
		db.Want("select count(*) from results where sent = 1", "0")
		r.Before = nil
		r.pollThroughStops(rows)
		db.Want("select count(*) from results where sent = 0", "0")

		r.After = nil
		db.Run(fmt.Sprint("update results set sent = 0 where id = ", rows))
		if err := r.poll(); err != nil || len(r.Messages()) != rows+1 {
			t.Fatalf("a row that was set back: %d messages, %v", len(r.Messages()), err)
		}
	})
}

func TestMarkThatMarksNothingRaisesAnAlarm(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table results (id int, sent int)", "insert into results values (1, 0)")
		r := newRig(t, db, "select * from results where sent = 0", "", "update results set sent = 0 where id = :id")
		for range 2 {
			if err := r.poll(); !errors.Is(err, errStillSelected) || r.ids() != "1" || len(r.Alarms()) != 1 {
				t.Fatal(err, r.ids())
			}
		}
	})
}

func TestMarkMatchesTheValuesThatItWasGiven(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		times := db.Pick("timestamp, zoned timestamptz", "datetime(6), zoned timestamp(6)", "datetime, zoned TIMESTAMP")
		db.Run("create table results (id int, sent int, amount decimal(8, 2), born date, seen "+times+")",
			"insert into results values (1, 0, 0.1, '1980-01-02', '2024-01-02 10:00:00', '2024-01-02 10:00:00.120')",
			"insert into results values (2, 0, 7, '1980-01-02', '2024-01-02T10:00:00.5', '2024-01-02 10:00:00')")
		r := newRig(t, db, "select * from results where sent = 0 order by id desc", "",
			"update results set sent = 1 where amount = :amount and born = :born and seen = :seen and zoned = :zoned")
		r.pollFor("2 1")
		db.Want("select sum(sent) from results", "2")
		found := connectortest.Must(db.Lookup(t.Context(), connectortest.Must(db.Dialect().Parse("select born from results")), nil, false))
		if born := gjson.Get(r.Messages()[0], "born").Str; born != "1980-01-02" || string(found[0]) != `{"born":"1980-01-02"}` {
			t.Errorf("the source gives %s, and a lookup %s", born, found[0])
		}
	})
}

func TestMarkThatMatchesNoRowSaysSo(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table results (id int, sent int, version int)", "insert into results values (1, 0, null)")
		for where, want := range map[string]string{"id = :id and version = :version": ":version is NULL", "id = :sent": "by its key"} {
			r := newRig(t, db, "select * from results where sent = 0", "", "update results set sent = 1 where "+where)
			if err := r.poll(); !errors.Is(err, errNoMatch) || !strings.Contains(r.Alarms()[connector.AlarmUnreadable], want) {
				t.Errorf("%s: %v", where, err)
			}
		}
	})
}

func TestDryRunMarksNothing(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table results (id int, sent int)", "insert into results values (1, 0)")
		r := newRig(t, db, "select * from results where sent = 0", "", "update results set sent = 1 where id = :id")
		options := r.Options("json", 1000)
		options.DryRun = true
		s := connectortest.Must(r.Open(options))
		defer s.Close()
		if err := errors.Join(s.Drain(t.Context()), s.Drain(t.Context())); err != nil || r.ids() != "1" {
			t.Fatal(err, r.ids())
		}
		r.pollFor("1 1")
	}, database.SQLite)
}
