package admin

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"ebb/engine/access"
	"ebb/engine/connector"
	"ebb/engine/fault"
	"ebb/engine/records"
)

const (
	typeJSON   = "application/json"
	typeNDJSON = "application/x-ndjson"
	typeBytes  = "application/octet-stream"
	typeEvents = "text/event-stream"
	typeText   = "text/plain"

	headerMessageID  = "Ebb-Message-Id"
	headerProgress   = "Ebb-Progress"   // asks for progress lines before the result
	headerTrailer    = "Ebb-Trailer"    // asks for a stream's end to be told in trailerOutcome
	headerBackground = "Ebb-Background" // says that no person asked, so that an idle session still ends
	trailerOutcome   = "Ebb-Outcome"    // outcomeOK, or an Error as percent-encoded JSON
	outcomeOK        = "ok"
)

const (
	stallTimeout = 30 * time.Second
	// A command's input or output may be a person, or a pager.
	localStallTimeout = time.Hour
	progressEvery     = 100 * time.Millisecond
	maxWrite          = 256 << 10 // bytes under one write deadline
)

// An exchange is one request and its answer.
type exchange struct {
	*Handler
	route    *route
	request  *http.Request
	response http.ResponseWriter
	control  *http.ResponseController
	ctx      context.Context
	cancel   context.CancelCauseFunc
	bodyRead bool

	authenticator *authenticator // the one that let the caller in
	caller        access.Caller
	roles         []access.Role // all that the caller has; caller.Role is the best for this route

	// mu orders writes, which progress and heartbeats make from other goroutines.
	mu           sync.Mutex
	started      bool // the status line has been written
	progressing  bool // the answer is progress lines
	progressOver bool
	lastProgress time.Time
}

// A failure is the body of every answer that is an error.
type failure struct {
	Error *fault.Error `json:"error"`
}

// A line is one line of an answer with progress: any number of Progress, then Result or Error.
type line[Res any] struct {
	Progress *progress    `json:"progress,omitempty"`
	Result   Res          `json:"result,omitempty"`
	Error    *fault.Error `json:"error,omitempty"`
}

type progress struct {
	Label string `json:"label"`
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
}

// deadline bounds each read and write, not the whole, which may rightly take hours.
func (x *exchange) deadline() time.Time {
	if x.caller.Local {
		return time.Now().Add(localStallTimeout)
	}
	return time.Now().Add(stallTimeout)
}

// extendWriteDeadline fails only on a connection that is gone, which the write then reports.
func (x *exchange) extendWriteDeadline() { _ = x.control.SetWriteDeadline(x.deadline()) }

// Read reads the request's body.
func (x *exchange) Read(p []byte) (int, error) {
	if x.bodyRead || x.request.ContentLength == 0 {
		return 0, io.EOF
	}
	_ = x.control.SetReadDeadline(x.deadline())
	n, err := x.request.Body.Read(p)
	switch {
	case errors.Is(err, io.EOF):
		// net/http now reads the connection itself, and would treat a passed deadline as the client disconnecting.
		x.bodyRead = true
		_ = x.control.SetReadDeadline(time.Time{})
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fault.BadRequest("the request body stalled")
	case err != nil:
		// Never io.ErrUnexpectedEOF, which a reader of batches can take for a short last one.
		err = fault.BadRequest("the request body was cut short")
	}
	return n, err
}

// Write writes a stream. The status line waits for the first byte, so that an early error has its own.
func (x *exchange) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	return len(p), x.write(x.route.media, p)
}

// begin starts a successful answer, unless one has started.
func (x *exchange) begin(media string) {
	if !x.started {
		x.started = true
		x.response.Header().Set("Content-Type", media)
		x.extendWriteDeadline()
		x.response.WriteHeader(http.StatusOK)
	}
}

func (x *exchange) write(media string, p []byte) error {
	x.begin(media)
	for part := range slices.Chunk(p, maxWrite) {
		x.extendWriteDeadline()
		if _, err := x.response.Write(part); err != nil {
			return fault.Errorf(fault.Unavailable, fault.CodeInterrupted, "the client stopped reading")
		}
	}
	return nil
}

func (x *exchange) writeJSON(media string, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return x.write(media, append(data, '\n'))
}

func (x *exchange) progressFunc() access.ProgressFunc {
	if x.request.Header.Get(headerProgress) != "true" || x.route.media != "" || x.route.result == recordType {
		return func(string, int64, int64) {}
	}
	// A send reports progress while its body is still coming.
	_ = x.control.EnableFullDuplex()
	x.response.Header().Set("Connection", "close")
	return func(label string, done, total int64) {
		x.mu.Lock()
		defer x.mu.Unlock()
		finished := total != 0 && done == total
		due := finished || time.Since(x.lastProgress) >= progressEvery
		if x.progressOver || !due {
			return
		}
		x.progressing = true
		x.lastProgress = time.Now()
		err := x.writeJSON(typeNDJSON, line[any]{Progress: &progress{label, done, total}})
		if err != nil || x.control.Flush() != nil {
			x.progressOver = true
		}
	}
}

func (x *exchange) endProgress() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.progressOver = true
}

func (x *exchange) answer(result any) error {
	x.endProgress()
	switch result := result.(type) {
	case access.Stream:
		return x.stream(result)
	case records.Feed:
		return x.follow(result)
	case records.Record:
		x.response.Header().Set(headerMessageID, strconv.FormatUint(result.ID, 10))
		return x.write(typeJSON, result.Body)
	}
	if x.progressing {
		return x.writeJSON(typeNDJSON, line[any]{Result: Tidy(result)})
	}
	return x.writeJSON(typeJSON, Tidy(result))
}

func (x *exchange) wantsTrailer() bool { return x.request.Header.Get(headerTrailer) == "true" }

func (x *exchange) stream(s access.Stream) error {
	if x.wantsTrailer() {
		x.response.Header().Set("Trailer", trailerOutcome)
	}
	if err := s(x); err != nil {
		return err
	}
	x.begin(x.route.media)
	if x.wantsTrailer() {
		x.response.Header().Set(trailerOutcome, outcomeOK)
	}
	return nil
}

// sendError tells the client in whichever way is still open. If that write fails, the client has gone.
func (x *exchange) sendError(e *fault.Error) {
	x.extendWriteDeadline()
	switch {
	case !x.started:
		x.response.Header().Del("Trailer")
		if x.request.ContentLength != 0 && !x.bodyRead {
			connector.RefuseRequest(x.response, x.request, e.Status(), errorAnswer(x.response.Header(), e))
		} else {
			writeError(x.response, e)
		}
	case x.progressing:
		_ = x.writeJSON(typeNDJSON, line[any]{Error: e})
	case x.route.media == typeEvents:
		_ = x.event("", "error", failure{e})
	case x.wantsTrailer():
		short := *e
		// A client reads only a few KiB of trailer.
		short.Message = e.Message[:min(len(e.Message), 400)]
		short.Hint = e.Hint[:min(len(e.Hint), 200)]
		data, _ := json.Marshal(short)
		x.response.Header().Set(trailerOutcome, url.QueryEscape(string(data)))
	default:
		// Without its last chunk, no HTTP client takes the answer for whole.
		panic(http.ErrAbortHandler)
	}
}

func writeError(w http.ResponseWriter, e *fault.Error) {
	answer := errorAnswer(w.Header(), e)
	w.WriteHeader(e.Status())
	_, _ = w.Write(answer)
}

// errorAnswer sets an error's headers, and returns its body.
func errorAnswer(header http.Header, e *fault.Error) []byte {
	header.Set("Content-Type", typeJSON)
	if e.Kind == fault.Unauthorized {
		header.Set("WWW-Authenticate", `Bearer realm="ebb"`)
	}
	answer, _ := json.Marshal(failure{e}) // cannot fail
	return append(answer, '\n')
}
