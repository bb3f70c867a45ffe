package embedded_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/backend"
	"ebb/eventlog/embedded"
	"ebb/eventlog/logtest"
	"ebb/eventlog/natstest"
	"ebb/internal/testport"
)

var must = logtest.Must

func login(name, password string) eventlog.Login {
	return eventlog.Login{Name: name, Password: password}
}

func twoSubscribers(t *testing.T) eventlog.Subscribers {
	return eventlog.Subscribers{Host: "127.0.0.1", Port: testport.Free(), Logins: []eventlog.Login{
		login("siem", "pw"), login("other", "pw2"), login("blank", ""),
	}}
}

func logIn(s eventlog.Subscribers, name, password string) (*nats.Conn, error) {
	return nats.Connect(fmt.Sprint("127.0.0.1:", s.Port), nats.UserInfo(name, password), nats.NoReconnect(), nats.Timeout(embedded.WriteTimeout),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
}

// pull logs in as siem, expects the entries from to through, and acknowledges those up to acked.
func pull(t *testing.T, l *eventlog.Log, s eventlog.Subscribers, from, through, acked uint64) {
	t.Helper()
	local := storeOf(l)
	natstest.Eventually(t, "the last login has gone", func() bool { return local.NumClients() == 1 })
	conn, err := logIn(s, "siem", "pw")
	must(t, err)
	defer conn.Close()
	js, _ := jetstream.New(conn)
	consumer, err := js.Consumer(t.Context(), backend.Audit, "siem")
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

func wantFloor(t *testing.T, l *eventlog.Log, want uint64) {
	t.Helper()
	if floors, err := l.Subscribed([]string{"siem", "new"}); err != nil || floors["siem"] != want || floors["new"] != 0 {
		t.Fatalf("floors %v, %v; want %d", floors, err, want)
	}
}

func TestASubscriberGetsWhatItMissedInOrder(t *testing.T) {
	options, s := logtest.Options(t), twoSubscribers(t)
	l, _ := logtest.Resume(t, options)
	logtest.RelayEntries(t, l, 6)
	must(t, l.Serve(s))
	pull(t, l, s, 1, 4, 2)
	pull(t, l, s, 3, 5, 3)
	wantFloor(t, l, 3)

	// A copy of the running folder is what a kill leaves.
	killed := options
	killed.Dir = filepath.Join(t.TempDir(), "data")
	natstest.Eventually(t, "the folder holds still", func() bool {
		return os.RemoveAll(killed.Dir) == nil && os.CopyFS(killed.Dir, os.DirFS(options.Dir)) == nil
	})
	must(t, l.Close())
	after, _ := logtest.Resume(t, killed)
	floors, err := after.Subscribed([]string{"siem"})
	must(t, err)
	if floors["siem"] > 3 {
		t.Fatalf("the floor rose to %d", floors["siem"])
	}
	must(t, after.Serve(s))
	pull(t, after, s, floors["siem"]+1, 6, 6)
	must(t, after.Close())

	l, _ = logtest.Resume(t, options)
	defer l.Close()
	wantFloor(t, l, 3)
	logtest.RelayEntries(t, l, 2)
	must(t, l.Serve(s))
	pull(t, l, s, 4, 8, 8)

	// A refused write restarts the server, as an I/O error does.
	if err := storeOf(l).Append(backend.Events, backend.EventSubject, 99, []byte("x")); err == nil {
		t.Fatal("a record out of turn was taken")
	}
	wantFloor(t, l, 8)
	logtest.RelayEntries(t, l, 1)
	pull(t, l, s, 9, 9, 9)

	s.Logins = s.Logins[1:]
	must(t, l.Serve(s))
	wantFloor(t, l, 0)
}

func TestASubscriberReadsAuditAndNothingElse(t *testing.T) {
	l, _ := logtest.Resume(t, logtest.Options(t))
	defer l.Close()
	s := twoSubscribers(t)
	must(t, l.Serve(s))
	conn, err := logIn(s, "siem", "pw")
	must(t, err)
	defer conn.Close()
	everything, err := conn.SubscribeSync(">")
	must(t, err)
	must(t, conn.Flush())
	_, err = logtest.Put(l, []byte("content"))
	must(t, err)
	logtest.RelayEntries(t, l, 3)
	for range 3 {
		if heard, err := everything.NextMsg(embedded.WriteTimeout); err != nil || heard.Subject != backend.AuditPrefix+string(audit.View) {
			t.Fatalf("heard %v, %v", heard, err)
		}
	}

	forbidden := []string{
		backend.EventSubject, backend.AuditPrefix + "view", "$JS.API.STREAM.PURGE.AUDIT", "$JS.API.STREAM.DELETE.AUDIT", "$JS.API.STREAM.DELETE.EVENTS",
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
	_, err = conn.Request("$JS.API.CONSUMER.INFO.AUDIT.siem", nil, embedded.WriteTimeout)
	must(t, err)
	must(t, storeOf(l).Use(func(js jetstream.JetStream) error {
		for name, want := range map[string]uint64{backend.Events: 1, backend.Audit: 3} {
			stream, err := js.Stream(t.Context(), name)
			must(t, err)
			if stream.CachedInfo().State.Msgs != want {
				t.Errorf("%s has %d records, want %d", name, stream.CachedInfo().State.Msgs, want)
			}
		}
		other, err := js.Consumer(t.Context(), backend.Audit, "other")
		must(t, err)
		if other.CachedInfo().Delivered.Stream != 0 {
			t.Error("another subscriber's consumer moved")
		}
		return nil
	}))
}

func TestWrongLoginsAreRefusedAndReported(t *testing.T) {
	l, _ := logtest.Resume(t, logtest.Options(t))
	defer l.Close()
	s, refused := twoSubscribers(t), make(chan string, 16)
	s.Refused = func(peer string) { refused <- peer }
	must(t, l.Serve(s))
	own := storeOf(l).OwnPassword()
	for _, login := range []eventlog.Login{{}, login("siem", ""), login("siem", "pw2"), login("blank", ""), login("EBB", ""), login("EBB", own)} {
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
	l, _ := logtest.Resume(t, logtest.Options(t))
	defer l.Close()
	s := twoSubscribers(t)
	s.TLS = &tls.Config{Certificates: certified.TLS.Certificates}
	must(t, l.Serve(s))
	logtest.RelayEntries(t, l, 1)
	address, roots := fmt.Sprint("127.0.0.1:", s.Port), x509.NewCertPool()
	roots.AddCert(certified.Certificate())
	conn, err := nats.Connect(address, nats.UserInfo("siem", "pw"), nats.Secure(&tls.Config{RootCAs: roots}), nats.Timeout(embedded.WriteTimeout))
	must(t, err)
	defer conn.Close()
	if next, err := conn.Request("$JS.API.CONSUMER.MSG.NEXT.AUDIT.siem", nil, embedded.WriteTimeout); err != nil || !strings.Contains(string(next.Data), `"id":1,`) {
		t.Errorf("over TLS: %v, %v", next, err)
	}

	plain, err := net.Dial("tcp", address)
	must(t, err)
	defer plain.Close()
	must(t, plain.SetDeadline(time.Now().Add(embedded.WriteTimeout)))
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
	l, _ := logtest.Resume(t, logtest.Options(t))
	defer l.Close()
	err = l.Serve(eventlog.Subscribers{Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port})
	if err == nil || !strings.Contains(err.Error(), "address already in use") || !strings.Contains(err.Error(), listener.Addr().String()) {
		t.Errorf("Serve: %v", err)
	}
	_, err = logtest.Put(l, []byte("x"))
	must(t, err)
}

func TestTheStockClientReadsTheConsumer(t *testing.T) {
	if _, err := exec.LookPath("nats"); err != nil {
		t.Skip("nats is not on PATH")
	}
	l, _ := logtest.Resume(t, logtest.Options(t))
	defer l.Close()
	s := twoSubscribers(t)
	must(t, l.Serve(s))
	logtest.RelayEntries(t, l, 2)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for id := range uint64(2) {
		out, err := exec.CommandContext(ctx, "nats", "--no-context", "-s", fmt.Sprint("127.0.0.1:", s.Port), "--user", "siem", "--password", "pw",
			"consumer", "next", "AUDIT", "siem").CombinedOutput()
		if err != nil || !strings.Contains(string(out), fmt.Sprintf(`"id":%d,`, id+1)) {
			t.Fatalf("%v: %s", err, out)
		}
		natstest.Eventually(t, "the entry is acknowledged", func() bool {
			floors, _ := l.Subscribed([]string{"siem"})
			return floors["siem"] == id+1
		})
	}
}

func TestPruningLeavesNoByteOfAnEntry(t *testing.T) {
	options, s := logtest.Options(t), twoSubscribers(t)
	l, _ := logtest.Resume(t, options)
	logtest.RelayEntries(t, l, 6)
	must(t, l.Serve(s))
	pull(t, l, s, 1, 4, 4)
	must(t, l.PruneAudit(3))
	logtest.RelayEntries(t, l, 1)
	pull(t, l, s, 5, 7, 7)
	must(t, errors.Join(l.PruneAudit(5), l.Close()))

	data, err := os.ReadFile(blockFile(options, backend.Audit, "1.blk"))
	must(t, err)
	for id := 1; id <= 7; id++ {
		if there := bytes.Contains(data, fmt.Appendf(nil, `"id":%d,`, id)); there != (id > 5) {
			t.Errorf("entry %d is in the block: %v", id, there)
		}
	}
	// With its index and without, the server goes on from the same entry.
	for _, want := range [][]uint64{{6, 7, 8}, {6, 7, 8, 9}} {
		l, _ = logtest.Resume(t, options)
		logtest.RelayEntries(t, l, 1)
		var ids []uint64
		must(t, l.CheckEntries(eventlog.ToTheEnd, func(err error) { t.Error(err) }, func(line []byte) error {
			ids = append(ids, audit.LineID(line))
			return nil
		}))
		if !slices.Equal(ids, want) {
			t.Errorf("entries %v, want %v", ids, want)
		}
		must(t, errors.Join(l.Close(), os.Remove(blockFile(options, backend.Audit, "index.db"))))
	}
}
