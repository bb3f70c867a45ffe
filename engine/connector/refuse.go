package connector

import (
	"io"
	"net/http"
	"strconv"
	"time"
)

// lingerFor bounds the wait for the rest of a request that was refused.
const lingerFor = 2 * time.Second

// RefuseRequest answers at once, and then discards what is left of the body.
// Many clients read nothing until they have sent it all, and would otherwise
// see a broken connection in place of the cause.
func RefuseRequest(w http.ResponseWriter, r *http.Request, status int, answer []byte) {
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	w.Header().Set("Content-Length", strconv.Itoa(len(answer)))
	w.Header().Set("Connection", "close")
	w.WriteHeader(status)
	if _, err := w.Write(answer); err != nil || control.Flush() != nil {
		return
	}
	if control.SetReadDeadline(time.Now().Add(lingerFor)) == nil {
		_, _ = io.Copy(io.Discard, r.Body)
	}
}
