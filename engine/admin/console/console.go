// Package console owns the web console: static files, embedded in the binary,
// that call the admin API from the browser. It holds no data and checks no
// token, since the API does both.
package console

import (
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"path"

	"ebb/eventlog/audit"
)

//go:embed static
var files embed.FS

// policy allows no inline code and no other origin. With no Trusted Types
// policy to call, the browser refuses every way of turning text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the console at /.
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", serveFile)
	mux.HandleFunc("GET /actions.json", serveActions)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
		mux.ServeHTTP(w, r)
	})
}

func serveFile(w http.ResponseWriter, r *http.Request) {
	name := path.Join("static", r.URL.Path)
	if r.URL.Path == "/" {
		name = "static/index.html"
	}
	if info, err := fs.Stat(files, name); err != nil || info.IsDir() {
		http.Error(w, "There is no such page. The console is at /, and the API under /api/.", http.StatusNotFound)
		return
	}
	http.ServeFileFS(w, r, files, name)
}

// serveActions gives the audit filter its choices, so that they are listed in one place.
func serveActions(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(audit.Actions()) // a browser that has gone needs no error
}
