package clustertest

import (
	"crypto/rand"
	"strings"
	"testing"

	"ebb/engine/enginetest"
	"ebb/engine/format/hl7"
	"ebb/eventlog/natstest"
)

// smallAccount is a node whose account may store 12 MiB, and whose messages expire after a second.
type smallAccount struct {
	*node
	cluster *natstest.Cluster
	// taken sends a message of 256 KiB, and reports whether it was accepted.
	taken func() bool
}

func newSmallAccount(t *testing.T) smallAccount {
	c := natstest.New(t, 1, "jetstream: enabled", "jetstream: { max_file: 12MB }")
	const settings = "defaults: { retention: { metadata: 1s }, retentionInterval: 1h }"
	n := newSite(t, c, "ebb", settings, "adt", "source: { mllp: { port: PORT } }").node().start().awaitActive()
	sender, sent := enginetest.Must(enginetest.Dial(n.port)), 0
	return smallAccount{n, c, func() bool {
		sent++
		var text strings.Builder
		for text.Len() < 256<<10 {
			text.WriteString(rand.Text())
		}
		return enginetest.Must(sender.Send(enginetest.ADT(sent, "acme", "1")+"\rNTE|1||"+text.String())).Code == hl7.AA
	}}
}

func (a smallAccount) stored() uint64 {
	return enginetest.Must(a.cluster.JS.AccountInfo(a.t.Context())).Store
}

func (a smallAccount) sweepUntilGivenBack() {
	a.t.Helper()
	eventually(a.t, "a sweep has given the storage back", func() bool {
		a.must("retention")
		return a.stored() < 4<<20
	})
}

func TestANodeNearAStorageLimitRefusesAndStillSweeps(t *testing.T) {
	t.Parallel()
	a := newSmallAccount(t)
	// The first refusals come early, since the node counts a message twice until the servers have.
	eventually(t, "the reserve is reached", func() bool {
		for a.taken() {
		}
		return a.stored() > 8<<20 && a.alarmed("cluster-full")
	})
	if ready := a.readiness(); ready != 200 {
		t.Fatalf("/readyz %d", ready)
	}
	a.sweepUntilGivenBack()
	eventually(t, "messages are taken again", a.taken)
	if a.alarmed("cluster-full") {
		t.Errorf("alarms %v", a.Alarms())
	}
}

func TestStorageIsGivenBackBeforeMessagesAreRefused(t *testing.T) {
	t.Parallel()
	a := newSmallAccount(t)
	// Too few to reach the reserve, even when they are counted twice.
	for range 17 {
		if !a.taken() {
			t.Fatal("a message was refused")
		}
	}
	eventually(t, "the server has counted them", func() bool { return a.stored() > 4<<20 })
	a.sweepUntilGivenBack()
}
