package eventlog

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

const serverConfigVariable = "EBB_TEST_NATS_CONFIG"

// TestServerProcess is nats-server, when the test binary is started as one.
func TestServerProcess(t *testing.T) {
	path := os.Getenv(serverConfigVariable)
	if path == "" {
		t.Skip("only runs as a child of the cluster tests")
	}
	options, err := server.ProcessConfigFile(path)
	must(t, err)
	s, err := server.NewServer(options)
	must(t, err)
	s.ConfigureLogger()
	s.Start()
	_, _ = io.Copy(io.Discard, os.Stdin) // ends with the parent, however that ends
}

// child starts the test binary as one test, and kills it when the parent test ends.
func child(t testing.TB, test string, stdout io.Writer, environment ...string) *exec.Cmd {
	command := exec.Command(os.Args[0], "-test.run=^"+test+"$")
	command.Env, command.Stdout = append(os.Environ(), environment...), stdout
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

// rig is NATS servers on loopback, each a process, configured as the manual says.
type rig struct {
	t       testing.TB
	dir     string
	urls    []string
	running map[string]*exec.Cmd
	ring    keys.Ring
	js      jetstream.JetStream
}

// newRig starts servers n1, n2, …, with edits (old, new, …) to the manual's config.
func newRig(t testing.TB, size int, edits ...string) *rig {
	if testing.Short() {
		t.Skip("starts NATS servers")
	}
	manual, err := os.ReadFile("../docs/cluster.md")
	must(t, err)
	config := string(regexp.MustCompile("(?s)```\n(# nats-server.conf.*?)```").FindSubmatch(manual)[1])
	config = regexp.MustCompile(`(?m)^\s*tls \{.*\}\n`).ReplaceAllString(strings.NewReplacer(edits...).Replace(config), "")
	if size == 1 {
		config = regexp.MustCompile(`(?ms)^cluster \{.*?^\}`).ReplaceAllString(config, "")
	}
	r := &rig{t: t, dir: t.TempDir(), running: map[string]*exec.Cmd{}, ring: testOptions(t).Ring}
	var ports []string
	for range 2 * size {
		ports = append(ports, fmt.Sprint("127.0.0.1:", freePort(t)))
	}
	for i := range size {
		name := fmt.Sprint("n", i+1)
		edits := []string{
			"server_name: n1", "server_name: " + name, "/var/lib/nats", filepath.Join(r.dir, name),
			"0.0.0.0:4222", ports[i], "0.0.0.0:6222", ports[size+i], "$EBB_PASSWORD", "pw", "$SYS_PASSWORD", "pw2",
		}
		for j := range size {
			edits = append(edits, fmt.Sprintf("n%d.example:6222", j+1), ports[size+j])
		}
		text := strings.NewReplacer(edits...).Replace(config) + fmt.Sprintf("log_file: %q\n", filepath.Join(r.dir, name+".log"))
		must(t, os.WriteFile(filepath.Join(r.dir, name+".conf"), []byte(text), 0o600))
		r.urls = append(r.urls, "nats://ebb:pw@"+ports[i])
		r.start(name)
	}
	var conn *nats.Conn
	eventually(t, "every server answers", func() bool {
		for _, url := range r.urls {
			conn.Close()
			if conn, err = nats.Connect(url, nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond)); err != nil {
				return false
			}
		}
		return true
	})
	t.Cleanup(conn.Close)
	r.js, _ = jetstream.New(conn, jetstream.WithDefaultTimeout(time.Second))
	return r
}

func (r *rig) start(name string) {
	r.running[name] = child(r.t, "TestServerProcess", nil, serverConfigVariable+"="+filepath.Join(r.dir, name+".conf"))
}

func (r *rig) leader(stream string) (name string) {
	eventually(r.t, stream+" has a leader", func() bool {
		if s, err := r.js.Stream(context.Background(), stream); err == nil {
			name = s.CachedInfo().Cluster.Leader
		}
		return name != ""
	})
	return name
}

// options are those of a new node, with a folder of its own.
func (r *rig) options(name string) Options {
	return Options{
		Dir: filepath.Join(r.t.TempDir(), "data"), Ring: r.ring, Log: slog.New(slog.DiscardHandler), Now: time.Now,
		Cluster: &Cluster{URLs: r.urls, Replicas: len(r.urls), Name: name},
	}
}

// node is a log and, for projections, the bodies that it could read as their commits came.
type node struct {
	*Log
	head   Head
	mu     sync.Mutex
	bodies map[uint64]string
	order  []*event.Received
	close  func() error
}

func openNode(t testing.TB, options Options) *node {
	t.Helper()
	l, err := Open(options)
	must(t, err)
	n := &node{Log: l, head: Head{NextID: 1, NextSlot: keys.FirstExtra}, bodies: map[uint64]string{}, close: sync.OnceValue(l.Close)}
	t.Cleanup(func() { _ = n.close() })
	return n
}

// lead follows until the node is the active one.
func (n *node) lead(ctx context.Context) error {
	apply := func(c *event.Commit) error {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.head.Position = c.End
		for _, e := range c.Events {
			m, ok := e.(*event.Received)
			if !ok {
				continue
			}
			m.Parts.Seq, n.head.NextID, n.order = c.Seq, m.ID+1, append(n.order, m)
			key, err := n.Keys.Get(m.ID, keys.Content)
			if keys.IsLost(err) {
				continue
			} else if err != nil {
				return err
			}
			plain, err := key.Open(m.ID, c.Bytes(m.Parts))
			if err != nil {
				return fmt.Errorf("message %d: %w", m.ID, err)
			}
			n.bodies[m.ID] = string(plain)
		}
		return nil
	}
	if _, err := n.Replay(n.head.Position, apply); err != nil {
		return err
	}
	if err := n.Follow(ctx, n.head.Position, apply); err != nil {
		return err
	}
	return n.Resume(n.head, func(*event.Commit) {})
}

func activeNode(t testing.TB, options Options) *node {
	t.Helper()
	n := openNode(t, options)
	must(t, n.lead(t.Context()))
	return n
}

// standBy leads in the background, and gives the outcome.
func (n *node) standBy(t *testing.T) <-chan error {
	done := make(chan error, 1)
	go func() { done <- n.lead(t.Context()) }()
	return done
}

func (n *node) has(id uint64) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.bodies[id] != ""
}

// putMany commits count messages at once, and returns the last id.
func putMany(t testing.TB, l *Log, count int) (id uint64) {
	t.Helper()
	must(t, l.Commit(func(tx Tx) (err error) {
		for range count {
			var pair keys.Pair
			if id, pair, err = tx.NewMessage(); err != nil {
				return err
			}
			tx.Add(&event.Received{ID: id, Channel: "c", Parts: tx.Seal(&pair[keys.Content], id, fmt.Append(nil, "body ", id))})
		}
		return nil
	}))
	return id
}
