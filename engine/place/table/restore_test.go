package table_test

import (
	"fmt"
	"testing"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/enginetest"
	"ebb/engine/place"
	"ebb/engine/query"
	"ebb/eventlog/audit"
)

func TestARestoreRefusesARowThatANarrowerColumnWouldChange(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		retype := func(table, column, sqlType string) {
			db.Run("alter table "+table+" drop column "+column, "alter table "+table+" add "+column+" "+sqlType)
		}
		r := newRig(t, db, archiving+sessions+withTurns)
		// SQLite rounds nothing, but makes a number of text.
		db.Run("alter table turns add amount " + db.Pick("numeric(10,4)", "decimal(10,4)", "text"))
		r.add("1, 'ann', 'a', "+old, "2, 'bob', 'a', "+old, "3, 'cy', 'a', '2020-01-02'")
		db.Run("insert into turns values (1, 'a', '1.5'), (1, 'a', '1.5'), (2, 'b', '2.5'), (2, 'b', '01.2345')")
		r.Open()
		r.sweep(accept)
		file := place.ArchiveRequest{File: enginetest.Must(r.Archives(t.Context(), place.ArchivesRequest{})).Archives[0].File}
		wantRefused := func(column, ids string) {
			t.Helper()
			_, err := r.RestoreArchive(t.Context(), file)
			want(t, fmt.Sprint(err), "the column "+column, "does not read back")
			r.wantIDs(ids)
			db.Run("delete from sessions", "delete from turns")
		}

		retype("turns", "amount", "decimal(10,2)")
		wantRefused("amount", "1 3")
		retype("turns", "amount", db.Pick("numeric(12,6)", "decimal(12,6)", "text"))
		if db.Dialect() != database.SQLite {
			retype("sessions", "created_at", "date")
			wantRefused("created_at", "")
			retype("sessions", "created_at", db.Pick("timestamp(6)", "datetime(6)", ""))
		}
		want(t, enginetest.Must(r.RestoreArchive(t.Context(), file)), `"restored":3`)
		db.Want("select count(*) from turns", "4")
	})
}

func TestARestoresAuditEntriesCountOnlyWhatCameBack(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, archiving+sessions)
		r.add("1, 'ann', 'a', "+old, "2, 'bob', 'a', "+old, "3, 'cy', 'a', "+old)
		r.Open()
		r.sweep(accept)
		file := place.ArchiveRequest{File: enginetest.Must(r.Archives(t.Context(), place.ArchivesRequest{})).Archives[0].File}
		restore := func(total int64, newest ...string) {
			t.Helper()
			_, _ = r.RestoreArchive(t.Context(), file) // the audit log is what is tested
			entries := enginetest.Must(r.Audit(t.Context(), query.AuditRequest{Action: audit.ArchiveRestore})).Entries
			for _, entry := range entries {
				total -= entry.Detail["count"].Int()
			}
			if total != 0 {
				t.Fatalf("the counts are out by %d: %+v", total, entries)
			}
			want(t, entries[0], newest...)
		}
		db.Run("create unique index one_each on sessions (user_id)")
		r.add("1, 'ann', 'a', "+fresh, "9, 'bob', 'a', "+fresh)
		restore(1, `"outcome":"failed"`, `"count":1`, `"present":1`)
		db.Run("delete from sessions where id = 9")
		restore(2, `"outcome":"ok"`, `"count":1`, `"present":2`)
		restore(2, `"outcome":"ok"`, `"count":0`, `"present":3`)
	})
}

func TestARestorePutsAReplyBackAfterWhatItAnswers(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, archiving+sessions+"    children: [{ table: comments, column: s }]\n")
		r.add("1, 'ann', 'a', " + old)
		db.Run("create table comments (id int primary key, s bigint, parent int, foreign key (parent) references comments (id) on delete set null)",
			"insert into comments values (1, 1, null), (2, 1, null), (3, 1, null)", "update comments set parent = id + 1 where id < 3",
			"update comments set parent = 3 where id = 3")
		r.Open()
		want(t, r.sweep(accept), `"children":3`)
		file := place.ArchiveRequest{File: enginetest.Must(r.Archives(t.Context(), place.ArchivesRequest{})).Archives[0].File}
		_, err := r.RestoreArchive(t.Context(), file)
		want(t, fmt.Sprint(err), "nil")
		db.Want("select id, parent from comments order by id", "1|2 2|3 3|3")
	})
}
