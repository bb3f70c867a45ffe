package http

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"

	"ebb/engine/config"
	"ebb/engine/connection/httpclient"
	"ebb/engine/connector"
	"ebb/engine/format/hl7"
	"ebb/engine/template"
)

// conflictLasts is how long a 409 is taken to mean that the receiver is still at work on an earlier attempt.
const conflictLasts = 10 * time.Minute

// Destination sends each delivery as one request.
type Destination struct {
	client  *http.Client
	options connector.DestinationOptions
	method  string
	url     template.Template
	headers map[string]template.Template
	tokens  *tokens // nil without oauth2

	// The delivery at the head of the queue.
	key           string
	reached       bool      // an attempt may have reached the receiver
	firstConflict time.Time // when it first answered 409
}

// Open connects to nothing yet.
func (c DestinationSettings) Open(o connector.DestinationOptions) (connector.Destination, error) {
	d := &Destination{options: o, method: c.Method, url: template.Parse(c.URL), headers: map[string]template.Template{}}
	for name, value := range c.Headers {
		d.headers[name] = template.Parse(value)
	}
	var err error
	d.client, err = newClient(c.URL, c.TLS, c.Timeout, connector.QueriesAtOnce(c.Connections))
	if err == nil && c.OAuth2 != nil {
		d.tokens, err = newTokens(c.OAuth2, c.Timeout)
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

func newClient(address string, files *config.TLS, timeout time.Duration, connections int) (*http.Client, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, withoutURL(err)
	}
	return httpclient.New(httpclient.Options{
		Host: u.Hostname(), TLS: files, Timeout: timeout, IdleTimeout: 90 * time.Second, Connections: connections,
	})
}

// Window is 1: requests sent together could arrive in any order.
func (d *Destination) Window() int { return 1 }

// Recover has nothing to do: what was not committed is sent again.
func (d *Destination) Recover(func(uint64, int) bool) error { return nil }

// Send makes one request at a time.
func (d *Destination) Send(ctx context.Context, deliveries []connector.Delivery, commit func([]connector.Outcome) error) error {
	return connector.ByWindow(ctx, 1, deliveries, commit, func(part []connector.Delivery, outcomes []connector.Outcome) {
		a := d.newAttempt(part[0])
		outcome := a.run(ctx)
		if outcome.Settled() || ctx.Err() == nil {
			outcomes[0] = d.allowForRepeat(a, outcome)
		}
	})
}

// allowForRepeat retries a 409 that answers a request which the receiver may have seen before.
func (d *Destination) allowForRepeat(a *attempt, outcome connector.Outcome) connector.Outcome {
	if a.key != d.key {
		d.key, d.reached, d.firstConflict = a.key, a.Attempts > 0, time.Time{}
	}
	repeated := d.reached || a.connections.Load() > 1
	d.reached = d.reached || (outcome.Sent && !outcome.Settled())
	if outcome.Code != "http-409" || !repeated {
		return outcome
	}
	if d.firstConflict.IsZero() {
		d.reached, d.firstConflict = true, time.Now()
	}
	if time.Since(d.firstConflict) < conflictLasts {
		outcome.Status = connector.Failed
	}
	return outcome
}

// Ask makes one request, beside any others.
func (d *Destination) Ask(ctx context.Context, v connector.Delivery) connector.Outcome {
	ctx, cancel := context.WithTimeout(ctx, d.client.Timeout)
	defer cancel()
	a := d.newAttempt(v)
	a.query = true
	return a.run(ctx)
}

// attempt is one try at a delivery.
type attempt struct {
	connector.Delivery
	destination *Destination
	key         string       // its Idempotency-Key
	message     *hl7.Message // nil unless it is HL7
	query       bool         // a sender is waiting for the answer
	connections atomic.Int32 // that the last request was put on
}

func (d *Destination) newAttempt(v connector.Delivery) *attempt {
	// The key is the same for every attempt at a delivery. The body is in it because two projects, or one
	// restored from a backup, give the same ids to different messages.
	h := sha256.New()
	fmt.Fprintf(h, "%q %d %d %d ", d.options.Channel+"/"+d.options.Name, v.Message, v.N, v.Generation)
	h.Write(v.Body)
	return &attempt{
		Delivery:    v,
		destination: d,
		key:         hex.EncodeToString(h.Sum(nil)[:16]),
		message:     connector.ParseHL7(d.options.Format, v.Body),
	}
}

// run sends the request, and once more with a new token if the first is refused.
func (a *attempt) run(ctx context.Context) connector.Outcome {
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { a.connections.Add(1) }})
	var refused *oauth2.Token
	for {
		request, outcome := a.request(ctx)
		if request == nil {
			return outcome
		}
		var token *oauth2.Token
		if tokens := a.destination.tokens; tokens != nil {
			var err error
			if token, err = tokens.get(ctx, refused); err != nil {
				return noToken(err)
			}
			token.SetAuthHeader(request)
		}
		outcome = a.exchange(request)
		if outcome.Answer.Status != http.StatusUnauthorized || token == nil || refused != nil {
			return outcome
		}
		refused = token
	}
}

// request returns the outcome instead if a template cannot be filled in.
func (a *attempt) request(ctx context.Context) (*http.Request, connector.Outcome) {
	d := a.destination
	zone := connector.Zone(d.options.Project)
	address, err := a.Fill(d.url, template.URL, zone)
	if err != nil {
		return nil, connector.Unfilled("url", err)
	}
	var body io.Reader
	if d.method != http.MethodGet && d.method != http.MethodHead {
		body = bytes.NewReader(a.Body)
	}
	request, err := http.NewRequestWithContext(ctx, d.method, address, body)
	if err != nil {
		return nil, connector.Unfilled("url", withoutURL(err))
	}
	header := request.Header
	header.Set("User-Agent", "ebb")
	header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	if body != nil {
		header.Set("Content-Type", contentType(d.options.Format.MediaType, a.message))
	}
	for name, t := range d.headers {
		value, err := a.Fill(t, template.Line, zone)
		if err != nil {
			return nil, connector.Unfilled("the header "+name, err)
		}
		httpclient.SetHeader(request, name, value)
	}
	// With this header and GetBody, net/http sends again by itself when a connection that was idle is closed.
	if header.Get("Idempotency-Key") == "" {
		header.Set("Idempotency-Key", a.key)
	}
	if a.query {
		request.GetBody = nil
	}
	return request, connector.Outcome{}
}

func (a *attempt) exchange(request *http.Request) connector.Outcome {
	a.connections.Store(0)
	response, err := a.destination.client.Do(request)
	if err != nil {
		outcome := connector.Unreachable(withoutURL(err))
		outcome.Sent = a.connections.Load() > 0
		return outcome
	}
	defer response.Body.Close()
	outcome := a.judge(response)
	outcome.Sent, outcome.RetryAfter = true, retryAfter(response.Header)
	return outcome
}

// Close drops the idle connections.
func (d *Destination) Close() error {
	d.client.CloseIdleConnections()
	if d.tokens != nil {
		d.tokens.client.CloseIdleConnections()
	}
	return nil
}

// withoutURL drops the URL from an error, since it may hold a secret.
func withoutURL(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}
