package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// errNotThere means that the replica which answered has no such record: not yet, or no longer.
var errNotThere = errors.New("no such record")

// keysHeader gives the revision of the key table that a record of EVENTS needs.
const keysHeader = "Ebb-Keys"

type fetched struct {
	seq  uint64
	keys uint64
	data []byte
}

// fetch reads up to count records, and little more than bytes, from a record
// or the first that is left after it. Any replica may answer, since a record
// never changes; and unlike a consumer, a read leaves nothing to recover when
// a server dies.
func (c *client) fetch(ctx context.Context, stream string, from uint64, count, bytes int) (records []fetched, err error) {
	inbox := c.conn.NewInbox()
	answers, err := c.conn.SubscribeSync(inbox)
	if err != nil {
		return nil, err
	}
	defer func() { _ = answers.Unsubscribe() }()
	request := fmt.Appendf(nil, `{"seq":%d,"batch":%d,"max_bytes":%d}`, max(from, 1), count, bytes)
	if err := c.conn.PublishRequest("$JS.API.DIRECT.GET."+stream, inbox, request); err != nil {
		return nil, err
	}
	for {
		answer, err := answers.NextMsgWithContext(ctx)
		if err != nil {
			return nil, err
		}
		switch status := answer.Header.Get("Status"); {
		case status == "204" && len(records) > 0:
			return records, nil
		case status == "404":
			return nil, errNotThere
		case status != "":
			return nil, fmt.Errorf("reading %s: status %s", stream, status)
		}
		// Answers are lost if the connection breaks, and each names the one before it.
		previous := headerNumber(answer, jetstream.LastSequenceHeader)
		if len(records) > 0 && previous != records[len(records)-1].seq {
			return records, nil
		}
		if len(records) == 0 && previous != 0 {
			return nil, fmt.Errorf("reading %s: an answer was lost", stream)
		}
		seq := headerNumber(answer, jetstream.SequenceHeader)
		records = append(records, fetched{seq, headerNumber(answer, keysHeader), answer.Data})
	}
}

// fetchOne reads exactly one record.
func (c *client) fetchOne(ctx context.Context, stream string, seq uint64) ([]byte, error) {
	records, err := c.fetch(ctx, stream, seq, 1, 1)
	if err != nil {
		return nil, err
	} else if records[0].seq != seq {
		return nil, errNotThere
	}
	return records[0].data, nil
}

func headerNumber(message *nats.Msg, header string) uint64 {
	n, _ := strconv.ParseUint(message.Header.Get(header), 10, 64) // 0 if it is absent
	return n
}

// cachedBytes bounds the records held in memory.
const cachedBytes = 48 << 20

// recordCache holds the records of EVENTS that were written or read last: each
// holds many messages, which are mostly delivered soon and in order.
type recordCache struct {
	mu      sync.Mutex
	records map[uint64][]byte
	order   []uint64
	bytes   int
}

func (c *recordCache) get(seq uint64) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.records[seq]
}

// put keeps data, which must not change afterwards.
func (c *recordCache) put(seq uint64, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.records[seq] != nil {
		return
	}
	c.records[seq] = data
	c.order = append(c.order, seq)
	c.bytes += len(data)
	for c.bytes > cachedBytes {
		c.bytes -= len(c.records[c.order[0]])
		delete(c.records, c.order[0])
		c.order = c.order[1:]
	}
}
