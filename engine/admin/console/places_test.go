package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/connection/servertest"
)

const otherPlaces = `connections: { app: %s, media: %s }
defaults: { retention: { archive: { dir: archive } } }
folders: [{ name: uploads, connection: media, dir: uploads/, after: 30d, tenantDirs: true }]
erasers: [{ name: search, webhook: { url: %q } }]
tables:
  - name: sessions
    connection: app
    table: sessions
    key: id
    fields: { org: org, at: { path: at, type: datetime } }
    tenant: org
    retention: { field: at, after: 30d }
    children: [{ table: turns, column: session }]
`

func TestTablesBucketsAndErasersAreNotCalledMessages(t *testing.T) {
	db := databasetest.New(t, database.SQLite)
	db.Run("create table sessions (id integer primary key, org text, at text)", "create table turns (session integer)",
		"insert into sessions values (1, 'a', '2020-01-01'), (2, 'a', '2020-01-01'), (3, 'a', '2099-01-01'), (4, 'b', null)",
		"insert into turns values (1)")
	media := servertest.NewS3(t).NewBucket("media", servertest.Versioned)
	media.Put("uploads/a/scan", "content")
	eraser := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"erased": 4}`) }))
	t.Cleanup(eraser.Close)
	p := writeProject(t, fmt.Sprintf(otherPlaces, db.YAML(), media.YAML(), eraser.URL), nil)
	p.Start()
	b := p.console()

	b.open("Retention")
	b.see("no messages")
	b.see("4 rows")
	b.see("1 file")
	b.checkAccessibility("tables and folders")
	b.screenshot("retention-places")
	b.press("Dry run")
	b.see("Its rule waits for consent")
	b.press("Accept for uploads")
	b.press("Accept")
	b.see("The sweep deleted 0 messages.")
	b.press("Accept for sessions")
	b.see("It would delete 0 messages, 2 table rows, and 1 child row")
	b.press("Accept")
	b.see("Kept, with no readable time: 1 row.")

	const erased = "0 messages, 1 table row, 2 archived rows, 1 file, and 4 items in other systems"
	b.open("Purge")
	b.fill("Tenant", "a")
	b.press("Preview")
	b.press("Purge…")
	b.fill("Reason, for the audit log", "case 12\tpurge\r")
	b.see("Erased " + erased)
	b.open("Receipts")
	b.see(erased)
	b.expect("summary .badge", "complete")
	b.screenshot("receipts-places")
}
