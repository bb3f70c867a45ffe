package hostio

import (
	"context"
	"net/http"
	"strings"
	"time"
)

// FetchRequest is one call of fetch, as js/globals.js sends it.
type FetchRequest struct {
	Method, Address, Body string
	Headers               [][]string // name, value
}

// FetchAnswer is the outcome of a FetchRequest.
type FetchAnswer struct {
	Message    string // set on failure
	Status     int
	StatusText string
	Headers    map[string]string // by lower-case name
	Body       string
}

// The timeout is for a request that a timer started, which no call's deadline covers. A redirect is handed to the
// script, so that a record goes only where the operator sent it.
var fetchClient = &http.Client{
	Timeout:       time.Minute,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Do sends the request, and reads the whole response.
func (r FetchRequest) Do(ctx context.Context) FetchAnswer {
	request, err := http.NewRequestWithContext(ctx, r.Method, r.Address, strings.NewReader(r.Body))
	if err != nil {
		return FetchAnswer{Message: err.Error()}
	}
	for _, header := range r.Headers {
		request.Header.Add(header[0], header[1])
	}
	response, err := fetchClient.Do(request)
	if err != nil {
		return FetchAnswer{Message: err.Error()}
	}
	defer response.Body.Close()
	body, err := readAll(response.Body)
	if err != nil {
		return FetchAnswer{Message: err.Error()}
	}
	return FetchAnswer{
		Status: response.StatusCode, StatusText: http.StatusText(response.StatusCode),
		Headers: LowerCased(response.Header), Body: string(body),
	}
}

// LowerCased gives headers as fetch has them: by lower-case name, with repeated values joined.
func LowerCased(header http.Header) map[string]string {
	headers := make(map[string]string, len(header))
	for name, values := range header {
		headers[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	return headers
}
