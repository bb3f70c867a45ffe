package forward

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"ebb/engine/config"
)

func webhook(t *testing.T, settings config.Webhook) *Webhook {
	target, err := NewWebhook(settings)
	must(t, err)
	return target
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL + "/?token=SECRET"
}

func TestWebhookPostsArraysThatFit(t *testing.T) {
	s := newStore(40)
	var got [][]byte
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var entries []json.RawMessage
		if r.ContentLength > 4000 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		} else if json.NewDecoder(r.Body).Decode(&entries) != nil || r.Header.Get("Authorization") != "Bearer t" || r.Header.Get("X-Site") != "a" {
			w.WriteHeader(http.StatusBadRequest)
		}
		for _, entry := range entries {
			got = append(got, entry)
		}
	})
	must(t, drain(t, s, webhook(t, config.Webhook{URL: url, Token: "t", Headers: map[string]string{"X-Site": "a"}}), quick))
	if !reflect.DeepEqual(got, s.lines) {
		t.Errorf("got %d entries", len(got))
	}
}

func TestWebhookHECAndPost(t *testing.T) {
	s, requests := newStore(2), make(chan string, 2)
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- r.Header.Get("Authorization") + "|" + string(body)
	})
	must(t, drain(t, s, webhook(t, config.Webhook{URL: url, Format: "hec", Token: "t"}), quick))
	envelope := fmt.Sprintf(`{"time":1799054102.481,"host":%q,"source":"ebb","sourcetype":"ebb:audit","event":%%s}`+"\n", hostname())
	if got := <-requests; got != fmt.Sprintf("Splunk t|"+envelope+envelope, s.lines[0], s.lines[1]) {
		t.Errorf("got %s", got)
	}
	must(t, webhook(t, config.Webhook{URL: url}).Post(t.Context(), []byte(`{"type":"failed"}`)))
	if got := <-requests; got != `|{"type":"failed"}` {
		t.Errorf("got %s", got)
	}
}

func TestWebhookFailures(t *testing.T) {
	s := newStore(2)
	try := func(url, code string, options Options) {
		t.Helper()
		wantCode(t, drain(t, s, webhook(t, config.Webhook{URL: url}), options), code)
		if s.cursor.Load() != 0 {
			t.Fatalf("%s moved the cursor", code)
		}
	}
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("followed a redirect") })
	for status, code := range map[int]string{302: CodeRedirect, 307: CodeRedirect, 401: CodeUnauthorized, 400: CodeRejected, 413: CodeTooLarge, 503: CodeRejected} {
		try(serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", elsewhere)
			http.Error(w, "SECRET", status)
		}), code, quick)
	}
	try(serve(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}), CodeTimeout, Options{Timeout: 500 * time.Millisecond})
	try(strings.Replace(elsewhere, "http:", "https:", 1), CodeTLS, quick)

	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	try(untrusted.URL+"?SECRET", CodeTLS, quick)
	untrusted.Close()
	try(untrusted.URL+"?SECRET", CodeUnreachable, quick)
}

func TestOpenWebhookOverTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	s, trust := newStore(2), certificate(t, t.TempDir())
	try := func(secure config.TLS) error {
		f, err := Open(config.Forward{Webhook: &config.Webhook{URL: server.URL, TLS: &secure}}, s, s, quick)
		must(t, err)
		defer f.Close()
		return f.Drain(t.Context())
	}
	wantCode(t, try(config.TLS{CA: trust.CA, ServerName: "other.invalid"}), CodeTLS)
	if err := try(*trust); err != nil || s.cursor.Load() != 2 {
		t.Errorf("cursor %d, %v", s.cursor.Load(), err)
	}
}

func TestWebhookUsesItsHostHeaderAndTheProxyVariables(t *testing.T) {
	hosts := make(chan string, 1)
	url := serve(t, func(_ http.ResponseWriter, r *http.Request) { hosts <- r.Host })
	target := webhook(t, config.Webhook{URL: url, Headers: map[string]string{"host": "siem.example"}})
	must(t, target.Post(t.Context(), []byte("{}")))
	if host := <-hosts; host != "siem.example" {
		t.Errorf("the request was for %s", host)
	}
	// net/http reads the variables once in a process, and never applies them to loopback.
	proxy := target.client.Transport.(*http.Transport).Proxy
	if reflect.ValueOf(proxy).Pointer() != reflect.ValueOf(http.ProxyFromEnvironment).Pointer() {
		t.Error("the client does not take its proxy from the environment")
	}
}
