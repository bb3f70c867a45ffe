package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"ebb/eventlog/crash"
)

const (
	// retryErasureEvery is how often the active node goes on with an erasure that is pending.
	retryErasureEvery = 2 * time.Second
	// witnessWait is how long a server that seems to be up gets to show that it is.
	witnessWait = 2 * time.Second
	// pendingWait replaces witnessWait while an erasure is pending already, so that sweeps keep their pace.
	pendingWait = 200 * time.Millisecond
	maxReplicas = 5
)

func (s *keyStorage) newSeal(number uint64) (seal, error) {
	key := randomKey()
	info, err := s.temporaryStream("SEAL", number, s.Replicas, key[:])
	if err != nil {
		return seal{}, err
	}
	return seal{number, info.Config.Name, servers(info), key}, nil
}

// servers names those that hold a stream.
func servers(info *jetstream.StreamInfo) (names []string) {
	if info.Cluster == nil {
		return nil
	}
	for _, peer := range info.Cluster.Replicas {
		names = append(names, peer.Name)
	}
	if info.Cluster.Leader != "" {
		names = append(names, info.Cluster.Leader)
	}
	return names
}

// Forget leaves no way to open any but the newest version of each file, on
// every server that is up. A standby leaves that to the active node.
//
// A stop after any step leaves the table Stale or Unconfirmed, and so the next
// active node goes on from there.
func (s *keyStorage) Forget() (err error) {
	if !s.claimed.Load() {
		return nil
	}
	s.forgetting.Lock()
	defer s.forgetting.Unlock()
	defer func() { s.pending.Store(err != nil || len(s.current().Unconfirmed) > 0) }()
	if err := s.lease.held(); err != nil {
		return err
	}
	if s.current().Stale {
		if err := s.reseal(); err != nil {
			return err
		}
		crash.At("keys.resealed")
	}
	t := s.current()
	if len(t.Unconfirmed) == 0 {
		return nil
	}
	if err := s.removeBefore(t.Seal.Number); err != nil {
		return err
	}
	crash.At("keys.unsealed")
	unconfirmed, err := s.witness(t)
	if err != nil || len(unconfirmed) == len(t.Unconfirmed) {
		return err
	}
	return s.change(func(t *table) { t.Unconfirmed = unconfirmed })
}

// anyServer keeps Unconfirmed from being empty until the old seal's stream has been deleted. That matters for a server
// that is in no cluster, since it gives no name.
const anyServer = ""

func (s *keyStorage) reseal() error {
	old := s.current().Seal
	next, err := s.newSeal(old.Number + 1)
	if err != nil {
		return err
	}
	// The stream may have moved to other servers since it was made, so add those that have it now, if it answers.
	holders := append([]string{anyServer}, old.Servers...)
	ctx, cancel := context.WithTimeout(context.Background(), quickRequest)
	defer cancel()
	if stream, err := s.js.Stream(ctx, old.Stream); err == nil {
		holders = append(holders, servers(stream.CachedInfo())...)
	}
	return s.change(func(t *table) {
		t.Seal, t.Stale = next, false
		t.Unconfirmed = slices.Compact(slices.Sorted(slices.Values(append(holders, t.Unconfirmed...))))
	})
}

// witness returns those of t.Unconfirmed that cannot show they have deleted the
// earlier seals. A server does not report a deletion. But it creates and deletes
// streams in the order they were asked for, so a server that takes part in a
// stream which was created afterwards has made the deletion.
func (s *keyStorage) witness(t *table) (unconfirmed []string, err error) {
	unconfirmed = slices.DeleteFunc(slices.Clone(t.Unconfirmed), func(name string) bool { return name == anyServer })
	if len(unconfirmed) == 0 {
		return nil, nil // a server that is in no cluster answered the deletion itself
	}
	// On as many servers as can be, since a stream cannot be placed on named ones.
	witness, err := s.temporaryStream("WITNESS", t.Seal.Number, min(len(s.conn.Servers()), maxReplicas), nil)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.remove(witness.Config.Name)) }()
	timeout := witnessWait
	if s.pending.Load() {
		timeout = pendingWait
	}
	for start := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		info, err := s.info(witness.Config.Name)
		if err != nil || info.Cluster == nil {
			return nil, err
		}
		waiting := false
		unconfirmed = slices.DeleteFunc(unconfirmed, func(name string) bool {
			for _, peer := range info.Cluster.Replicas {
				// A server that has been down since the others started is known only by its id.
				if peer.Name == name || strings.Contains(name, "peerID: "+peer.Peer) {
					shown := peer.Current && peer.Active > 0
					if !shown && !peer.Offline {
						waiting = true
					}
					return shown
				}
			}
			return name == info.Cluster.Leader
		})
		if !waiting || time.Since(start) > timeout {
			return unconfirmed, nil
		}
	}
}

// retryErasures finishes in the background what a stop, or a server that was down, left undone.
func (s *keyStorage) retryErasures() {
	s.stopRetrying = every(s.lease.lost, retryErasureEvery, func(context.Context) {
		if err := s.Forget(); err != nil {
			s.log.Warn("an erasure is still pending", "error", err)
		}
	})
}
