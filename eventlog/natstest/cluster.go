// Package natstest owns the NATS cluster that tests run against: servers on
// loopback, each a process, configured as docs/cluster.md says.
package natstest

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"ebb/internal/testport"
)

const configVariable = "EBB_TEST_NATS_CONFIG"

// A test binary is nats-server when it is started as one.
func init() {
	path := os.Getenv(configVariable)
	if path == "" {
		return
	}
	options, err := server.ProcessConfigFile(path)
	if err != nil {
		panic(err)
	}
	s, err := server.NewServer(options)
	if err != nil {
		panic(err)
	}
	s.ConfigureLogger()
	s.Start()
	_, _ = io.Copy(io.Discard, os.Stdin) // ends with the parent, however that ends
	os.Exit(1)
}

// Cluster is servers n1, n2, …. The end of the test kills them.
type Cluster struct {
	URLs  []string
	Names []string
	// JS is connected to the last server.
	JS jetstream.JetStream

	t       testing.TB
	dir     string
	running map[string]*exec.Cmd
}

// New starts servers without TLS, with edits (old, new, …) to the manual's config.
func New(t testing.TB, size int, edits ...string) *Cluster {
	return start(t, size, regexp.MustCompile(`(?m)^\s*tls \{.*\}\n`).ReplaceAllString(manual(t, edits...), ""))
}

// NewTLS starts servers that share a certificate which is its own CA.
func NewTLS(t testing.TB, size int, cert, key string) *Cluster {
	return start(t, size, manual(t, "n1.pem", `"`+cert+`"`, "ca.pem", `"`+cert+`"`, "n1.key", `"`+key+`"`), nats.RootCAs(cert))
}

func manual(t testing.TB, edits ...string) string {
	if testing.Short() {
		t.Skip("starts NATS servers")
	}
	text, err := os.ReadFile("../docs/cluster.md")
	if err != nil {
		text, err = os.ReadFile("../../docs/cluster.md")
	}
	must(t, err)
	config := regexp.MustCompile("(?s)```\n(# nats-server.conf.*?)```").FindSubmatch(text)[1]
	return strings.NewReplacer(edits...).Replace(string(config))
}

func start(t testing.TB, size int, config string, dial ...nats.Option) *Cluster {
	if size == 1 {
		config = regexp.MustCompile(`(?ms)^cluster \{.*?^\}`).ReplaceAllString(config, "")
	}
	c := &Cluster{t: t, dir: t.TempDir(), running: map[string]*exec.Cmd{}}
	var ports []string
	for range 2 * size {
		ports = append(ports, fmt.Sprint("127.0.0.1:", testport.Free()))
	}
	for i := range size {
		name := fmt.Sprint("n", i+1)
		edits := []string{
			"server_name: n1", "server_name: " + name, "/var/lib/nats", c.Dir(name),
			"0.0.0.0:4222", ports[i], "0.0.0.0:6222", ports[size+i], "$EBB_PASSWORD", "pw", "$SYS_PASSWORD", "pw2",
		}
		for j := range size {
			edits = append(edits, fmt.Sprintf("n%d.example:6222", j+1), ports[size+j])
		}
		text := strings.NewReplacer(edits...).Replace(config) + fmt.Sprintf("log_file: %q\n", c.Dir(name)+".log")
		must(t, os.WriteFile(c.Dir(name)+".conf", []byte(text), 0o600))
		c.Names = append(c.Names, name)
		c.URLs = append(c.URLs, "nats://ebb:pw@"+ports[i])
		c.Start(name)
	}
	var conn *nats.Conn
	dial = append(dial, nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond))
	Eventually(t, "every server answers", func() bool {
		for _, url := range c.URLs {
			var err error
			conn.Close()
			if conn, err = nats.Connect(url, dial...); err != nil {
				return false
			}
		}
		return true
	})
	t.Cleanup(conn.Close)
	c.JS, _ = jetstream.New(conn, jetstream.WithDefaultTimeout(time.Second)) // fails only on a bad option
	return c
}

// Dir is a server's store_dir.
func (c *Cluster) Dir(server string) string { return filepath.Join(c.dir, server) }

// Start starts a server that was killed.
func (c *Cluster) Start(server string) {
	c.running[server] = Child(c.t, "", nil, configVariable+"="+c.Dir(server)+".conf")
}

// Kill is kill -9, and returns once the server is gone.
func (c *Cluster) Kill(server string) { kill(c.running[server]) }

// Leader returns the server that leads a stream.
func (c *Cluster) Leader(stream string) (server string) {
	Eventually(c.t, stream+" has a leader", func() bool {
		if s, err := c.JS.Stream(c.t.Context(), stream); err == nil {
			server = s.CachedInfo().Cluster.Leader
		}
		return server != ""
	})
	return server
}

// Child starts the test binary as one test, and kills it when the parent test ends.
func Child(t testing.TB, test string, stdout io.Writer, environment ...string) *exec.Cmd {
	command := exec.Command(os.Args[0], "-test.run=^"+test+"$")
	command.Env = append(os.Environ(), environment...)
	command.Stdout = stdout
	command.Stderr = os.Stderr
	_, err := command.StdinPipe()
	must(t, err)
	must(t, command.Start())
	t.Cleanup(func() { kill(command) })
	return command
}

func kill(command *exec.Cmd) {
	_ = command.Process.Kill()
	_ = command.Wait()
}

// Eventually waits for a condition, long enough for several elections on a busy machine.
func Eventually(t testing.TB, what string, is func() bool) {
	t.Helper()
	for end := time.Now().Add(90 * time.Second); !is(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("still waiting until", what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
