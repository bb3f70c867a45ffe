package eventlog

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"ebb/eventlog/audit"
	"ebb/eventlog/natstest"
)

var freePort, eventually = natstest.FreePort, natstest.Eventually

func twoSubscribers(t *testing.T) Subscribers {
	return Subscribers{Host: "127.0.0.1", Port: freePort(t), Logins: []Login{{"siem", "pw"}, {"other", "pw2"}, {"blank", ""}}}
}

func logIn(s Subscribers, name, password string) (*nats.Conn, error) {
	return nats.Connect(fmt.Sprint("127.0.0.1:", s.Port), nats.UserInfo(name, password), nats.NoReconnect(), nats.Timeout(patience),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
}

func relayEntries(t testing.TB, l *Log, n int) {
	t.Helper()
	last, err := l.Relayed()
	must(t, err)
	for id := last; id < last+uint64(n); id++ {
		line, _ := audit.Seal(audit.Entry{Action: audit.View, At: time.Now()}, audit.Head{ID: id}, l.Root.Signing)
		must(t, l.Relay(line))
	}
}

// pull logs in as siem, expects the entries from to through, and acknowledges those up to acked.
func pull(t *testing.T, l *Log, s Subscribers, from, through, acked uint64) {
	t.Helper()
	local := l.streams.(*embedded)
	eventually(t, "the last login has gone", func() bool { return local.server.NumClients() == 1 })
	conn, err := logIn(s, "siem", "pw")
	must(t, err)
	defer conn.Close()
	js, _ := jetstream.New(conn)
	consumer, err := js.Consumer(t.Context(), auditStream, "siem")
	must(t, err)
	batch, err := consumer.Fetch(int(through - from + 1))
	must(t, err)
	for message := range batch.Messages() {
		if entry, err := audit.Parse(message.Data()); err != nil || entry.ID != from {
			t.Fatalf("got %s, %v; want entry %d", message.Data(), err, from)
		}
		if from <= acked {
			must(t, message.DoubleAck(t.Context()))
		}
		from++
	}
	if from != through+1 {
		t.Fatalf("entry %d did not come: %v", from, batch.Error())
	}
}

func wantFloor(t *testing.T, l *Log, want uint64) {
	t.Helper()
	if floors, err := l.Subscribed([]string{"siem", "new"}); err != nil || floors["siem"] != want || floors["new"] != 0 {
		t.Fatalf("floors %v, %v; want %d", floors, err, want)
	}
}

func TestASubscriberGetsWhatItMissedInOrder(t *testing.T) {
	options, s := testOptions(t), twoSubscribers(t)
	l, _ := resume(t, options)
	relayEntries(t, l, 6)
	must(t, l.Serve(s))
	pull(t, l, s, 1, 4, 2)
	pull(t, l, s, 3, 5, 3)
	wantFloor(t, l, 3)

	// A copy of the running folder is what a kill leaves.
	killed := options
	killed.Dir = filepath.Join(t.TempDir(), "data")
	eventually(t, "the folder holds still", func() bool {
		return os.RemoveAll(killed.Dir) == nil && os.CopyFS(killed.Dir, os.DirFS(options.Dir)) == nil
	})
	must(t, l.Close())
	after, _ := resume(t, killed)
	floors, err := after.Subscribed([]string{"siem"})
	if must(t, err); floors["siem"] > 3 {
		t.Fatalf("the floor rose to %d", floors["siem"])
	}
	must(t, after.Serve(s))
	pull(t, after, s, floors["siem"]+1, 6, 6)
	must(t, after.Close())

	l, _ = resume(t, options)
	defer l.Close()
	wantFloor(t, l, 3)
	relayEntries(t, l, 2)
	must(t, l.Serve(s))
	pull(t, l, s, 4, 8, 8)

	// A refused write restarts the server, as an I/O error does.
	if err := l.streams.append(eventStream, eventSubject, 99, []byte("x")); err == nil {
		t.Fatal("a record out of turn was taken")
	}
	wantFloor(t, l, 8)
	relayEntries(t, l, 1)
	pull(t, l, s, 9, 9, 9)

	s.Logins = s.Logins[1:]
	must(t, l.Serve(s))
	wantFloor(t, l, 0)
}

func TestASubscriberReadsAuditAndNothingElse(t *testing.T) {
	l, _ := resume(t, testOptions(t))
	defer l.Close()
	s := twoSubscribers(t)
	must(t, l.Serve(s))
	conn, err := logIn(s, "siem", "pw")
	must(t, err)
	defer conn.Close()
	everything, err := conn.SubscribeSync(">")
	must(t, err)
	must(t, conn.Flush())
	_, err = put(l, []byte("content"))
	must(t, err)
	relayEntries(t, l, 3)
	for range 3 {
		if heard, err := everything.NextMsg(patience); err != nil || heard.Subject != auditPrefix+string(audit.View) {
			t.Fatalf("heard %v, %v", heard, err)
		}
	}

	forbidden := []string{
		eventSubject, auditPrefix + "view", "$JS.API.STREAM.PURGE.AUDIT", "$JS.API.STREAM.DELETE.AUDIT", "$JS.API.STREAM.DELETE.EVENTS",
		"$JS.API.STREAM.INFO.EVENTS", "$JS.API.CONSUMER.DELETE.AUDIT.siem", "$JS.API.CONSUMER.MSG.NEXT.AUDIT.other", "$JS.ACK.AUDIT.other.1.3.3.1.0",
	}
	must(t, everything.Unsubscribe())
	for _, subject := range forbidden {
		if answer, err := conn.Request(subject, nil, 50*time.Millisecond); err == nil && !strings.Contains(string(answer.Data), `"error"`) {
			t.Errorf("%s answered %s", subject, answer.Data)
		}
		for _, allowed := range []string{"$JS.API.CONSUMER.MSG.NEXT.AUDIT.siem", "$JS.API.CONSUMER.INFO.AUDIT.siem", "$JS.ACK.AUDIT.siem.1.1.1.1.0"} {
			must(t, conn.PublishRequest(allowed, subject, nil))
		}
	}
	_, err = conn.Request("$JS.API.CONSUMER.INFO.AUDIT.siem", nil, patience)
	must(t, err)
	must(t, l.streams.(*embedded).use(func(js jetstream.JetStream) error {
		for name, want := range map[string]uint64{eventStream: 1, auditStream: 3} {
			stream, err := js.Stream(t.Context(), name)
			if must(t, err); stream.CachedInfo().State.Msgs != want {
				t.Errorf("%s has %d records, want %d", name, stream.CachedInfo().State.Msgs, want)
			}
		}
		other, err := js.Consumer(t.Context(), auditStream, "other")
		if must(t, err); other.CachedInfo().Delivered.Stream != 0 {
			t.Error("another subscriber's consumer moved")
		}
		return nil
	}))
}

func TestWrongLoginsAreRefusedAndReported(t *testing.T) {
	l, _ := resume(t, testOptions(t))
	defer l.Close()
	s, refused := twoSubscribers(t), make(chan string, 16)
	s.Refused = func(peer string) { refused <- peer }
	must(t, l.Serve(s))
	own := l.streams.(*embedded).conn.Opts.Password
	for _, login := range []Login{{}, {"siem", ""}, {"siem", "pw2"}, {"blank", ""}, {account, ""}, {account, own}} {
		if conn, err := logIn(s, login.Name, login.Password); err == nil {
			conn.Close()
			t.Fatalf("%v logged in", login)
		}
		if peer := <-refused; !strings.HasPrefix(peer, "127.0.0.1:") {
			t.Errorf("reported as %q", peer)
		}
	}
}

func TestAPortWithTLSTakesNoPlainLogin(t *testing.T) {
	certified := httptest.NewTLSServer(nil) // for its certificate
	certified.Close()
	l, _ := resume(t, testOptions(t))
	defer l.Close()
	s := twoSubscribers(t)
	s.TLS = &tls.Config{Certificates: certified.TLS.Certificates}
	must(t, l.Serve(s))
	relayEntries(t, l, 1)
	address, roots := fmt.Sprint("127.0.0.1:", s.Port), x509.NewCertPool()
	roots.AddCert(certified.Certificate())
	conn, err := nats.Connect(address, nats.UserInfo("siem", "pw"), nats.Secure(&tls.Config{RootCAs: roots}), nats.Timeout(patience))
	must(t, err)
	defer conn.Close()
	if next, err := conn.Request("$JS.API.CONSUMER.MSG.NEXT.AUDIT.siem", nil, patience); err != nil || !strings.Contains(string(next.Data), `"id":1,`) {
		t.Errorf("over TLS: %v, %v", next, err)
	}

	plain, err := net.Dial("tcp", address)
	must(t, err)
	defer plain.Close()
	must(t, plain.SetDeadline(time.Now().Add(patience)))
	_, err = fmt.Fprint(plain, `CONNECT {"user":"siem","pass":"pw"}`, "\r\nPING\r\n")
	must(t, err)
	if answer, _ := io.ReadAll(plain); !strings.Contains(string(answer), `"tls_required":true`) || strings.Contains(string(answer), "PONG") {
		t.Errorf("without TLS: %s", answer)
	}
}

func TestATakenPortIsNamedAndTheLogGoesOn(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	l, _ := resume(t, testOptions(t))
	defer l.Close()
	err = l.Serve(Subscribers{Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port})
	if err == nil || !strings.Contains(err.Error(), "address already in use") || !strings.Contains(err.Error(), listener.Addr().String()) {
		t.Errorf("Serve: %v", err)
	}
	_, err = put(l, []byte("x"))
	must(t, err)
}

func TestTheStockClientReadsTheConsumer(t *testing.T) {
	if _, err := exec.LookPath("nats"); err != nil {
		t.Skip("nats is not on PATH")
	}
	l, _ := resume(t, testOptions(t))
	defer l.Close()
	s := twoSubscribers(t)
	must(t, l.Serve(s))
	relayEntries(t, l, 2)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for id := range uint64(2) {
		out, err := exec.CommandContext(ctx, "nats", "--no-context", "-s", fmt.Sprint("127.0.0.1:", s.Port), "--user", "siem", "--password", "pw",
			"consumer", "next", "AUDIT", "siem").CombinedOutput()
		if err != nil || !strings.Contains(string(out), fmt.Sprintf(`"id":%d,`, id+1)) {
			t.Fatalf("%v: %s", err, out)
		}
		eventually(t, "the entry is acknowledged", func() bool {
			floors, _ := l.Subscribed([]string{"siem"})
			return floors["siem"] == id+1
		})
	}
}
