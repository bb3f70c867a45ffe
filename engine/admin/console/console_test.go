package console_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"ebb/engine/admin/console"
)

func TestServesItsFilesAndNothingElse(t *testing.T) {
	for _, c := range []struct {
		method, path string
		status       int
		media        string
	}{
		{"GET", "/", http.StatusOK, "text/html"},
		{"GET", "/main.js", http.StatusOK, "javascript"},
		{"GET", "/css/theme.css", http.StatusOK, "text/css"},
		{"HEAD", "/mark.svg", http.StatusOK, "image/svg+xml"},
		{"GET", "/pages/", http.StatusNotFound, "text/plain"},
		{"GET", "/console.go", http.StatusNotFound, "text/plain"},
		{"POST", "/", http.StatusMethodNotAllowed, "text/plain"},
	} {
		w := httptest.NewRecorder()
		console.Handler().ServeHTTP(w, httptest.NewRequest(c.method, c.path, nil))
		if media := w.Header().Get("Content-Type"); w.Code != c.status || !strings.Contains(media, c.media) {
			t.Errorf("%s %s gave %d %s, want %d %s", c.method, c.path, w.Code, media, c.status, c.media)
		}
		policy := w.Header().Get("Content-Security-Policy")
		if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "require-trusted-types-for") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s %s has the policy %q", c.method, c.path, policy)
		}
	}
}

func TestTypes(t *testing.T) {
	tsc, err := exec.LookPath("tsc")
	if err != nil {
		t.Skip("tsc is not on PATH")
	}
	cmd := exec.CommandContext(t.Context(), tsc, "-p", ".")
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		t.Fatal(err)
	}
}
