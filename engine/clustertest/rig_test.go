package clustertest

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"filippo.io/age"

	"ebb/engine/admin"
	"ebb/engine/enginetest"
	"ebb/engine/search"
	"ebb/eventlog/natstest"
	"ebb/internal/testport"
)

var eventually = natstest.Eventually

// site is one engine on a cluster: what all its nodes have in common.
type site struct {
	t      testing.TB
	ebb    enginetest.Binary
	key    *age.X25519Identity
	log    string // the line of ebb.yaml
	shared string // the rest of it
	// channels is pairs of a name and a channel.yaml, in which PORT stands for the node's own.
	channels []string
}

// newSite uses the embedded log if it is given no cluster.
func newSite(t testing.TB, c *natstest.Cluster, name, settings string, channels ...string) *site {
	s := &site{t: t, ebb: enginetest.Build(t), key: enginetest.Must(age.GenerateX25519Identity()), shared: settings, channels: channels}
	if c != nil {
		s.log = fmt.Sprintf(`log: { urls: ["%s"], replicas: %d, name: %s }`, strings.Join(c.URLs, `", "`), len(c.URLs), name)
	}
	return s
}

// node is one machine of a site. Its Client is that of the admin port.
type node struct {
	*site
	*enginetest.Project
	process         *enginetest.Process
	port, adminPort int
}

const token = "a-token-for-the-cluster-tests-0123456789"

func (s *site) node() *node {
	n := &node{site: s, Project: enginetest.New(s.t, ""), port: testport.Free(), adminPort: testport.Free()}
	n.Write("dev.key", s.key.String()+"\n")
	n.configure()
	for i := 0; i < len(s.channels); i += 2 {
		n.SetChannel(s.channels[i], strings.ReplaceAll(s.channels[i+1], "PORT", fmt.Sprint(n.port)))
	}
	n.Client = admin.Remote(n.url(""), token, nil)
	return n
}

func (n *node) configure() {
	n.Settings(fmt.Sprintf("%s\n%s\nadmin: { port: %d, tokens: [{ name: ops, role: admin, token: { env: TOKEN } }] }", n.log, n.shared, n.adminPort))
}

func (n *node) url(path string) string { return fmt.Sprint("http://127.0.0.1:", n.adminPort, path) }

func (n *node) run(args ...string) enginetest.Result {
	n.t.Helper()
	return n.ebb.With("TOKEN="+token).Run(n.t, n.Dir, args...)
}

func (n *node) must(args ...string) string {
	n.t.Helper()
	return n.ebb.With("TOKEN="+token).Must(n.t, n.Dir, args...)
}

// refuses runs a command that must fail, name a cause and give a hint.
func (n *node) refuses(cause string, args ...string) {
	n.t.Helper()
	if r := n.run(args...); r.Exit == 0 || !strings.Contains(r.Stderr, cause) || !strings.Contains(r.Stderr, "hint:") || strings.Contains(r.Stderr, ":pw@") {
		n.t.Errorf("ebb %v should fail with %q: exit %d\n%s", args, cause, r.Exit, r.Stderr)
	}
}

func (n *node) start() *node {
	process := n.ebb.With("TOKEN="+token).Launch(n.t, n.Dir, "start")
	n.process = process
	n.t.Cleanup(func() {
		if n.t.Failed() {
			n.t.Logf("the node on port %d logged:\n%s", n.port, &process.Log)
		}
	})
	return n
}

// readiness is the status of /readyz, or 0.
func (n *node) readiness() int {
	if n.process.Ended() {
		n.t.Fatalf("the node on port %d has ended", n.port)
	}
	answer, err := http.Get(n.url("/readyz"))
	if err != nil {
		return 0
	}
	defer answer.Body.Close()
	return answer.StatusCode
}

func (n *node) awaitActive() *node {
	n.t.Helper()
	eventually(n.t, "the node is active", func() bool { return n.readiness() == http.StatusOK })
	return n
}

func (n *node) awaitStandby() *node {
	n.t.Helper()
	eventually(n.t, "the node stands by", func() bool {
		status, err := n.Status(n.t.Context())
		return n.readiness() == http.StatusServiceUnavailable && err == nil && status.Standby
	})
	return n
}

// holds is how many messages the node's status shows, or -1.
func (n *node) holds() (total int) {
	status, err := n.Status(n.t.Context())
	if err != nil {
		return -1
	}
	for _, c := range status.Channels {
		total += c.Counts.Total()
	}
	return total
}

func (n *node) alarmed(code string) bool { return n.Alarms()[code] != "" }

func where(field, value string) search.Selector {
	return search.Selector{Where: search.Where{{Field: field, Value: value}}}
}
