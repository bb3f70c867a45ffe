package forward

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"ebb/engine/config"
	"ebb/engine/connection/httpclient"
)

// A Webhook posts to one URL. It is safe for concurrent use.
type Webhook struct {
	settings config.Webhook
	hec      bool
	client   *http.Client
	host     []byte // as JSON
}

// The parser's own error would quote the URL, which may hold a secret.
var errURL = &Error{CodeFailed, "the webhook's url is not a URL"}

// NewWebhook returns a target that has not yet connected.
func NewWebhook(settings config.Webhook) (*Webhook, error) {
	address, err := url.Parse(settings.URL)
	if err != nil {
		return nil, errURL
	}
	client, err := httpclient.New(httpclient.Options{
		Host: address.Hostname(), TLS: settings.TLS,
		Timeout: cmp.Or(settings.Timeout, defaultTimeout), IdleTimeout: 30 * time.Second,
	})
	if err != nil {
		return nil, err
	}
	host, _ := json.Marshal(hostname()) // cannot fail for a string
	return &Webhook{settings: settings, hec: settings.Format == "hec", host: host, client: client}, nil
}

// Send posts the lines, byte for byte, as a JSON array or in HEC envelopes.
func (w *Webhook) Send(ctx context.Context, lines [][]byte) error {
	if !w.hec {
		return w.post(ctx, fmt.Appendf(nil, "[%s]", bytes.Join(lines, []byte(","))))
	}
	var body []byte
	for _, line := range lines {
		e, err := parse(line)
		if err != nil {
			return err
		}
		body = w.appendEnvelope(body, e.At, "ebb:audit", line)
	}
	return w.post(ctx, body)
}

// Post sends one JSON value as it is, or in an HEC envelope. Any error is an *Error.
func (w *Webhook) Post(ctx context.Context, event []byte) error {
	if w.hec {
		event = w.appendEnvelope(nil, time.Now(), "ebb:event", event)
	}
	return w.post(ctx, event)
}

func (w *Webhook) appendEnvelope(b []byte, at time.Time, sourceType string, event []byte) []byte {
	return fmt.Appendf(b, `{"time":%.3f,"host":%s,"source":"ebb","sourcetype":%q,"event":%s}`+"\n",
		float64(at.UnixMilli())/1000, w.host, sourceType, event)
}

func (w *Webhook) post(ctx context.Context, body []byte) error {
	return w.exchange(ctx, body, func(answer io.Reader) error {
		_, _ = io.Copy(io.Discard, answer) // only so that the connection can be used again
		return nil
	})
}

// Ask posts one JSON value, and returns the answer's body. Any error is an *Error.
func (w *Webhook) Ask(ctx context.Context, body []byte) (answer []byte, err error) {
	err = w.exchange(ctx, body, func(r io.Reader) (err error) {
		answer, err = io.ReadAll(r)
		return err
	})
	return answer, err
}

func (w *Webhook) exchange(ctx context.Context, body []byte, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.settings.URL, bytes.NewReader(body))
	if err != nil {
		return errURL
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "ebb")
	if token := w.settings.Token; token != "" && w.hec {
		request.Header.Set("Authorization", "Splunk "+token)
	} else if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for name, value := range w.settings.Headers {
		httpclient.SetHeader(request, name, value)
	}
	response, err := w.client.Do(request)
	if err != nil {
		return classify(err)
	}
	defer response.Body.Close()
	if err := read(io.LimitReader(response.Body, 64<<10)); err != nil {
		return classify(err)
	}
	return statusError(response.StatusCode)
}

func statusError(status int) error {
	answered := fmt.Sprintf("the target answered HTTP %d", status)
	switch {
	case status/100 == 2:
		return nil
	case status/100 == 3:
		return &Error{CodeRedirect, answered + "; redirects are not followed, so set the url it points to"}
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return &Error{CodeUnauthorized, answered + "; check the token"}
	case status == http.StatusRequestEntityTooLarge:
		return &Error{CodeTooLarge, answered + "; raise its limit on the size of a request"}
	default:
		return &Error{CodeRejected, answered}
	}
}

// Close drops idle connections.
func (w *Webhook) Close() { w.client.CloseIdleConnections() }
