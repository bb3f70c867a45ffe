package http

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"ebb/engine/connector"
	ct "ebb/engine/connector/connectortest"
)

func listen(t *testing.T, l connector.Listener, o connector.SourceOptions) (s *Source, stop func()) {
	s = ct.Must(openSource(SourceSettings{Listener: l}, o))
	return s, ct.Run(t, s)
}

type reply struct {
	status int
	IDs    []uint64
	Error  connector.Refusal
}

func request(s *Source, method string, body io.Reader, header ...string) (r reply) {
	req := ct.Must(http.NewRequest(method, "http://"+s.Addr().String()+"/any", body))
	req.Close = true
	for pair := range slices.Chunk(header, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(req)
	if err == nil {
		defer response.Body.Close()
		r.status = response.StatusCode
		err = json.NewDecoder(response.Body).Decode(&r)
	}
	if err != nil {
		return reply{Error: connector.Refusal{Message: err.Error()}}
	}
	return r
}

func post(s *Source, body string, header ...string) reply {
	return request(s, http.MethodPost, strings.NewReader(body), header...)
}

func TestPostedJSON(t *testing.T) {
	t.Parallel()
	keys := make(chan string, 3)
	r := ct.Receiver{Before: func(b connector.Batch) error {
		if keys <- b.IdempotencyKey; !b.Strict {
			t.Error("the batch is not strict")
		}
		return nil
	}}
	s, _ := listen(t, ct.Listener(), r.Options("json", 1000))
	var ids []uint64
	for _, body := range []string{`{"a":1}`, `[{"b":1}, {"b":2}]`, "\ufeff{\"c\":1}\r\n{\"c\":2}\r\n"} {
		ids = append(ids, post(s, body, "Idempotency-Key", "k1").IDs...)
	}
	r.Want(t, `{"a":1}`, `{"b":1}`, `{"b":2}`, `{"c":1}`, `{"c":2}`)
	if !slices.Equal(ids, []uint64{1, 2, 3, 4, 5}) || r.Batches() != 3 || <-keys != "k1" {
		t.Errorf("ids %v in %d batches", ids, r.Batches())
	}
}

func TestBodyIsStoredAsItCame(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"hl7", "raw"} {
		var r ct.Receiver
		s, _ := listen(t, ct.Listener(), r.Options(format, 64<<20))
		body := strings.ReplaceAll(ct.Message("1", "NTE|"+strings.Repeat("x", 3*connector.Large)), "\r", "\n")
		for range 3 { // with no length each reserves the limit, and the budget holds two
			request(s, http.MethodPost, io.MultiReader(strings.NewReader(body)))
		}
		r.Want(t, body, body, body)
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	r := ct.Receiver{Before: func(b connector.Batch) error {
		if b.IdempotencyKey == "full" {
			return errors.New("disk full")
		}
		return &connector.Refusal{Code: "invalid", Message: "it has no key", Hint: "give it one"}
	}}
	s, _ := listen(t, ct.Listener(), r.Options("json", 400_000))
	large := `{"a":"` + strings.Repeat("x", 400_000) + `"}`
	for _, c := range []struct {
		got    reply
		status int
		cause  string
	}{
		{post(s, "{}"), 400, "no key"},
		{post(s, "{}", "Idempotency-Key", "full"), 503, "cannot be stored"},
		{post(s, "{}\n{oops}\n{}"), 400, "record 2"},
		{post(s, "[{},{}"), 400, "not closed"},
		{post(s, ""), 400, "no message"},
		{post(s, large), 413, "400000 bytes"},
		{request(s, http.MethodPost, io.MultiReader(strings.NewReader(large))), 413, "400000 bytes"},
		{post(s, strings.Repeat("{}\n", connector.MaxMessages+1)), 413, "100000 messages"},
		{request(s, http.MethodGet, nil), 405, "POST"},
		{post(s, "{}", "Sec-Fetch-Site", "cross-site"), 403, "web page"},
		{post(s, "{}", "Content-Encoding", "gzip"), 415, "compressed"},
		{post(s, "{}", "Idempotency-Key", strings.Repeat("k", maxKey+1)), 400, "Idempotency-Key"},
	} {
		if e := c.got.Error; c.got.status != c.status || !strings.Contains(e.Message, c.cause) || e.Code == "" || e.Hint == "" {
			t.Errorf("got %+v, want %d with %q", c.got, c.status, c.cause)
		}
	}
	r.Want(t)
}

func TestAClientThatSendsAllBeforeItReadsGetsTheCause(t *testing.T) {
	t.Parallel()
	var r ct.Receiver
	s, _ := listen(t, ct.Listener(), r.Options("hl7", 1000))
	conn := ct.Must(net.Dial("tcp", s.Addr().String()))
	defer conn.Close()
	// More than the sockets' buffers hold.
	if _, err := io.WriteString(conn, "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 12000000\r\n\r\n"+strings.Repeat("x", 12e6)); err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, "413") {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestUnfinishedBodyIsNotStored(t *testing.T) {
	t.Parallel()
	var r ct.Receiver
	l := ct.Listener()
	l.IdleTimeout = time.Second
	s, _ := listen(t, l, r.Options("hl7", 1000))
	for status, hangUp := range map[string]bool{"408": false, "400": true} {
		conn := ct.Must(net.Dial("tcp", s.Addr().String()))
		ct.Must(io.WriteString(conn, "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 900\r\n\r\n"+ct.Message("1")+ct.Message("2")))
		if hangUp {
			_ = conn.(*net.TCPConn).CloseWrite()
		}
		if line, _ := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, status) {
			t.Errorf("got %q, want %s", line, status)
		}
		conn.Close()
	}
	r.Want(t)
}

func TestStopAnswersWhatIsInFlight(t *testing.T) {
	t.Parallel()
	entered, proceed := make(chan bool), make(chan bool)
	r := ct.Receiver{Before: func(connector.Batch) error { entered <- true; <-proceed; return nil }}
	s, stop := listen(t, ct.Listener(), r.Options("raw", 1000))
	s.server.RegisterOnShutdown(func() { close(proceed) })
	go func() { <-entered; stop() }()
	if got := post(s, "a"); got.status != http.StatusOK {
		t.Errorf("%+v", got)
	}
}
