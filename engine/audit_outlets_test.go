package engine_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/tidwall/gjson"

	"ebb/engine/connector/connectortest"
	"ebb/engine/enginetest"
)

const (
	auditShort    = "defaults: { retention: { audit: 1d } }\n"
	auditPassword = "a-password-for-tests-only"
)

func auditNATS(port int, more string) string {
	return fmt.Sprintf("nats: { port: %d, subscribers: [{ name: siem, password: %s }]%s }\n", port, auditPassword, more)
}

func auditFile(path string) string {
	text, _ := os.ReadFile(path) // it may not be there yet
	return string(text)
}

// auditDistinct drops repeated lines, as a SIEM would.
func auditDistinct(text string) string {
	var distinct strings.Builder
	seen := map[string]bool{}
	for line := range strings.Lines(text) {
		if !seen[line] && line != "\n" {
			distinct.WriteString(line)
		}
		seen[line] = true
	}
	return distinct.String()
}

func TestAuditTargetThatIsDownHoldsUpOnlyPruning(t *testing.T) {
	t.Parallel()
	var up atomic.Bool
	var got enginetest.Buffer
	siem := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if !up.Load() {
			<-r.Context().Done() // accepts, and never answers
			return
		}
		for _, entry := range gjson.ParseBytes(body).Array() {
			fmt.Fprintln(&got, entry.Raw)
		}
	}))
	t.Cleanup(siem.Close)
	a := startAPI(t, auditShort+"forward: [{ name: siem, webhook: { url: "+siem.URL+", timeout: 1s } }]", "r", recordsKeyed)
	a.send("r", `{"id":"a"}`)
	a.record(200, "GET", "r/a", "")
	a.Advance(2 * apiDay)
	a.sweep("auditPruned=")
	auditAwait(t, "the alarm", func() bool { return a.Alarms()["forwarder-failing"] != "" })
	all := a.get("/api/audit/export").Raw
	apiHas(t, a.get("/api/status"), fmt.Sprint("forwarders.0.name=siem forwarders.0.code=timeout forwarders.0.lag=", strings.Count(all, "\n")))

	up.Store(true)
	auditAwait(t, "the target", func() bool { return a.get("/api/status").Get("forwarders.0.lag").Int() == 0 })
	if auditDistinct(got.String()) != all {
		t.Fatalf("got:\n%swant:\n%s", got.String(), all)
	}
	a.sweep(fmt.Sprint("auditPruned=", strings.Count(all, "\n")-1))
	if alarm := a.Alarms()["forwarder-failing"]; alarm != "" {
		t.Fatal(alarm)
	}
}

func TestAuditEntriesOfCommandsReachHooksAndTargets(t *testing.T) {
	t.Parallel()
	ebb := enginetest.Build(t)
	a := newAPI(t, "forward: [{ name: local, file: { path: ./copy.jsonl } }]\nhooks: [{ module: ./hook.js, events: [audit] }]", "r", recordsKeyed)
	a.Write("hook.js", `import { appendFile } from "node:fs/promises";
export default () => ({ onEvent: (event) => appendFile("hook/ids", event.type + event.id + " ") })`)
	// The hook fails until its folder is there.
	ebb.Must(t, a.Dir, "messages")
	a.Write("hook/ids", "")
	const reason = "one\n{\"id\":9}\r\x1b[2J\u2028\u202e"
	outputs := ebb.Must(t, a.Dir, "hold", "add", "--channel", "r", "--reason", reason)
	export := ebb.Must(t, a.Dir, "audit", "export")
	if ids := auditFile(a.Path("hook/ids")); auditFile(a.Path("copy.jsonl")) != export || ids != "audit1 audit2 " {
		t.Fatalf("the hook has %q and the file:\n%swant:\n%s", ids, auditFile(a.Path("copy.jsonl")), export)
	}
	apiHas(t, gjson.Parse(ebb.Must(t, a.Dir, "audit", "--json")), "entries.#=2")
	if got := gjson.Get(export, "..1.detail.reason").Str; got != reason {
		t.Fatalf("%q", got)
	}
	for _, command := range []string{"audit", "audit export", "hold list", "policy", "status", "hold release 1 --reason", "purge --channel r --yes --reason"} {
		args := strings.Fields(command)
		if strings.HasSuffix(command, "--reason") {
			args = append(args, reason)
		}
		r := ebb.Run(t, a.Dir, args...)
		if outputs += r.Stdout + r.Stderr; r.Exit != 0 || strings.ContainsAny(outputs, "\r\x1b\u2028\u202e") || strings.Contains(outputs, "\n{\"id\":9}") {
			t.Fatalf("%s: exit %d: %q", command, r.Exit, outputs)
		}
	}
}

func TestAuditSubscriberOverTLS(t *testing.T) {
	t.Parallel()
	port, files := enginetest.FreePort(), connectortest.TLS(t)
	a := startAPI(t, auditShort+auditNATS(port, fmt.Sprintf(", tls: { cert: %s, key: %s }", files.Cert, files.Key)), "r", recordsKeyed)
	connect := func(password string, secure *tls.Config) (*nats.Conn, error) {
		return nats.Connect(fmt.Sprint("127.0.0.1:", port), nats.UserInfo("siem", password), nats.Secure(secure), nats.Timeout(time.Minute))
	}
	secure := enginetest.Must(files.Client("127.0.0.1"))
	for range 30 {
		if _, err := connect("WRONG", secure); err == nil {
			t.Fatal("a wrong password was let in")
		}
	}
	auditAwait(t, "the refusals", func() bool { return a.get("/api/audit?action=login").Get("entries.#").Int() == 20 })
	a.restart()
	apiHas(t, a.get("/api/audit?action=login"), "entries.#=21 entries.0.detail.operation=nats entries.0.detail.peer=127.0.0.1")
	a.Advance(2 * apiDay)
	a.sweep("auditPruned=")
	all := a.get("/api/audit/export").Raw
	apiHas(t, a.get("/api/status"), fmt.Sprint("forwarders.0.name=nats:siem forwarders.0.lag=", strings.Count(all, "\n")))

	conn := enginetest.Must(connect(auditPassword, secure))
	defer conn.Close()
	consumer := enginetest.Must(enginetest.Must(jetstream.New(conn)).Consumer(t.Context(), "AUDIT", "siem"))
	read := 0
	for line := range strings.Lines(all) {
		m := enginetest.Must(consumer.Next())
		if err := m.DoubleAck(t.Context()); err != nil || string(m.Data())+"\n" != line {
			t.Fatalf("got %s (%v), want %s", m.Data(), err, line)
		}
		if read++; read == 5 {
			a.sweep("auditPruned=5")
		}
	}
	if strings.Contains(all+a.Log.String(), "WRONG") {
		t.Fatal("a password was recorded")
	}
}

func auditProgram(t *testing.T, names ...string) string {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skip("needs", names[0])
	return ""
}

// auditSurvives ends the engine in each way while entries are being written, and wants every one of them received.
func auditSurvives(t *testing.T, a *apiRig, received func(count int) string, bounce func()) {
	ebb := enginetest.Build(t)
	running := ebb.Start(t, a.Dir)
	for _, upset := range []func(){
		bounce,
		func() { running.Stop(); ebb.Must(t, a.Dir, "messages"); running = ebb.Start(t, a.Dir) },
		func() { running.Kill(); running = ebb.Start(t, a.Dir) },
	} {
		for range 20 {
			a.get("/api/messages")
		}
		upset()
		a.http.CloseIdleConnections()
		a.get("/api/messages")
		all := a.get("/api/audit/export").Raw
		auditAwait(t, "every entry", func() bool { return strings.HasPrefix(auditDistinct(received(strings.Count(all, "\n"))), all) })
	}
	running.Stop()
}

func TestAuditReachesTheStockNATSClient(t *testing.T) {
	t.Parallel()
	program, port, got := auditProgram(t, "nats"), enginetest.FreePort(), ""
	// Each read is a new process, so the subscriber is away between any two.
	auditSurvives(t, newAPI(t, auditNATS(port, ""), "r", recordsKeyed), func(count int) string {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		missing := count - strings.Count(auditDistinct(got), "\n")
		cmd := exec.CommandContext(ctx, program, "consumer", "next", "AUDIT", "siem", "--raw", "--count", fmt.Sprint(missing))
		cmd.Env = []string{"HOME=" + t.TempDir(), fmt.Sprint("NATS_URL=nats://127.0.0.1:", port), "NATS_USER=siem", "NATS_PASSWORD=" + auditPassword}
		out, err := cmd.Output()
		if got += string(out); err != nil {
			t.Log(err)
		}
		return got
	}, func() {})
}

func TestAuditReachesRsyslog(t *testing.T) {
	t.Parallel()
	program, port := auditProgram(t, "rsyslogd", "/usr/sbin/rsyslogd"), enginetest.FreePort()
	a := newAPI(t, fmt.Sprintf("forward: [{ name: soc, syslog: { host: 127.0.0.1, port: %d } }]", port), "r", recordsKeyed)
	_, recipe, _ := strings.Cut(auditFile("../docs/audit.md"), "```rsyslog\n")
	recipe, _, _ = strings.Cut(recipe, "```")
	a.Write("rsyslog.conf", strings.NewReplacer("6514", fmt.Sprint(port), "/var/log", a.Dir).Replace(recipe))
	rsyslog := enginetest.Binary{Path: program}
	start := func() *enginetest.Process {
		return rsyslog.Launch(t, a.Dir, "-n", "-iNONE", "-f", a.Path("rsyslog.conf"))
	}
	running := start()
	received := func(int) string { return auditFile(a.Path("ebb-audit.jsonl")) }
	auditSurvives(t, a, received, func() {
		auditAwait(t, "a first entry", func() bool { return received(0) != "" })
		running.Signal(syscall.SIGTERM)
		running.Wait()
		running = start()
	})
}
