package table_test

import (
	"fmt"
	"strings"
	"testing"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/enginetest"
	"ebb/engine/place"
)

func TestARefusedRestoreNamesTheColumnAndNoValue(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, archiving+sessions+withTurns)
		r.add("1, 'ann', 'a', " + old)
		db.Run("insert into turns values (1, 'secret')")
		r.Open()
		r.sweep(accept)
		file := place.ArchiveRequest{File: enginetest.Must(r.Archives(t.Context(), place.ArchivesRequest{})).Archives[0].File}
		refused := func(columns string, parts ...string) {
			t.Helper()
			db.Run("drop table turns", "create table turns (session_id bigint, "+columns+")")
			_, err := r.RestoreArchive(t.Context(), file)
			want(t, fmt.Sprint(err), parts...)
			want(t, strings.Contains(fmt.Sprint(err), "secret"), "false")
		}
		refused("said text, added int not null", "the column added of ", "give it a default")
		refused("said text check (said = '')", ".turns", "a constraint or a trigger")
		if db.Dialect() != database.SQLite {
			refused("said "+db.Pick("varchar(2)", "enum('a')", ""), db.Pick("a column of ", "the column said of ", ""), "widen it")
		}
	})
}

func TestATriggerThatRefusesADeletionIsNamed(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, sessions)
		r.add("1, 'ann', 'a', " + old)
		db.Run(db.Pick(
			`create function refuse() returns trigger language plpgsql as 'begin raise ''secret''; end';
				create trigger guard before delete on sessions for each row execute function refuse()`,
			"create trigger guard before delete on sessions for each row signal sqlstate '45000' set message_text = 'secret'",
			"create trigger guard before delete on sessions begin select raise(abort, 'secret'); end"))
		r.Open()
		cause := r.sweep(accept).Cause
		want(t, cause, "a trigger or a constraint refused a deletion from ", "guard", "hold the row")
		want(t, strings.Contains(cause, "secret"), "false")
	})
}

func TestARowThatNamesAFolderIsKept(t *testing.T) {
	for name, connection := range map[string]string{"local": "", "sftp": "connection: media, "} {
		t.Run(name, func(t *testing.T) {
			databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
				r, folder := newSFTPRig(t, db, sessions+"    files: { column: note, "+connection+"dir: DIR }\n", "d/1", "2")
				db.Run("insert into sessions (id, user_id, created_at, note) values (1, 'ann', " + old + ", 'd'), (2, 'ann', " + old + ", '2')")
				r.Open()
				want(t, r.sweep(accept), `"deleted":1`, `"failed":1`, "names a folder")
				r.wantIDs("1")
				db.Run("update sessions set note = 'd/1'")
				want(t, r.purge(user("ann")), `"complete":true`)
				folder.wantFiles("")
			}, database.SQLite)
		})
	}
}
