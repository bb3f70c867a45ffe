package calltest

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/text/encoding/unicode"

	et "ebb/engine/enginetest"
	"ebb/engine/search"
)

const rejectScript = `export default (msg, ctx) => (msg.get("PID.3") === "BAD" ? ctx.reject("no such patient") : msg)`

// postWithKey posts a patient's message under an Idempotency-Key of its own, and returns the whole answer.
func postWithKey(t *testing.T, port int, mrn string) string {
	request := et.Must(http.NewRequest(http.MethodPost, fmt.Sprintf("http://127.0.0.1:%d", port), strings.NewReader(et.ADT(1, "NORTH", mrn))))
	request.Header.Set("Idempotency-Key", mrn)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.Status + " " + string(et.Must(io.ReadAll(response.Body)))
}

func TestARepeatedRequestIsNotToldAScriptsError(t *testing.T) {
	t.Parallel()
	for _, script := range []string{"transform", "response"} {
		port, peer := et.FreePort(), responder(t, func(query string) string { return accepted(query, "") })
		p := et.New(t, "", "q", fmt.Sprintf("source: { http: { port: %d, reply: mpi } }\n"+
			"destinations: [{ name: mpi, mllp: { port: %d }, %s: ../../t.js }]", port, peer, script))
		p.Write("t.js", `export default () => { throw new Error("PRIVATE") }`)
		p.Start()
		first, again := postWithKey(t, port, "M1"), postWithKey(t, port, "M1")
		if again != first || strings.Contains(again, "PRIVATE") {
			t.Errorf("a failed %s gave %q, and then %q", script, first, again)
		}
	}
}

func TestARepeatedRequestGetsItsFirstAnswer(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	port, peer := et.FreePort(), responder(t, func(query string) string {
		asked.Add(1)
		switch {
		case strings.Contains(query, "SILENT"):
			return ""
		case strings.Contains(query, "UNKNOWN"):
			return strings.Replace(accepted(query, ""), "MSA|AA", "MSA|AE", 1)
		}
		return accepted(query, "PID|1||FOUND\r")
	})
	p := et.New(t, "", "q", fmt.Sprintf("source: { http: { port: %d, reply: mpi } }\ntransform: ../../t.js\n"+
		"destinations: [{ name: mpi, mllp: { port: %d, timeout: 2s } }]", port, peer))
	p.Write("t.js", rejectScript)
	p.Start()
	post := func(mrn string) string { return postWithKey(t, port, mrn) }
	for mrn, want := range map[string]string{"M1": "PID|1||FOUND", "UNKNOWN": "MSA|AE", "SILENT": "504", "BAD": "no such patient"} {
		if first, again := post(mrn), post(mrn); !strings.Contains(first, want) || again != first {
			t.Errorf("%s got %q, and then %q", mrn, first, again)
		}
	}
	if asked.Load() != 3 {
		t.Errorf("%d queries were sent", asked.Load())
	}
}

func TestAFrameIsRefusedWholeIfOneOfItsMessagesIsRejectedOrMayBeCut(t *testing.T) {
	t.Parallel()
	port := et.FreePort()
	p := et.New(t, "", "adt", fmt.Sprintf("source: { mllp: { port: %d } }\ntransform: ../../t.js", port))
	p.Write("t.js", rejectScript)
	p.Start()
	wantIn(t, exchange(t, port, et.ADT(1, "NORTH", "M1")+et.ADT(2, "NORTH", "BAD")), "MSA|AE", "message 2 of 2: no such patient", "nothing")
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	wantIn(t, exchange(t, port, et.Must(utf16.String(et.ADT(3, "NORTH", "രജ")))), "send UTF-8")
	if stored := p.Count(search.Filter{Status: "stored"}); stored != 0 {
		t.Errorf("%d messages were taken", stored)
	}
	wantIn(t, exchange(t, port, et.Must(utf16.String(et.ADT(4, "NORTH", "M4")))), "MSA|AA|C4")
}

func TestARequestThatAScriptDidNotAwaitStillFailsItsAttempt(t *testing.T) {
	t.Parallel()
	p := et.New(t, "", "adt", "destinations: [{ script: ../../s.js, maxAttempts: 1 }]")
	p.Write("s.js", fmt.Sprintf(`export default () => { fetch("http://127.0.0.1:%d") }`, et.FreePort()))
	p.Start().Put("adt", adts(1))
	await(t, p, "failed", 1)
}

func TestAnArrayOverHTTPIsRows(t *testing.T) {
	t.Parallel()
	sink := et.NewSink(t, 0)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{"/p/M1": `[{"name":"a"},{"name":"b"}]`, "/p/M2": `[]`}[r.URL.Path])
	})
	p := lookupProject(t, sink, overHTTP(url, ""))
	p.Start().Put("adt", adts(2))
	await(t, p, "delivered", 2)
	if got := strings.Join(names(sink), " "); got != "a none" {
		t.Error(got)
	}
}
