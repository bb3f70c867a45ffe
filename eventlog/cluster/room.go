package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"ebb/eventlog/backend"
)

// At a storage limit NATS refuses every write, a deletion's and the lease's
// too. So messages are refused while a reserve is still free.
const (
	measureEvery = time.Second
	// The reserve is a quarter of a limit, up to maxReserve.
	maxReserve = 256 << 20
	// littleRoom is more than the dead bytes that compaction always allows, and more than one of its steps copies.
	littleRoom = 16 << 20
	// messageOverhead is about what a message takes beside its bytes: its keys and its events.
	messageOverhead = 512
)

// ErrFull means that the cluster refused a write at a storage limit.
var ErrFull = errors.New("the NATS account or server has reached its storage limit")

// room counts down the bytes that can be stored above the reserve.
type room struct {
	mu   sync.Mutex
	free int64 // as last measured
	// The servers report their use late, so the bytes admitted in the interval before that measurement are counted,
	// as well as those admitted since.
	before, since int64
	// refused is the size of the last message, if that was refused.
	refused int64
}

func (r *room) left() int64 { return r.free - r.before - r.since }

// Admit implements backend.Node.
func (c *Store) Admit(size int) bool {
	r := &c.room
	need := int64(size) + messageOverhead
	r.mu.Lock()
	defer r.mu.Unlock()
	if need > r.left() {
		r.refused = need
		return false
	}
	r.refused = 0
	r.since += need
	return true
}

// Full implements backend.Node.
func (c *Store) Full() bool { return c.room.lacks(messageOverhead) }

// NearLimit implements backend.Node.
func (c *Store) NearLimit() bool { return c.room.lacks(littleRoom) }

// lacks reports whether there is no room for that many bytes, or for the message that was refused.
func (r *room) lacks(bytes int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.left() < max(r.refused, bytes)
}

// measureRoom takes the tightest limit of the account's and of those servers
// that hold the log. If the account does not answer, the last figure stands.
func (c *Store) measureRoom(ctx context.Context, answers []*server.Varz) {
	ctx, cancel := context.WithTimeout(ctx, quickRequest)
	defer cancel()
	account, err := c.js.AccountInfo(ctx)
	if err != nil {
		return
	}
	// The account's usage counts every replica, and so does its limit, unless that is a tier's.
	replicas := int64(c.Replicas)
	free := aboveReserve(account.Limits.MaxStore, int64(account.Store)) / replicas
	if tier, ok := account.Tiers[fmt.Sprint("R", replicas)]; ok {
		free = aboveReserve(tier.Limits.MaxStore, int64(tier.Store)/replicas)
	}
	var holders []string
	if stream, err := c.js.Stream(ctx, c.stream(backend.Events)); err == nil {
		holders = servers(stream.CachedInfo())
	}
	for _, v := range answers {
		if v.JetStream.Stats != nil && (len(holders) == 0 || slices.Contains(holders, v.Name)) {
			free = min(free, aboveReserve(v.JetStream.Config.MaxStore, int64(v.JetStream.Stats.Store)))
		}
	}
	c.room.mu.Lock()
	defer c.room.mu.Unlock()
	c.room.free = free
	c.room.before, c.room.since = c.room.since, 0
}

func aboveReserve(limit, used int64) int64 {
	if limit <= 0 {
		return math.MaxInt64
	}
	return limit - min(limit/4, maxReserve) - used
}

// watchRoom measures now, with the servers' answers, and then in the background until Close.
func (c *Store) watchRoom(answers []*server.Varz) {
	c.room.free = math.MaxInt64
	c.measureRoom(context.Background(), answers)
	c.stopMeasuring = every(context.Background(), measureEvery, func(ctx context.Context) {
		answers, _, _ := c.askServers(ctx) // the account's limit counts, whoever answers
		c.measureRoom(ctx, answers)
	})
}
