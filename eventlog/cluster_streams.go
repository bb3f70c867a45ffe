package eventlog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// A scan reads this much at a time.
	scanRecords, scanBytes = 1024, 4 << 20
	// A read of one record brings along this much of what follows it.
	aheadRecords, aheadBytes = 64, 128 << 10
	// cutBytes is about what one step of compaction frees: one of the server's blocks.
	cutBytes = 8 << 20
)

// errTaken means that a record's place holds another record.
var errTaken = errors.New("another node wrote that record")

// cluster keeps the streams on a JetStream cluster.
type cluster struct {
	*link
	lease *lease
	shelf *streamShelf
	cache recordCache
	// active is set once this node has fenced out the last one and read all that it wrote.
	active atomic.Bool
}

func (c *cluster) append(stream, subject string, seq uint64, data []byte) error {
	err := c.place(stream, subject, seq, data)
	switch {
	case errors.Is(err, errTaken) && stream == eventStream:
		return c.lease.lose(err)
	case errors.Is(err, ErrUnreachable) && stream == eventStream:
		return c.lease.lose(fmt.Errorf("%w: %w", ErrUnknownOutcome, err))
	}
	return err
}

// place stores data as record seq. Sending it again is harmless, since the
// stream takes it only after record seq-1; and whatever is then found in its
// place settles whether it landed.
func (c *cluster) place(stream, subject string, seq uint64, data []byte) error {
	unsettled := false
	err := c.retry(context.Background(), slowRequest, func(ctx context.Context) error {
		if err := c.lease.held(); err != nil {
			return final{err}
		}
		message := &nats.Msg{Subject: c.subject(subject), Data: data}
		if stream == eventStream {
			message.Header = nats.Header{keysHeader: {strconv.FormatUint(c.shelf.current().revision, 10)}}
		}
		_, err := c.js.PublishMsg(ctx, message, jetstream.WithExpectLastSequence(seq-1), jetstream.WithRetryAttempts(0))
		if err == nil {
			return nil
		} else if refusal(err) && !unsettled {
			return final{fmt.Errorf("writing to %s: %w", c.stream(stream), err)}
		}
		unsettled = true
		switch stored, readErr := c.fetchOne(ctx, c.stream(stream), seq); {
		case readErr != nil:
			return err
		case !bytes.Equal(stored, data):
			return final{fmt.Errorf("%w: %d of %s", errTaken, seq, c.stream(stream))}
		}
		return nil
	})
	if err == nil && stream == eventStream {
		c.cache.put(seq, bytes.Clone(data))
	}
	return err
}

// read is fetch for records that are known to have landed.
func (c *cluster) read(stream string, from uint64, count, bytes int) (records []fetched, err error) {
	err = c.retry(context.Background(), slowRequest, func(ctx context.Context) (err error) {
		records, err = c.fetch(ctx, c.stream(stream), from, count, bytes)
		if errors.Is(err, errNotThere) {
			if s, err := c.open(ctx, c.stream(stream)); err == nil && s.CachedInfo().State.Msgs == 0 {
				return nil // it was purged to its end meanwhile
			}
		}
		return err
	})
	return records, err
}

func (c *cluster) scan(stream string, from uint64, each func(uint64, []byte) error) error {
	last, err := c.last(stream)
	begun := false
	for from = max(from, 1); err == nil && from <= last; {
		var records []fetched
		if records, err = c.read(stream, from, int(min(scanRecords, last-from+1)), scanBytes); len(records) == 0 {
			break
		}
		for _, r := range records {
			if begun && r.seq > from {
				// The active node may truncate a stream under a standby that is reading it.
				if first, err := c.first(stream); err != nil || first > from {
					return cmp.Or(err, ErrCompacted)
				}
			}
			if begun, from = true, r.seq+1; r.seq > last {
				break
			}
			if err := c.syncKeys(r.keys); err != nil {
				return err
			}
			if err := each(r.seq, r.data); err != nil {
				return err
			}
		}
	}
	return err
}

// syncKeys makes the keys readable as another node left them at a revision, or later.
func (c *cluster) syncKeys(revision uint64) (err error) {
	if revision == 0 || c.shelf.claimed.Load() {
		return nil
	}
	if revision > c.shelf.current().revision {
		err = c.shelf.refresh(context.Background(), revision)
	}
	c.shelf.reloadChanged()
	return err
}

func (c *cluster) readAt(seq uint64, dst []byte, offset int) error {
	record := c.cache.get(seq)
	if record == nil {
		records, err := c.read(eventStream, seq, aheadRecords, aheadBytes)
		if err != nil {
			return err
		} else if len(records) == 0 || records[0].seq != seq {
			return damagedLog("record %d cannot be found", seq)
		}
		for _, r := range records {
			c.cache.put(r.seq, r.data)
		}
		record = records[0].data
	}
	if offset+len(dst) > len(record) {
		return damagedLog("record %d is too short", seq)
	}
	copy(dst, record[offset:])
	return nil
}

func (c *cluster) state(stream string) (jetstream.StreamState, error) {
	info, err := c.info(c.stream(stream))
	if err != nil {
		return jetstream.StreamState{}, err
	}
	return info.State, nil
}

func (c *cluster) first(stream string) (uint64, error) {
	state, err := c.state(stream)
	if state.Msgs == 0 {
		return 0, err
	}
	return state.FirstSeq, nil
}

func (c *cluster) last(stream string) (uint64, error) {
	state, err := c.state(stream)
	return state.LastSeq, err
}

func (c *cluster) size(stream string) (int64, error) {
	state, err := c.state(stream)
	return int64(state.Bytes), err
}

// nextCut goes by the records' mean size, since the servers' blocks cannot be seen.
func (c *cluster) nextCut(seq uint64) (uint64, error) {
	state, err := c.state(eventStream)
	if state.Bytes == 0 {
		return 0, err
	}
	if cut := max(seq, state.FirstSeq) + max(1, cutBytes/(state.Bytes/state.Msgs)); cut <= state.LastSeq {
		return cut, nil
	}
	return 0, nil
}

// purge cannot be made conditional, so the lease is renewed just before each
// try. One that is late all the same removes only what the log calls dead.
func (c *cluster) purge(stream string, before uint64) error {
	if before <= 1 {
		return nil // to the server, 0 means everything
	}
	return c.retry(context.Background(), slowRequest, func(ctx context.Context) error {
		s, err := c.open(ctx, c.stream(stream))
		if err != nil {
			return err
		}
		if err := c.lease.renew(context.Background()); err != nil {
			return final{err}
		}
		return s.Purge(ctx, jetstream.WithPurgeSequence(before))
	})
}

func (c *cluster) acknowledged(name string) (floor uint64, err error) {
	err = c.retry(context.Background(), quickRequest, func(ctx context.Context) (err error) {
		floor, err = ackFloor(ctx, c.js, c.stream(auditStream), name)
		return err
	})
	return floor, err
}

func (c *cluster) close() error { return c.leave(false) }

// leave gives up the lease and disconnects. With clean, every commit had ended.
func (c *cluster) leave(clean bool) error {
	c.shelf.stopTending()
	c.lease.release(clean)
	c.conn.Close()
	return nil
}
