package engine_test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"ebb/engine/enginetest"
)

// apiRig is a running project, reached over its TCP port with one token.
type apiRig struct {
	*enginetest.Project
	t     testing.TB
	port  int
	token string
	http  *http.Client
}

// apiSettings opens a port with a token for each role, and one that is narrowed to the tenant acme.
func apiSettings(port int) string {
	settings := fmt.Sprintf("admin:\n  port: %d\n  tokens:\n", port)
	for name, rest := range map[string]string{
		"admin": "admin", "viewer": "viewer", "writer": "writer", "operator": "operator", "auditor": "auditor",
		"acme": "admin, tenants: [acme]",
	} {
		settings += fmt.Sprintf("    - { name: %s, token: %s, role: %s }\n", name, apiToken(name), rest)
	}
	return settings
}

func apiToken(name string) string { return "a-token-for-tests-only-0123456789-" + name }

// newAPI writes a project and does not start it.
func newAPI(t testing.TB, settings string, channels ...string) *apiRig {
	port := enginetest.FreePort()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}
	a := &apiRig{enginetest.New(t, apiSettings(port)+settings, channels...), t, port, "admin", client}
	t.Cleanup(client.CloseIdleConnections)
	return a
}

func startAPI(t testing.TB, settings string, channels ...string) *apiRig {
	return newAPI(t, settings, channels...).start()
}

// start returns once the sweep that comes with a start is over, so that the test's own are the only others.
func (a *apiRig) start() *apiRig {
	a.Start()
	for deadline := time.Now().Add(time.Minute); enginetest.Must(a.Status(a.t.Context())).Retention.NextSweep.IsZero(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			a.t.Fatal("no sweep was scheduled")
		}
	}
	return a
}

func (a *apiRig) restart() {
	a.http.CloseIdleConnections()
	a.Close()
	a.start()
}

func (a apiRig) as(token string) *apiRig {
	a.token = token
	return &a
}

func (a *apiRig) open(ctx context.Context, route, body string, headers ...string) *http.Response {
	method, path, _ := strings.Cut(route, " ")
	r := enginetest.Must(http.NewRequestWithContext(ctx, method, fmt.Sprintf("http://127.0.0.1:%d%s", a.port, path), strings.NewReader(body)))
	if a.token != "" {
		r.Header.Set("Authorization", "Bearer "+apiToken(a.token))
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return enginetest.Must(a.http.Do(r))
}

func (a *apiRig) try(route, body string, headers ...string) (int, string) {
	response := a.open(a.t.Context(), route, body, headers...)
	defer response.Body.Close()
	return response.StatusCode, string(enginetest.Must(io.ReadAll(response.Body)))
}

// want calls a route, such as "GET /api/status", and fails on any other status.
func (a *apiRig) want(status int, route, body string, headers ...string) gjson.Result {
	a.t.Helper()
	got, answer := a.try(route, body, headers...)
	if got != status {
		a.t.Fatalf("%s %s: got %d, want %d: %s", route, body, got, status, answer)
	}
	return gjson.Result{Type: gjson.JSON, Raw: answer}
}

func (a *apiRig) get(path string) gjson.Result {
	a.t.Helper()
	return a.want(200, "GET "+path, "")
}

func (a *apiRig) send(channel string, records ...string) {
	a.t.Helper()
	a.want(200, "POST /api/channels/"+channel+"/messages", strings.Join(records, "\n"))
}

// record calls a method on CHANNEL/KEY.
func (a *apiRig) record(status int, method, name, body string) gjson.Result {
	a.t.Helper()
	return a.want(status, method+" /api/channels/"+strings.Replace(name, "/", "/records/", 1), body)
}

// sweep runs one, and checks counts such as "deleted=1 held=0".
func (a *apiRig) sweep(want string) {
	a.t.Helper()
	apiHas(a.t, a.want(200, "POST /api/admin/retention/run", ""), want)
}

// apiHas checks PATH=VALUE pairs.
func apiHas(t testing.TB, answer gjson.Result, want string) {
	t.Helper()
	for pair := range strings.FieldsSeq(want) {
		if path, value, _ := strings.Cut(pair, "="); answer.Get(path).String() != value {
			t.Fatalf("%s is %q, want %q, in %s", path, answer.Get(path), value, answer.Raw)
		}
	}
}

func apiWords(list gjson.Result) (words []string) {
	for _, item := range list.Array() {
		words = append(words, item.String())
	}
	return words
}

// keys checks which records a channel lists.
func (a *apiRig) keys(channel, want string) {
	a.t.Helper()
	keys := apiWords(a.get("/api/channels/" + channel + "/records?limit=1000").Get("records.#.key"))
	if slices.Sort(keys); strings.Join(keys, " ") != want {
		a.t.Fatalf("%s has %v, want [%s]", channel, keys, want)
	}
}

// entries returns the audit entries that a query finds, oldest first, as ACTION:OUTCOME.
func (a *apiRig) entries(query string) string {
	a.t.Helper()
	var found []string
	for _, e := range slices.Backward(a.as("auditor").get("/api/audit?limit=1000&" + query).Get("entries").Array()) {
		found = append(found, e.Get("action").Str+":"+e.Get("outcome").Str)
	}
	return strings.Join(found, " ")
}

func (a *apiRig) wantEntries(query, want string) {
	a.t.Helper()
	if got := a.entries(query); got != want {
		a.t.Fatalf("audit?%s\n got %s\nwant %s", query, got, want)
	}
}

// ago is a time before the engine's present, as JSON.
func (a *apiRig) ago(days float64) string {
	return `"` + a.Now().Add(-time.Duration(days*float64(apiDay))).UTC().Format(time.RFC3339Nano) + `"`
}

const apiDay = 24 * time.Hour

func (a *apiRig) exists(name string) bool {
	_, err := os.Lstat(a.Path(name))
	return err == nil
}

// age writes a loose file that was last changed some days ago.
func (a *apiRig) age(name string, days int) {
	a.Write(name, "x")
	at := a.Now().Add(-time.Duration(days) * apiDay)
	if err := os.Chtimes(a.Path(name), at, at); err != nil {
		a.t.Fatal(err)
	}
}

// archived returns a path's value in each archived row of a channel, in order.
func (a *apiRig) archived(channel, path string) string {
	var values []string
	for _, file := range enginetest.Must(filepath.Glob(a.Path("archive/" + channel + "/*.age"))) {
		lines := strings.Split(strings.TrimSpace(a.get("/api/archives/content?file="+channel+"/"+filepath.Base(file)).Raw), "\n")
		for _, line := range lines[1 : len(lines)-1] {
			values = append(values, gjson.Get(line, path).String())
		}
	}
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	return strings.Join(values, " ")
}

// apiFeed reads server-sent events as a browser would.
type apiFeed struct {
	t     testing.TB
	lines *bufio.Scanner
	last  string // the Last-Event-ID
	close func()
}

// follow returns once the feed has said where it starts.
func (a *apiRig) follow(channel, after string) *apiFeed {
	ctx, cancel := context.WithTimeout(a.t.Context(), time.Minute)
	var headers []string
	if after != "" {
		headers = []string{"Last-Event-ID", after}
	}
	response := a.open(ctx, "GET /api/channels/"+channel+"/changes", "", headers...) //nolint:bodyclose // the feed closes it
	f := &apiFeed{a.t, bufio.NewScanner(response.Body), after, func() { cancel(); response.Body.Close() }}
	a.t.Cleanup(f.close)
	for f.last == "" && f.lines.Scan() {
		if id, ok := strings.CutPrefix(f.lines.Text(), "id: "); ok {
			f.last = id
		}
	}
	return f
}

// want reads events, each written TYPE:ID, then :KEY and <SUPERSEDED if it has them.
func (f *apiFeed) want(events string) {
	f.t.Helper()
	var got []string
	for len(got) < len(strings.Fields(events)) && f.lines.Scan() {
		switch name, value, _ := strings.Cut(f.lines.Text(), ": "); name {
		case "id":
			f.last = value
		case "data":
			e := gjson.Parse(value)
			event := strings.TrimSuffix(e.Get("type").Str+":"+e.Get("id").Raw+":"+e.Get("key").Str, ":")
			got = append(got, strings.TrimSuffix(event+"<"+e.Get("supersedes").Raw, "<"))
		}
	}
	if strings.Join(got, " ") != events {
		f.t.Fatalf("the feed gave %v, want [%s] (%v)", got, events, f.lines.Err())
	}
}
