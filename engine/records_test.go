package engine_test

import (
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"
)

// recordsKeyed is a channel with a key, a tenant and every typed field. It lacks only a rule.
const recordsKeyed = `format: json
fields:
  id: id
  dealer: dealer
  user: user
  refs: refs
  at: { path: at, type: datetime }
  hold: { path: hold, type: bool }
index: [user]
key: id
tenant: dealer
`

const (
	recordsYear    = recordsKeyed + "retention: { field: at, after: 365d, hold: hold }\n"
	recordsArchive = "defaults: { retention: { archive: { dir: ./archive } } }\n"
)

func TestRecordsByKey(t *testing.T) {
	t.Parallel()
	a := startAPI(t, "", "r", recordsKeyed, "plain", "format: json")
	w := a.as("writer")
	const first = `{"id":"a","dealer":"acme","user":"u1","n":9007199254740993,"f":1.10,"s":"<ø>"}`
	if got := w.record(200, "PUT", "r/a", "\ufeff"+first).Raw; got != first {
		t.Fatal(got)
	}
	const patched = `{"id":"a","dealer":"acme","user":"u2","n":9007199254740993,"s":"<ø>","m":123456789012345678901234567890}`
	w.record(200, "PATCH", "r/a", `{"f":null,"user":"u2","m":123456789012345678901234567890}`)
	if got, listed := w.record(200, "GET", "r/a", "").Raw, w.get("/api/channels/r/records").Get("records.0.record"); got != patched ||
		listed.Get("n").Raw != "9007199254740993" || listed.Get("m").Raw != "123456789012345678901234567890" {
		t.Fatal(got, listed)
	}
	odd := "b/../ø ?#%"
	w.send("r", `{"id":9007199254740993,"dealer":"zeta"}`, `{"id":9007199254740992,"dealer":"zeta"}`, `{"id":"`+odd+`","dealer":"acme"}`)
	apiHas(t, w.record(200, "GET", "r/9007199254740993", ""), "id=9007199254740993")
	apiHas(t, w.record(200, "GET", "r/"+url.PathEscape(odd), ""), "dealer=acme")
	for query, want := range map[string]string{
		"where=user=u1": "records.#=0", "where=user=u2": "records.#=1 records.0.id=2", "tenant=zeta": "records.#=2 next=",
		"limit=3": "records.#=3 next=3", "limit=3&before=3": "records.#=1 next=",
	} {
		apiHas(t, w.get("/api/channels/r/records?"+query), want)
	}

	apiHas(t, w.record(409, "PUT", "r/a", `{"id":"a","dealer":"zeta"}`), "error.code=tenant-conflict")
	w.record(409, "PUT", "r/a", `{"id":"a"}`)
	w.record(409, "PATCH", "r/a", `{"dealer":"zeta"}`)
	w.want(409, "POST /api/channels/r/messages", `[{"id":"c","dealer":"acme"},{"id":"c","dealer":"zeta"}]`)
	w.record(400, "PUT", "r/a", `{"id":"other","dealer":"acme"}`)
	w.record(400, "PATCH", "r/a", `{"id":null}`)
	w.record(404, "PATCH", "r/c", `{}`)
	w.record(409, "GET", "plain/a", "")
	w.record(404, "GET", "nope/a", "")

	apiHas(t, w.record(200, "DELETE", "r/a", ""), "ids=[1,2]")
	w.record(404, "GET", "r/a", "")
	w.record(404, "DELETE", "r/a", "")
	apiHas(t, a.get("/api/messages?where=user=u2&count=true"), "count=0")
	a.wantEntries("where=id=a&action=delete&actor=writer", "delete:ok delete:not-found")
	w.record(200, "PUT", "r/a", `{"id":"a","dealer":"zeta"}`)
}

func TestRecordsMergePatch(t *testing.T) {
	t.Parallel()
	a := startAPI(t, "", "r", recordsKeyed)
	for _, c := range [][3]string{
		{`{"x":1,"y":2}`, `{"x":null,"z":3}`, `{"y":2,"z":3}`},
		{`{"x":{"y":1,"z":2}}`, `{"x":{"y":null}}`, `{"x":{"z":2}}`},
		{`{}`, `{"x":{"y":{"z":null}}}`, `{"x":{"y":{}}}`},
		{`{"x":[1,2]}`, `{"x":[{"y":null},null]}`, `{"x":[{"y":null},null]}`},
		{`[1]`, `{"x":1}`, `{"x":1}`},
		{`{"x":1}`, `"text"`, `"text"`},
		{`{"x":null}`, `{ "y" : 1e400 }`, `{"x":null,"y":1e400}`},
		{`{"\u0078":1,"a.b":1,"":1}`, `{"x":2,"a.b":2,"":null}`, `{"\u0078":2,"a.b":2}`},
	} {
		a.record(200, "PUT", "r/a", `{"id":"a","v":`+c[0]+`}`)
		if got := a.record(200, "PATCH", "r/a", ` {"v":`+c[1]+`}`).Get("v").Raw; got != c[2] {
			t.Errorf("%s patched by %s is %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestRecordsBadInputStoresNothing(t *testing.T) {
	t.Parallel()
	a := startAPI(t, "", "r", recordsYear)
	good := `{"id":"a","at":"` + time.Now().Format(time.RFC3339) + `"}`
	for bad, names := range map[string]string{
		`{"id":"b","at":MARKER}`:                    "JSON",
		`{"at":"2027-01-01T00:00:00Z"}`:             "id",
		`{"id":"","at":"2027-01-01T00:00:00Z"}`:     "id",
		`{"id":["b","c"],"at":1798761600000}`:       "id",
		`{"id":"b","at":"MARKER"}`:                  "at",
		`{"id":"b","at":"2027-02-30T00:00:00Z"}`:    "at",
		`{"id":"b","at":1798761600}`:                "seconds",
		`{"id":"b","at":true}`:                      "at",
		`{"id":"b","at":1798761600000,"hold":"hm"}`: "hold",
	} {
		for _, body := range []string{good + "\n" + bad + "\n" + good, "[" + good + "," + bad + "]"} {
			message := a.want(400, "POST /api/channels/r/messages", body).Get("error.message").Str
			if !strings.Contains(message, names) || !strings.Contains(message, " 2") || strings.Contains(message, "MARKER") {
				t.Errorf("%s: %s", body, message)
			}
		}
		a.record(400, "PUT", "r/b", bad)
	}
	for _, body := range []string{"", "[]", "7", good + good} {
		a.record(400, "PUT", "r/a", body)
	}
	apiHas(t, a.get("/api/messages?count=true"), "count=0")
	apiHas(t, a.want(200, "POST /api/channels/r/messages", "\ufeff"+good+"\r\n\r\n  \r\n"+strings.Replace(good, `"a"`, `"b"`, 1)+"\r\n"), "ids=[1,2]")
	a.keys("r", "a b")
	for range 2 {
		apiHas(t, a.want(200, "POST /api/channels/r/messages", good, "Idempotency-Key", "k"), "ids=[3]")
	}
}

func TestRecordsConcurrentWritesLoseNothing(t *testing.T) {
	t.Parallel()
	a := startAPI(t, "", "r", recordsKeyed)
	a.send("r", `{"id":"patched"}`, `{"id":"mixed"}`)
	var all sync.WaitGroup
	for i := range 24 {
		for route, body := range map[string]string{
			"PATCH /api/channels/r/records/patched": fmt.Sprintf(`{"m":{"k%d":1}}`, i),
			"PATCH /api/channels/r/records/mixed":   `{"x":1}`,
			"PUT /api/channels/r/records/mixed":     `{"id":"mixed"}`,
			"GET /api/channels/r/records/mixed":     "",
			"POST /api/admin/retention/run":         "",
		} {
			all.Go(func() {
				if status, answer := a.try(route, body); status != 200 {
					t.Error(route, status, answer)
				}
			})
		}
	}
	all.Wait()
	apiHas(t, a.record(200, "GET", "r/patched", ""), "m.@keys.#=24")
	a.sweep("failed=0")
	a.keys("r", "mixed patched")
	apiHas(t, a.get("/api/messages?count=true"), "count=2")
}

func TestRecordsWithDroppedContent(t *testing.T) {
	t.Parallel()
	a := startAPI(t, "", "r", recordsKeyed+"retention: { content: 1d, metadata: 9d }")
	a.send("r", `{"id":"a","dealer":"acme"}`, `{"id":"b"}`)
	a.Advance(2 * apiDay)
	a.sweep("contentDropped=2 deleted=0")
	apiHas(t, a.record(404, "GET", "r/a", ""), "error.code=content-dropped")
	a.record(404, "PATCH", "r/a", `{}`)
	a.keys("r", "")
	a.record(409, "PUT", "r/a", `{"id":"a","dealer":"zeta"}`)
	a.record(200, "PUT", "r/a", `{"id":"a","dealer":"acme"}`)
	a.record(200, "DELETE", "r/b", "")
	a.keys("r", "a")
}

func TestRecordsFeed(t *testing.T) {
	t.Parallel()
	a := startAPI(t, "", "r", recordsKeyed+"retention: 1d", "other", recordsKeyed)
	a.send("r", `{"id":"before","dealer":"acme"}`)
	all, own := a.follow("r", ""), a.as("acme").follow("r", "")
	start := all.last
	a.send("other", `{"id":"x","dealer":"acme"}`)
	a.send("r", `{"id":"a","dealer":"acme"}`, `{"id":"z","dealer":"zeta"}`, `{"id":"a","dealer":"acme"}`)
	all.want("put:3:a")
	within := all.last
	all.want("put:4:z put:5:a<3")
	own.want("put:3:a put:5:a<3")
	a.follow("r", start).want("put:3:a put:4:z put:5:a<3")
	a.follow("r", within).want("put:4:z put:5:a<3")
	a.follow("r", "0").want("put:1:before put:3:a put:4:z put:5:a<3")
	a.follow("r", "3").want("put:4:z put:5:a<3")
	a.record(200, "DELETE", "r/z", "")
	a.record(200, "DELETE", "r/before", "")
	all.want("delete:4 delete:1")
	own.want("delete:1")

	// While both are away, a record is replaced and deleted, and another put.
	all.close()
	own.close()
	a.record(200, "PATCH", "r/a", `{}`)
	a.record(200, "DELETE", "r/a", "")
	a.send("r", `{"id":"y","dealer":"zeta"}`, `{"id":"b","dealer":"acme"}`, `{"id":"c","dealer":"acme"}`)
	a.restart()
	all, own = a.follow("r", all.last), a.as("acme").follow("r", own.last)
	all.want("put:6<5 delete:6 put:7:y put:8:b put:9:c")
	own.want("put:6<5 delete:6 put:8:b put:9:c")
	a.want(200, "POST /api/admin/purge", `{"message":8,"reason":"asked","yes":true}`)
	a.Advance(2 * apiDay)
	a.sweep("deleted=2")
	all.want("delete:8 delete:7 delete:9")
	own.want("delete:8 delete:9")

	for _, bad := range []string{"x", "2", "77", "0-0", "1--1", "999999-0", "1-1-1"} {
		a.want(400, "GET /api/channels/r/changes", "", "Last-Event-ID", bad)
	}
}

func TestAResumedFeedGivesATenantItsOwnChangesAndNoOthers(t *testing.T) {
	t.Parallel()
	a := startAPI(t, "", "r", recordsKeyed+"retention: 1d")
	a.send("r", `{"id":"a","dealer":"acme"}`, `{"id":"z","dealer":"zeta"}`, `{"id":"n"}`)
	own := a.as("acme").follow("r", "")
	own.close()
	a.record(200, "PATCH", "r/z", `{}`)
	a.record(200, "PATCH", "r/a", `{}`)
	a.record(200, "PATCH", "r/a", `{}`)
	a.Advance(2 * apiDay)
	a.sweep("deleted=6")
	a.send("r", `{"id":"last","dealer":"acme"}`)
	a.restart()
	a.as("acme").follow("r", own.last).want("put:5<1 put:6<5 delete:6 put:7:last")
}
