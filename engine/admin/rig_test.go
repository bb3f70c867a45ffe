package admin

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"ebb/engine/access"
	"ebb/engine/config"
	"ebb/engine/fault"
)

// A rig is a fake Service behind a real socket and port. Each token is its name.
type rig struct {
	*fake
	t       *testing.T
	dir     string
	url     string
	handler *Handler
	stop    func()
}

func testAccess() config.Admin {
	a := config.Admin{Tokens: []config.Token{
		{Name: "one-channel", Role: "admin", Token: "one-channel", Channels: []string{"lab"}},
		{Name: "one-tenant", Role: "admin", Token: "one-tenant", Tenants: []string{"acme"}},
		{Name: "unset", Role: "admin"},
	}}
	for _, role := range everyRole {
		a.Tokens = append(a.Tokens, config.Token{Name: string(role), Role: string(role), Token: string(role)})
	}
	return a
}

func newRig(t *testing.T, answer func(context.Context, access.Caller, any) (any, error)) *rig {
	return newRigWith(t, &fake{answer: answer}, Options{Access: testAccess(), MaxMessage: 1 << 10}, nil)
}

func newRigWith(t *testing.T, f *fake, o Options, secure *config.TLS) *rig {
	t.Helper()
	// Longer than a socket address holds.
	r := &rig{fake: f, t: t, dir: filepath.Join(t.TempDir(), strings.Repeat("deep", 30)), handler: f.newHandler(o)}
	must(t, os.MkdirAll(filepath.Join(r.dir, ".ebb"), 0o700))
	server, err := Listen(r.handler, SocketPath(r.dir), &config.Endpoint{Host: "127.0.0.1", TLS: secure})
	must(t, err)
	r.url = "http://" + server.port.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- server.Serve(ctx) }()
	r.stop = sync.OnceFunc(func() {
		http.DefaultClient.CloseIdleConnections()
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Serve: %v", err)
		}
	})
	t.Cleanup(r.stop)
	return r
}

// eachClient runs a test over each way to reach an engine.
func (r *rig) eachClient(test func(*testing.T, *Client)) {
	socket, err := Dial(r.t.Context(), r.dir)
	must(r.t, err)
	for name, c := range map[string]*Client{"socket": socket, "port": Remote(r.url, "admin", nil), "in process": InProcess(r.handler)} {
		r.t.Run(name, func(t *testing.T) {
			defer c.Close()
			test(t, c)
		})
	}
}

// ask makes a request as a client that knows nothing of Ebb would. An error in reading the body is its last result.
func (r *rig) ask(token, request, body string, header ...string) (int, http.Header, string, error) {
	r.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequest(method, r.url+path, strings.NewReader(body))
	must(r.t, err)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, nil, "", err
	}
	defer res.Body.Close()
	data, err := io.ReadAll(res.Body)
	return res.StatusCode, res.Header, string(data), err
}

// expect checks the status of an answer and a part of its body, which it returns.
func (r *rig) expect(token, request, body string, status int, part string) string {
	r.t.Helper()
	got, _, text, err := r.ask(token, request, body)
	if err != nil || got != status || !strings.Contains(text, part) {
		r.t.Errorf("%s %.80s as %q: %d %.300s (%v), want %d with %q", request, body, token, got, text, err, status, part)
	}
	return text
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t *testing.T, err error, code string) {
	t.Helper()
	if e, ok := errors.AsType[*fault.Error](err); !ok || e.Code != code {
		t.Errorf("got %#v, want the code %s", err, code)
	}
}
