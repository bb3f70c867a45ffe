package forward

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

// WebhookSettings say where and how to post.
type WebhookSettings struct {
	URL     string
	HEC     bool   // Splunk's HTTP Event Collector, in place of plain JSON
	Token   string // sent as `Bearer`, or with HEC as `Splunk`
	Headers map[string]string
	TLS     *tls.Config // nil trusts the system's roots
}

// A Webhook posts to one URL. It is safe for concurrent use.
type Webhook struct {
	settings WebhookSettings
	client   *http.Client
	host     []byte // as JSON
}

// postTimeout bounds a post whose context has no deadline.
const postTimeout = 5 * time.Minute

// NewWebhook returns a target that has not yet connected.
func NewWebhook(settings WebhookSettings) *Webhook {
	host, _ := json.Marshal(hostname()) // cannot fail for a string
	return &Webhook{settings: settings, host: host, client: &http.Client{
		Timeout:   postTimeout,
		Transport: &http.Transport{TLSClientConfig: settings.TLS, IdleConnTimeout: 30 * time.Second, MaxResponseHeaderBytes: 64 << 10},
		// A redirect would take the entries where the settings do not say, or turn the POST into a GET that succeeds.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Send posts the lines, byte for byte, as a JSON array or in HEC envelopes.
func (w *Webhook) Send(ctx context.Context, lines [][]byte) error {
	if !w.settings.HEC {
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
	if w.settings.HEC {
		event = w.appendEnvelope(nil, time.Now(), "ebb:event", event)
	}
	return w.post(ctx, event)
}

func (w *Webhook) appendEnvelope(b []byte, at time.Time, sourceType string, event []byte) []byte {
	return fmt.Appendf(b, `{"time":%.3f,"host":%s,"source":"ebb","sourcetype":%q,"event":%s}`+"\n",
		float64(at.UnixMilli())/1000, w.host, sourceType, event)
}

func (w *Webhook) post(ctx context.Context, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.settings.URL, bytes.NewReader(body))
	if err != nil {
		return &Error{CodeFailed, "the webhook's url is not a URL"}
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "ebb")
	if token := w.settings.Token; token != "" && w.settings.HEC {
		request.Header.Set("Authorization", "Splunk "+token)
	} else if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for name, value := range w.settings.Headers {
		request.Header.Set(name, value)
	}
	response, err := w.client.Do(request)
	if err != nil {
		return classify(err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // only so that the connection can be used again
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
