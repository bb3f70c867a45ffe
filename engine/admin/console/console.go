// Package console owns the web console: static files, embedded in the binary,
// that call the admin API from the browser. It holds no data and checks no
// token, since the API does both.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"path"
)

//go:embed static
var files embed.FS

// policy allows no inline code and no other origin. With no Trusted Types
// policy to call, the browser refuses every way of turning text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the console at /.
func Handler() http.Handler { return http.HandlerFunc(serve) }

func serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
	name := "static" + path.Clean("/"+r.URL.Path)
	if r.URL.Path == "/" {
		name = "static/index.html"
	}
	if info, err := fs.Stat(files, name); err != nil || info.IsDir() {
		http.Error(w, "There is no such page. The console is at /, and the API under /api/.", http.StatusNotFound)
		return
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "The console is only read. The API is under /api/.", http.StatusMethodNotAllowed)
		return
	}
	http.ServeFileFS(w, r, files, name)
}
