package calltest

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"ebb/engine"
	"ebb/engine/deliver"
	et "ebb/engine/enginetest"
	"ebb/engine/pipeline"
	"ebb/engine/query"
	"ebb/engine/search"
	"ebb/eventlog/audit"
)

const lookupScript = `export default async (msg, ctx) => {
	const found = await ctx.lookup("table", { mrn: msg.get("PID.3") });
	return msg.setField("PID.5", found ? found.name : "none");
}`

func lookupProject(t testing.TB, sink *et.Sink, lookup string) *et.Project {
	p := et.New(t, "", "adt", fmt.Sprintf("lookups: { table: %s }\ntransform: ../../t.js\ndestinations: [{ mllp: { port: %d } }]\n", lookup, sink.Port)+et.ADTFields)
	p.Write("t.js", lookupScript)
	return p
}

func overHTTP(url, more string) string { return `{ http: { url: "` + url + `/p/{mrn}" }` + more + " }" }

func names(sink *et.Sink) (all []string) {
	for _, m := range sink.Received() {
		all = append(all, strings.TrimSpace(m[strings.LastIndex(m, "|")+1:]))
	}
	return all
}

func TestACSVEditCountsAtOnceAndABadOneDoesNot(t *testing.T) {
	t.Parallel()
	sink := et.NewSink(t, 0)
	p := lookupProject(t, sink, "{ csv: ../../t.csv, key: mrn }")
	p.Write("t.csv", "\ufeffmrn,name\r\nM1 ,\"one, first\"\r\n\r\n")
	p.Start().Put("adt", adts(2))
	p.Write("t.csv", "mrn,name\nM1,uno\n")
	p.Put("adt", adts(1))
	p.Write("t.csv", "code,name\nM1,spoiled\n")
	p.Put("adt", adts(1))
	await(t, p, "delivered", 4)
	if got := names(sink); !slices.Equal(got, []string{"one, first", "none", "uno", "uno"}) {
		t.Errorf("%q", got)
	}
	wantIn(t, p.Alarms()["lookup-unreadable"], "t.csv", `no column "mrn"`)
	entry := et.Must(p.Audit(t.Context(), query.AuditRequest{Action: audit.Config})).Entries[0]
	wantIn(t, fmt.Sprint(entry.Detail["changed"].List()), fmt.Sprintf("t.csv=%x", sha256.Sum256([]byte("mrn,name\nM1,uno\n"))))
	if _, err := engine.Validate(p.Dir); err == nil {
		t.Error("the spoiled table is valid")
	}
}

func TestNetworkLookupsOverlapAndOutputsKeepTheirOrder(t *testing.T) {
	t.Parallel()
	var down, inFlight, most atomic.Int32
	down.Store(1)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		most.Store(max(most.Load(), inFlight.Add(1)))
		defer inFlight.Add(-1)
		n := et.Must(strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/p/M")))
		time.Sleep(time.Duration(20-n) * 5 * time.Millisecond)
		switch {
		case n == 3 && down.CompareAndSwap(1, 0):
			w.WriteHeader(http.StatusServiceUnavailable)
		case n == 5:
			w.WriteHeader(http.StatusNotFound)
		case n == 7:
			w.WriteHeader(http.StatusBadRequest)
		default:
			fmt.Fprintf(w, `{"name":"n%d"}`, n)
		}
	})
	sink := et.NewSink(t, 0)
	p := lookupProject(t, sink, overHTTP(url, ""))
	p.Open().Put("adt", adts(10))
	await(t, p, "pending", 10)
	await(t, p.Start(), "delivered", 9)
	if got := strings.Join(names(sink), " "); got != "n1 n2 n3 n4 none n6 n8 n9 n10" || most.Load() < 2 {
		t.Errorf("%s, with %d in flight", got, most.Load())
	}
	if m := show(t, p, 7).Message; m.Code != "lookup-http-400" || strings.Contains(p.Log.String(), "/p/M") {
		t.Errorf("%+v, with the log %s", m, p.Log.String())
	}
	shown := show(t, p, 3)
	if asked := shown.Content.Lookups; len(asked) != 1 || string(asked[0].Answer) != `{"name":"n3"}` || len(shown.Deliveries) != 1 || shown.Message.Generation != 1 {
		t.Errorf("%+v", shown)
	}
}

func TestVerifyAndFixturesUseRecordedAnswers(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"name":"<n%d>"}`, asked.Add(1)) })
	p := lookupProject(t, et.NewSink(t, 0), overHTTP(url, ""))
	p.Write("channels/adt/fixtures/one.hl7", et.ADT(1, "NORTH", "A<1"))
	p.Open().Put("adt", adts(1))
	p.StartWith(engine.RunOptions{Once: true})
	await(t, p, "delivered", 1)
	if result := et.Must(p.Verify(t.Context(), query.VerifyRequest{})); result.Same != 1 {
		t.Errorf("%+v", result)
	}
	wantIn(t, et.Must(pipeline.Fixtures(t.Context(), p.Dir, nil, false)).Fixtures[0].Error, "ebb test --update")
	et.Must(pipeline.Fixtures(t.Context(), p.Dir, nil, true))
	if result := et.Must(pipeline.Fixtures(t.Context(), p.Dir, nil, false)); result.Passed != 1 || asked.Load() != 2 {
		t.Errorf("%+v, after %d requests", result, asked.Load())
	}
}

func TestACacheKeepsNoMissAndNothingPastAPurge(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if asked.Add(1); r.URL.Path == "/p/M2" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, `{"name":"n"}`)
	})
	p := lookupProject(t, et.NewSink(t, 0), overHTTP(url, ", cache: 1h")).Start()
	for round, want := range []int32{2, 3, 5} {
		if round == 2 {
			purgeNow(t, p, search.Selector{Tenant: "OTHER"})
		}
		p.Put("adt", adts(2))
		if await(t, p, "delivered", 2*round+2); asked.Load() != want {
			t.Errorf("round %d: %d requests", round, asked.Load())
		}
	}
}

func TestAheadOneLooksUpOnlyAfterEarlierDeliveries(t *testing.T) {
	t.Parallel()
	sink := et.NewSink(t, 0)
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"name":"%d"}`, len(sink.Received())) })
	p := lookupProject(t, sink, overHTTP(url, ", ahead: 1"))
	p.Open().Put("adt", adts(5))
	p.StartWith(engine.RunOptions{Once: true})
	if got := strings.Join(names(sink), ""); got != "01234" {
		t.Error(got)
	}
}

func TestASQLLookupBindsItsArgument(t *testing.T) {
	t.Parallel()
	sink := et.NewSink(t, 0)
	p := lookupProject(t, sink, `{ sql: { connection: app, query: "select 'is ' || :mrn as name where :mrn <> 'M2'" } }`)
	p.Write("app.db", "")
	p.Settings("connections: { app: { sqlite: { file: app.db } } }")
	p.Start().Put("adt", et.ADT(1, "NORTH", "x' or 1=1 --"), et.ADT(2, "NORTH", "M2"))
	await(t, p, "delivered", 2)
	if got := names(sink); !slices.Equal(got, []string{"is x' or 1=1 --", "none"}) {
		t.Errorf("%q", got)
	}
}

func TestAProjectsNetworkLookupLeavesOtherChannelsAsTheyWere(t *testing.T) {
	t.Parallel()
	port := et.FreePort()
	p := et.New(t, "lookups: { table: "+overHTTP(serve(t, http.NotFound), "")+" }", "orders", fmt.Sprintf("source: { mllp: { port: %d } }\ntransform: ../../t.js", port))
	p.Write("t.js", `export default (msg, ctx) => ctx.reject("no")`)
	p.Start()
	wantIn(t, exchange(t, port, adts(1)), "MSA|AE")
}

func TestALookupThatIsDownRaisesAnAlarmUntilNothingWaitsForIt(t *testing.T) {
	t.Parallel()
	p := lookupProject(t, et.NewSink(t, 0), `{ sql: { connection: app, query: "select :mrn as name" } }`)
	p.Settings(fmt.Sprintf("connections: { app: { postgres: { url: 'postgres://ebb@127.0.0.1:%d/app' } } }", et.FreePort()))
	ids := p.Start().Put("adt", et.ADT(1, "NORTH", "M1"))
	eventually(t, "the alarm", func() bool { return strings.Contains(p.Alarms()["lookup-unreachable"], "connection refused") })
	eventually(t, "the code", func() bool { return strings.Contains(p.Log.String(), "lookup-connection-refused") })
	et.Must(p.Clear(t.Context(), deliver.ClearRequest{Targets: deliver.Targets{IDs: ids}}))
	eventually(t, "the alarm to end", func() bool { return p.Alarms()["lookup-unreachable"] == "" })
}
