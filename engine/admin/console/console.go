// Package console owns the web console: static files, embedded in the binary, that call the admin API from the browser.
package console

import (
	"embed"
	"net/http"
)

//go:embed static
var files embed.FS

// Handler serves the console.
func Handler() http.Handler { return http.FileServerFS(files) }
