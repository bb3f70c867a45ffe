package admin

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"syscall"

	"ebb/engine/access"
	"ebb/engine/fault"
	"ebb/engine/records"
)

// A Client calls an engine. Its errors are *fault.Error, but for those of the
// context and of a reader or writer that the caller gave it.
type Client struct {
	// Progress, if set, hears how far long operations have come.
	Progress access.ProgressFunc

	base, token string
	http        *http.Client
	stop        func()
}

// ErrNotRunning is what Dial returns when no engine listens on the project's socket.
var ErrNotRunning = errors.New("no engine is running")

// Dial returns a Client of the engine that runs in the project folder dir.
func Dial(ctx context.Context, dir string) (*Client, error) {
	dial := func(ctx context.Context) (net.Conn, error) { return dialSocket(ctx, SocketPath(dir)) }
	conn, err := dial(ctx)
	switch {
	case errors.Is(err, syscall.ENOENT), errors.Is(err, syscall.ECONNREFUSED):
		return nil, ErrNotRunning
	case errors.Is(err, syscall.EACCES):
		return nil, forbidden("this user may not open %s", SocketPath(dir)).
			WithHint("run as the engine's user, or as a member of one of admin.groups")
	case err != nil:
		return nil, unreachable(ctx, err)
	}
	conn.Close()
	return clientOver(dial), nil
}

// Remote returns a Client of the engine at base, such as "https://host:8480". A nil client is the default one.
func Remote(base, token string, client *http.Client) *Client {
	client = cmp.Or(client, http.DefaultClient)
	return &Client{base: strings.TrimSuffix(base, "/"), token: token, http: client, stop: func() {}}
}

func clientOver(dial func(context.Context) (net.Conn, error)) *Client {
	transport := &http.Transport{
		DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		DisableCompression: true,
		IdleConnTimeout:    idleTimeout / 2,
	}
	return &Client{base: "http://ebb", http: &http.Client{Transport: transport}, stop: transport.CloseIdleConnections}
}

// Close releases the Client's connections. In process, it returns once no call is left in the engine.
func (c *Client) Close() error {
	c.stop()
	return nil
}

// do returns a response that is a success so far.
func (c *Client) do(ctx context.Context, id string, request any) (*http.Response, error) {
	r := routeByID(id).forClients()
	req, err := r.params.encode(ctx, r, c.base, reflect.ValueOf(request))
	if err != nil {
		return nil, err
	}
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	if c.Progress != nil {
		req.Header.Set(headerProgress, "true")
	}
	req.Header.Set(headerTrailer, "true")
	res, err := c.http.Do(req)
	if err != nil {
		return nil, unreachable(ctx, err)
	}
	if res.StatusCode == http.StatusOK {
		return res, nil
	}
	defer res.Body.Close()
	var f failure
	if json.NewDecoder(io.LimitReader(res.Body, maxJSON)).Decode(&f) != nil || f.Error == nil {
		return nil, fault.Errorf(fault.Failed, fault.CodeFailed,
			"the answer was HTTP %d, and not one of Ebb's", res.StatusCode)
	}
	return nil, f.Error
}

// call makes a request of the route with this id.
func call[Res any](ctx context.Context, c *Client, id string, request any) (result Res, err error) {
	res, err := c.do(ctx, id, request)
	if err != nil {
		return result, err
	}
	if feed, ok := any(&result).(*records.Feed); ok {
		*feed = readFeed(ctx, res.Body)
		return result, nil
	}
	defer res.Body.Close()
	if record, ok := any(&result).(*records.Record); ok {
		record.Key = request.(interface{ RecordKey() string }).RecordKey()
		record.ID, err = strconv.ParseUint(res.Header.Get(headerMessageID), 10, 64)
		if err == nil {
			record.Body, err = io.ReadAll(res.Body)
		}
		return result, unreachable(ctx, err)
	}
	decoder := json.NewDecoder(res.Body)
	if res.Header.Get("Content-Type") != typeNDJSON {
		err = decoder.Decode(&result)
		return result, unreachable(ctx, err)
	}
	for {
		var l line[*Res]
		switch err := decoder.Decode(&l); {
		case err != nil:
			return result, unreachable(ctx, err)
		case l.Error != nil:
			return result, l.Error
		case l.Result != nil:
			return *l.Result, nil
		case l.Progress != nil && c.Progress != nil:
			c.Progress(l.Progress.Label, l.Progress.Done, l.Progress.Total)
		}
	}
}

// download succeeds only if the engine said, after the last byte, that it was the last.
func (c *Client) download(ctx context.Context, id string, request any, w io.Writer) error {
	res, err := c.do(ctx, id, request)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if _, err := io.Copy(w, answerReader{ctx, res.Body}); err != nil {
		return err
	}
	text, err := url.QueryUnescape(res.Trailer.Get(trailerOutcome))
	if text == outcomeOK {
		return nil
	}
	var e fault.Error
	if err != nil || json.Unmarshal([]byte(text), &e) != nil {
		return unreachable(ctx, io.ErrUnexpectedEOF)
	}
	return &e
}

// answerReader describes the errors of reading an answer, so that they differ from those of the caller's writer.
type answerReader struct {
	ctx  context.Context
	body io.Reader
}

func (r answerReader) Read(p []byte) (int, error) {
	n, err := r.body.Read(p)
	if errors.Is(err, io.EOF) {
		return n, io.EOF
	}
	return n, unreachable(r.ctx, err)
}

func readFeed(ctx context.Context, body io.ReadCloser) records.Feed {
	return func(emit func(records.Change) error) error {
		defer body.Close()
		lines := bufio.NewScanner(body)
		lines.Buffer(nil, maxJSON)
		var event struct {
			records.Change
			failure
		}
		for lines.Scan() {
			switch name, value, _ := strings.Cut(lines.Text(), ": "); name {
			case "id":
				event.Cursor = value
			case "data":
				event.Key = ""
				if err := json.Unmarshal([]byte(value), &event); err != nil {
					return unreachable(ctx, err)
				}
				if event.Error != nil {
					return event.Error
				}
				if err := emit(event.Change); err != nil {
					return err
				}
			}
		}
		return unreachable(ctx, cmp.Or(lines.Err(), io.ErrUnexpectedEOF))
	}
}

// unreachable describes a failure of the connection, if err is not nil.
func unreachable(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if e, ok := errors.AsType[inputError](err); ok {
		return fmt.Errorf("read the input: %w", e.error)
	}
	// A url.Error quotes the query, which can hold an identifier.
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	return fault.Errorf(fault.Unavailable, fault.CodeUnreachable, "no whole answer came from the engine: %v", err).
		WithHint("see whether it is still running, and what it logged; the work may have been done")
}
