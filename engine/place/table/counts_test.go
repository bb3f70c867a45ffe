package table_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/enginetest"
	"ebb/engine/purge"
	"ebb/engine/search"
	"ebb/engine/status"
	"ebb/engine/sweep"
)

func TestADryRunCountsTheFilesThatWouldGo(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r, folder := newSFTPRig(t, db, sessions+"    files: { column: note, connection: media, dir: DIR/up }\n"+
			"folders: [{ name: uploads, connection: media, dir: DIR/up, after: 30d, tenantDirs: true }]\n",
			"up/a/own", "up/a/twice", "up/a/shared", "up/a/loose")
		db.Run("insert into sessions (id, legal_hold, note) values (1, false, 'a/own'), (2, false, 'a/twice'), (3, false, 'a/twice'), "+
			"(4, false, 'a/shared'), (5, true, 'a/shared'), (6, false, 'a/absent')", "update sessions set org = 'a', created_at = "+fresh)
		r.Open()
		r.sweep(accept)
		preview := enginetest.Must(r.Purge(t.Context(), purge.PurgeRequest{Selector: search.Selector{Tenant: "a"}, Reason: "case 1"}))
		if preview.Files != 3 || answerOf(preview, "sessions").Files != 2 {
			t.Fatalf("%+v", preview)
		}
		db.Run("update sessions set created_at = " + old)
		r.Advance(31 * 24 * time.Hour)
		for _, dry := range []bool{true, false} {
			report := enginetest.Must(r.Retention(t.Context(), sweep.RetentionRequest{DryRun: dry}))
			want(t, report.Channels, `"files":2`)
			want(t, report.Folders, `"files":1`, `"held":1`)
		}
		folder.wantFiles("up/a/shared")
	}, database.SQLite)
}

func TestAnExportNotesAMissingFile(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r, folder := newSFTPRig(t, db, sessions+"    files: { column: note, connection: media, dir: DIR/audio }\n", "audio/1")
		db.Run("insert into sessions (id, org, note) values (1, 'a', '1'), (2, 'a', 'absent')")
		r.Open()
		want(t, r.export(search.Selector{Tenant: "a"})["manifest.json"], "1 of the files that its rows named were not there")
		enginetest.Must(0, os.RemoveAll(folder.dir+"/audio"))
		want(t, r.export(search.Selector{Tenant: "a"})["manifest.json"], "has no folder")
	}, database.SQLite)
}

func TestAPolicyDatesOnlyTheRowsThatItCounts(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, strings.Replace(sessions, "180d", "1d", 1)+"    keptBy: [{ table: turns, column: session_id }]\n"+
			"  - { name: docs, connection: app, table: docs, key: id, fields: { at: { path: at, type: datetime } }, retention: { field: at } }\n"+
			"  - { name: logs, connection: app, table: logs, key: id, fields: { at: { path: at, type: datetime } }, retention: { field: at } }\n")
		r.add("1, 'ann', 'acme', '2010-01-02 03:04:05'", "2, 'bob', 'acme', "+old)
		db.Run("insert into turns values (1, 'keeps')",
			"create table docs (id bigint primary key, at bigint)", "insert into docs values (1, 0), (2, 4102444800000)",
			"create table logs (id bigint primary key, at "+db.Pick("timestamp", "datetime", "datetime")+")",
			"insert into logs values (1, '1970-01-01 00:00:00'), (2, "+fresh+")")
		r.Open()
		tables := enginetest.Must(r.Policy(t.Context(), status.PolicyRequest{})).Channels
		want(t, tables[0], `"overdue":1`, `"referenced":1`, `"oldestOverdue":"2020-01-03T03:04:05Z"`)
		want(t, tables[1], `"oldest":"2100-01-01T00:00:00Z"`)
		want(t, tables[2], `"oldest":"2099-01-02T03:04:05Z"`)
	})
}
