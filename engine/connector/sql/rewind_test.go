package sql

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/connector"
)

const byID = "select *, random() as noise from results where id > :cursor order by id"

func add(notes string) string {
	return "insert into results (note) values ('" + strings.ReplaceAll(notes, " ", "'), ('") + "')"
}

// pollForNotes wants one poll to store the rows with these notes, and a second to commit nothing.
func (r *rig) pollForNotes(want string) {
	r.t.Helper()
	before := len(r.Messages())
	err := r.poll()
	batches := r.Batches()
	err = errors.Join(err, r.poll())
	var notes []string
	for _, m := range r.Messages()[before:] {
		notes = append(notes, gjson.Get(m, "note").Str)
	}
	if got := strings.Join(notes, " "); err != nil || got != want || r.Batches() != batches {
		r.t.Fatalf("stored %q, want %q; %d more commits; %v", got, want, r.Batches()-batches, err)
	}
}

func TestCursorReadsRowsThatReuseAnID(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table results (id integer primary key, note text)", add("a b c"))
		r := newRig(t, db, byID, "id", "")
		r.pollForNotes("a b c")
		db.Run("delete from results where id = 3", add("d"))
		r.pollForNotes("d")
		db.Run("delete from results where id > 1", add("e f g"))
		r.pollForNotes("e f g")
		db.Run("delete from results where id > 2")
		r.pollForNotes("")
		db.Run(add("h"))
		r.pollForNotes("h")
		db.Run("delete from results where id = 1", "update results set note = 'x' where id = 2", "alter table results add seen int default 0")
		r.pollForNotes("")
		db.Run("delete from results", add("i"))
		r.pollForNotes("i")

		r.Key = []string{"note"}
		r.pollForNotes("")
		db.Run("update results set seen = 1")
		r.pollForNotes("")

		// The id is given again after the source has read the page that ends with it.
		db.Run("insert into results (note) select n from " + db.Numbers(pageRows+1))
		r.After = func(connector.Batch) error {
			r.After = nil
			db.Run(fmt.Sprint("delete from results where id >= ", pageRows), add("j k l"))
			return nil
		}
		if err := r.poll(); err != nil || !strings.Contains(strings.Join(r.Messages(), ""), `"j"`) {
			t.Fatal("the row was skipped", err)
		}
		db.Run("delete from results")
		r.pollForNotes("")
		db.Run(add("m"))
		r.pollForNotes("m")
	}, database.SQLite)
}

func TestCursorFollowsATableThatStartsAgain(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		create := "create table results (id " + db.Pick("serial primary key", "", "integer primary key autoincrement") + ", note text)"
		db.Run(create, add("a b c"))
		r := newRig(t, db, byID, "id", "")
		r.pollForNotes("a b c")
		db.Run("update results set note = 'x'")
		r.pollForNotes("")
		db.Run(db.Pick("vacuum full", "", "vacuum"))
		r.pollForNotes("")
		db.Run("delete from results where id = 3")
		r.pollForNotes("")
		db.Run("delete from results", add("d"))
		r.pollForNotes("d")

		db.Run("drop table results", create, add("e f g h i"))
		r.pollForNotes("e f g h i")
		db.Run("delete from results", db.Pick("select setval('results_id_seq', 1, false)", "", "update sqlite_sequence set seq = 0"))
		r.pollForNotes("")
		db.Run(add("j k"))
		r.pollForNotes("j k")
		db.Run("drop table results", create)
		r.pollForNotes("")
		db.Run(add("j k l")) // from a backup, but for the last
		r.pollForNotes("l")
		if db.Dialect() == database.Postgres {
			db.Run("create view shown as select * from results")
			r = newRig(t, db, "select * from shown where id > :cursor", "id", "")
			r.pollForNotes("j k l")
			db.Run("truncate results restart identity", add("m n o p"))
			r.pollForNotes("m n o p")
		}
	}, withCursors...)
}

func TestCursorStopsWhereItCannotTellWhatIsNew(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table results (id "+db.Pick("serial", "", "integer")+" primary key, note text)",
			"insert into results (note) select n from "+db.Numbers(2*recentRows))
		r := newRig(t, db, byID, "id", "")
		if err := r.poll(); err != nil {
			t.Fatal(err)
		}
		db.Run(db.Pick("truncate results restart identity", "", "delete from results"), add("a b"))
		if err := r.poll(); !errors.Is(err, errRenumbered) || !strings.Contains(r.Alarms()[connector.AlarmUnreadable], "`from`") {
			t.Fatal(err, r.Alarms())
		}
		r.From = firstCursor("-1")
		r.pollForNotes("a b")
	}, withCursors...)
}

func TestFromPassesOverNoRowOfATableThatStartsAgain(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		db.Run("create table results (id "+db.Pick("serial", "", "integer")+" primary key, note text)", add("a b c"))
		r := newRig(t, db, byID, "id", "")
		r.From = firstCursor("2")
		r.pollForNotes("c")
		db.Run("delete from results where id = 3", add("d"))
		r.pollForNotes("d")
		db.Run(db.Pick("truncate results restart identity", "", "delete from results"), add("e"))
		r.pollForNotes("e")
	}, withCursors...)
}
