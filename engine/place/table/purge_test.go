package table_test

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/connection/servertest"
	"ebb/engine/connector/connectortest"
	"ebb/engine/deletion"
	"ebb/engine/enginetest"
	"ebb/engine/place"
	"ebb/engine/purge"
	"ebb/engine/search"
	"ebb/engine/status"
	"ebb/engine/sweep"
)

// otherSystem is an eraser. It keeps each request that it answers.
type otherSystem struct {
	*httptest.Server
	down  atomic.Bool
	mu    sync.Mutex
	heard []string
}

func newOtherSystem(t *testing.T, answer string) *otherSystem {
	s := &otherSystem{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		body := gjson.ParseBytes(enginetest.Must(io.ReadAll(r.Body)))
		s.mu.Lock()
		defer s.mu.Unlock()
		s.heard = append(s.heard, body.Get("action").Str+body.Get("selector").Raw)
		fmt.Fprint(w, answer)
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *otherSystem) yaml() string {
	return fmt.Sprintf("erasers: [{ name: search, webhook: { url: %q } }]\n", s.URL)
}

func (s *otherSystem) history() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.heard, " ")
}

const invoices = `  - { name: invoices, connection: app, table: invoices, key: code, fields: { org: org }, tenant: org, retention: forever }
`

func TestOnePurgeReachesEveryPlace(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		other := newOtherSystem(t, `{"erased": 4, "held": 0}`)
		media := servertest.NewS3(t).NewBucket("media", servertest.Versioned)
		r := newRig(t, db, "", "events", "format: json\nfields: { org: org }\ntenant: org")
		r.Settings("connections: { app: " + db.YAML() + ", media: " + media.YAML() + " }\n" +
			"folders: [{ name: uploads, connection: media, dir: uploads/, after: 30d, tenantDirs: true }]\n" +
			other.yaml() + archiving + sessions + withTurns + "    files: { column: note, connection: media }\n" + invoices)
		for _, key := range []string{"uploads/CANARY/a/scan", "uploads/CANARY/a/scan", "uploads/CANARY2/scan", "audio/2"} {
			media.Put(key, "content of "+key)
		}
		r.add("1, 'ann', 'CANARY', "+old, "2, 'ann', 'CANARY', "+fresh, "3, 'bob', 'canary', "+fresh, "4, 'cy', 'other', "+old, "5, 'di', null, "+fresh)
		db.Run("create table invoices (code varchar(20) primary key, org varchar(40), s bigint, foreign key (s) references sessions (id))",
			"insert into invoices values ('CANARY@example.org', 'CANARY', 2), ('b', 'other', null)", "insert into turns values (1, 'a'), (2, 'b'), (3, 'c')")
		db.Run("update sessions set note = 'audio/2' where id = 2")
		r.Open().Put("events", `{"org": "CANARY"}`, `{"org": "other"}`)
		r.sweep(accept)
		file := place.ArchiveRequest{File: enginetest.Must(r.Archives(t.Context(), place.ArchivesRequest{})).Archives[0].File}

		files := r.export(search.Selector{Tenant: "CANARY"})
		want(t, slices.Sorted(maps.Keys(files)), `["archives.ndjson","folders/uploads/CANARY/a/scan","manifest.json","manifest.sig",`+
			`"store.ndjson","tables/invoices.ndjson","tables/sessions.ndjson","tables/sessions/audio/2"]`)
		want(t, files["tables/sessions.ndjson"], `"said\":\"b`)
		for name, content := range files {
			if strings.HasSuffix(name, ".ndjson") && (strings.Count(content, "\n") != 1 || !strings.Contains(content, "CANARY")) {
				t.Fatal(name, content)
			}
		}
		want(t, gjson.Get(files["manifest.json"], "[complete,places.#(unsearched>0)#.name]").Value(), `[false,["search"]]`)

		enginetest.Must(r.Purge(t.Context(), purge.PurgeRequest{Selector: search.Selector{Tenant: "CANARY"}}))
		r.wantIDs("2 3 5")
		result := r.purge(search.Selector{Tenant: "CANARY"})
		for name, erased := range map[string]int{"store": 1, "sessions": 1, "invoices": 1, "uploads": 1, "archives": 1, "search": 4} {
			if answer := answerOf(result, name); answer.Erased != erased || !result.Complete {
				t.Fatalf("%s: %+v", name, result.Places)
			}
		}
		want(t, answerOf(result, "sessions"), `"untied":1`, `"children":1`, "backups")
		want(t, result.Receipt, `"invoices"`, `"search"`)
		r.wantIDs("3 5")
		want(t, media.Versions(""), `["uploads/CANARY2/scan"]`)
		db.Want("select code from invoices union all select said from turns", "b c")
		if left := r.archived(); len(left) != 1 || left[0].Tenant != "other" || other.history() != `purge{"tenant":"CANARY"}` {
			t.Fatal(left, other.history())
		}
		want(t, enginetest.Must(r.RestoreArchive(t.Context(), file)), `"restored":1`)
		r.wantIDs("3 4 5")
		want(t, enginetest.Must(r.Check(t.Context())), `"problems":[]`)
		if strings.Contains(r.Log.String(), "CANARY") {
			t.Fatal(r.Log.String())
		}
	})
}

func TestAPurgeSaysWhatItLeft(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, sessions+"    keptBy: [{ table: turns, column: session_id }]\n")
		r.add("1, 'ann', 'a', "+fresh, "2, 'ann', 'b', "+fresh, "3, 'ann', 'c', "+fresh, "4, 'ann', 'd', "+fresh)
		db.Run("insert into turns values (3, '')")
		r.Open()
		r.sweep(accept)
		hold := r.hold(search.Selector{Channel: "sessions", Tenant: "b"})
		commit := db.Begin("update sessions set note = 'busy' where id = 4")
		result := r.purge(user("ann"))
		commit()
		want(t, result, `"complete":false`, fmt.Sprintf(`"holds":[%d]`, hold.ID))
		want(t, answerOf(result, "sessions"), `"erased":1`, `"held":1`, `"failed":2`, "locked", "still name them")
		r.wantIDs("2 3 4")
		for _, s := range []search.Selector{{Where: search.Where{{Field: "usr", Value: "ann"}}}, {Channel: "sessions", Where: search.Where{{Field: "createdAt", Value: "x"}}}} {
			if _, err := r.Purge(t.Context(), purge.PurgeRequest{Selector: s}); err == nil {
				t.Errorf("%v was not refused", s)
			}
		}
	}, database.Postgres, database.MySQL)
}

func TestAFieldAddedLaterFindsArchivedRows(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, archiving+strings.Replace(sessions, "user: user_id, ", "", 1))
		r.add("1, 'ann', 'a', "+old, "2, 'bob', 'a', "+old, "3, 'cy', 'a', "+old)
		r.Open()
		r.sweep(accept)
		r.set(archiving + sessions)
		want(t, r.purge(user("ann")), `"complete":true`)
		r.hold(user("bob"))
		want(t, r.purge(search.Selector{Tenant: "a"}), `"complete":false`)
		if left := r.archived(); len(left) != 1 || !strings.Contains(string(left[0].Body), "bob") {
			t.Fatal(left)
		}
	}, database.SQLite)
}

func TestAnEraserIsToldUntilItAnswers(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		other := newOtherSystem(t, `{"erased": 2}`)
		r := newRig(t, db, other.yaml()+sessions)
		r.add("1, 'ann', 'a', " + fresh)
		r.Open()
		r.sweep(accept)
		r.hold(user("bob"))
		other.down.Store(true)
		hold := r.hold(search.Selector{Tenant: "b"})
		want(t, hold.Gaps, "503")
		enginetest.Must(r.ReleaseHold(t.Context(), deletion.ReleaseRequest{ID: hold.ID, Reason: "over"}))
		first := r.purge(search.Selector{Tenant: "a"})
		want(t, first, `"complete":false`)
		want(t, answerOf(first, "search"), `"pending":1`)

		r.Close()
		r.add("2, 'ann', 'a', " + fresh) // it came after the table's part of the purge
		r.Start()
		connectortest.Eventually(t, "the alarm", func() bool { return strings.Contains(r.Alarms()["eraser-failing"], "503") })
		other.down.Store(false)
		var receipts purge.ReceiptsResult
		connectortest.Eventually(t, "the last receipt", func() bool {
			receipts = enginetest.Must(r.Receipts(t.Context()))
			return receipts.Unfinished == 0
		})
		want(t, receipts.Receipts[0], `"complete":true`)
		want(t, enginetest.Must(r.Receipt(t.Context(), purge.ReceiptRequest{ID: receipts.Receipts[0].ID})),
			`"kind":"table","erased":1`, `"kind":"eraser","erased":2`)
		r.wantIDs("2")
		if got := other.history(); got != `hold{"where":["user=bob"]} hold{"tenant":"b"} release{"tenant":"b"} purge{"tenant":"a"}` || len(r.Alarms()) > 0 {
			t.Fatal(got, r.Alarms())
		}
	}, database.SQLite)
}

func TestOnlyAnErasersCountsWithNothingHeldCompleteAPurge(t *testing.T) {
	t.Parallel()
	for answer, complete := range map[string]bool{
		`{"erased": 0}`: true, `{"erased": 1, "held": 0, "error": null}`: true, `{"held": 1}`: false, `{"held": "some"}`: false,
		"": false, "{}": false, "<html>login</html>": false, `{"error":"not found"}`: false, `{"erased": 0, "error": "down"}`: false,
		`{"erased": null}`: false, `{"erased": -1}`: false,
	} {
		r := &rig{Project: enginetest.New(t, newOtherSystem(t, answer).yaml()).Open(), t: t}
		if r.purge(search.Selector{Tenant: "a"}).Complete != complete {
			t.Errorf("after the answer %q", answer)
		}
	}
}

func TestWhatIsUnansweredShowsWhileTheEngineIsStopped(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		other := newOtherSystem(t, `{"erased": 0}`)
		r := newRig(t, db, other.yaml()+sessions)
		r.Open()
		r.sweep(accept)
		wantAlarms := func(cause string, codes ...string) {
			t.Helper()
			r.Close()
			r.Open()
			alarms := r.Alarms()
			lacksCause := func(code string) bool { return !strings.Contains(alarms[code], cause) }
			if len(alarms) != len(codes) || slices.ContainsFunc(codes, lacksCause) {
				t.Fatal(alarms)
			}
		}
		whileDown := func(tell func(), codes ...string) {
			t.Helper()
			other.down.Store(true)
			tell()
			wantAlarms("503", codes...)
			other.down.Store(false)
			r.sweep(sweep.RetentionRequest{})
			wantAlarms("")
		}
		whileDown(func() { r.hold(user("bob")) }, "eraser-failing")
		whileDown(func() { r.purge(user("ann")) }, "eraser-failing", "purge-unfinished")
		db.Run("alter table sessions rename to away")
		want(t, r.purge(user("ann")).Gaps, `"kind":"table"`)
		wantAlarms("the table sessions", "purge-unfinished")
	}, database.SQLite)
}

func TestALoginPageHasNotHeardOfAHold(t *testing.T) {
	t.Parallel()
	r := &rig{Project: enginetest.New(t, newOtherSystem(t, "<html>login</html>").yaml()).Open(), t: t}
	want(t, r.hold(search.Selector{Tenant: "a"}).Gaps, "has not heard")
}

func TestAHeldRowKeepsItsArchivedCopy(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, strings.Replace(archiving, "./archive", "./archive, keep: 1h", 1)+sessions)
		r.add("1, 'ann', 'a', "+old, "2, 'ann', 'a', "+old, "3, 'bob', 'a', "+old)
		r.Open()
		r.sweep(accept)
		want(t, enginetest.Must(r.Policy(t.Context(), status.PolicyRequest{Tenant: "a"})), `"archived":3`)
		hold := r.hold(user("ann"))
		want(t, hold, `"archived":2,"archivedRows":2`)
		enginetest.Must(r.ReleaseHold(t.Context(), deletion.ReleaseRequest{ID: hold.ID, Reason: "over"}))
		file := enginetest.Must(r.Archives(t.Context(), place.ArchivesRequest{})).Archives[0].File
		enginetest.Must(r.RestoreArchive(t.Context(), place.ArchiveRequest{File: file}))
		db.Run("update sessions set legal_hold = true where id = 1", "alter table sessions rename to away")
		want(t, answerOf(r.purge(user("ann")), "archives"), `"erased":0`, `"failed":2`)

		db.Run("alter table away rename to sessions")
		want(t, answerOf(r.purge(user("ann")), "archives"), `"erased":1`, `"held":1`)
		r.wantIDs("1 3")
		want(t, enginetest.Must(r.Receipts(t.Context())).Receipts[0], `"archivedRows":1`)

		db.Run("delete from sessions where id = 3")
		r.Advance(2 * time.Hour)
		r.sweep(sweep.RetentionRequest{})
		if left := r.archived(); len(left) != 1 || gjson.GetBytes(left[0].Body, "row.id").Int() != 1 {
			t.Fatal(left)
		}
	})
}

func TestAPreviewCountsRowsWhoseKeepersGoToo(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, sessions+invoices[:len(invoices)-3]+", children: [{ table: items, column: code }] }\n")
		r.add("1, 'u', 'a', "+fresh, "2, 'u', 'a', "+fresh, "3, 'u', 'a', "+fresh, "4, 'u', 'a', "+fresh)
		db.Run("create table invoices (code varchar(20) primary key, org varchar(40), s bigint, foreign key (s) references sessions (id))",
			"create table items (code varchar(20), s bigint, foreign key (s) references sessions (id))",
			"insert into invoices values ('x', 'a', 1), ('y', 'a', 2), ('z', 'b', 2)", "insert into items values ('x', 3), ('z', 4)")
		r.Open()
		r.sweep(accept)
		selector := search.Selector{Tenant: "a"}
		for _, result := range []purge.PurgeResult{enginetest.Must(r.Purge(t.Context(), purge.PurgeRequest{Selector: selector})), r.purge(selector)} {
			want(t, answerOf(result, "sessions"), `"erased":2`, `"failed":2`)
			want(t, answerOf(result, "invoices"), `"erased":2`, `"children":1`)
		}
		r.wantIDs("2 4")
	})
}

// A stop between a hold's commit and the first try leaves what a new eraser has: a hold, and no note of it.
func TestAHoldThatNobodyHasTriedToTellRaisesAnAlarm(t *testing.T) {
	t.Parallel()
	other := newOtherSystem(t, "")
	r := &rig{Project: enginetest.New(t, "", "events", "format: json\nfields: { org: org }\ntenant: org").Open(), t: t}
	r.hold(search.Selector{Tenant: "a"})
	r.Close()
	r.Settings(other.yaml())
	r.Open()
	want(t, r.Alarms()["eraser-failing"], "not been told yet")
	enginetest.Must(r.Retention(t.Context(), sweep.RetentionRequest{}))
	if other.history() != `hold{"tenant":"a"}` || len(r.Alarms()) > 0 {
		t.Fatal(other.history(), r.Alarms())
	}
}

func TestAReceiptNamesATriggerThatMayKeepCopies(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, sessions)
		r.add("1, 'ann', 'a', " + fresh)
		db.Run("create trigger history after delete on sessions begin insert into turns values (old.id, old.user_id); end")
		r.Open()
		r.sweep(accept)
		want(t, r.purge(user("ann")).Receipt, "the trigger history")
	}, database.SQLite)
}

func TestAPurgeThatWaitsForAnArchiveSparesRowsThatCameLater(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r := newRig(t, db, archiving+sessions)
		r.add("1, 'u', 'a', " + old)
		r.Open()
		r.sweep(accept)
		file := enginetest.Must(filepath.Glob(r.Path("archive/sessions/*")))[0]
		enginetest.Must(0, os.Rename(file, r.Path("cold")))
		r.purge(user("u"))
		r.add("2, 'u', 'a', "+old, "3, 'v', 'a', "+fresh)
		r.sweep(accept)
		enginetest.Must(0, os.Rename(r.Path("cold"), file))
		r.sweep(accept)
		last := enginetest.Must(r.Receipts(t.Context())).Receipts[0]
		if left := r.archived(); !last.Complete || last.Deleted != 1 || len(left) != 1 {
			t.Errorf("%+v, and %d rows are archived", last, len(left))
		}

		r.hold(user("v"))
		if policy := enginetest.Must(r.Policy(t.Context(), status.PolicyRequest{Tenant: "a"})); policy.Holds != 1 {
			t.Errorf("the tenant's policy counts %d holds", policy.Holds)
		}
	})
}
