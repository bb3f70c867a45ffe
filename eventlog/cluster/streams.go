package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"ebb/eventlog/backend"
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

func (c *Store) Append(stream, subject string, seq uint64, data []byte) error {
	err := c.appendOnce(stream, subject, seq, data)
	switch {
	case errors.Is(err, errTaken) && stream == backend.Events:
		return c.lease.lose(err)
	case errors.Is(err, ErrUnreachable) && stream == backend.Events:
		return c.lease.lose(fmt.Errorf("%w: %w", backend.ErrUnknownOutcome, err))
	}
	return err
}

// appendOnce stores data as record seq. Sending it again is harmless, since the
// stream takes it only after record seq-1; and whatever is then found in its
// place settles whether it landed.
func (c *Store) appendOnce(stream, subject string, seq uint64, data []byte) error {
	unsettled := false
	err := c.retry(context.Background(), slowRequest, func(ctx context.Context) error {
		if err := c.lease.held(); err != nil {
			return permanent{err}
		}
		message := &nats.Msg{Subject: c.subject(subject), Data: data}
		if stream == backend.Events {
			message.Header = nats.Header{keysHeader: {strconv.FormatUint(c.storage.current().revision, 10)}}
		}
		_, err := c.js.PublishMsg(ctx, message, jetstream.WithExpectLastSequence(seq-1), jetstream.WithRetryAttempts(0))
		if err == nil {
			return nil
		} else if isRefusal(err) && !unsettled {
			return permanent{fmt.Errorf("writing to %s: %w", c.stream(stream), err)}
		}
		unsettled = true
		switch stored, readErr := c.fetchOne(ctx, c.stream(stream), seq); {
		case readErr != nil:
			return err
		case !bytes.Equal(stored, data):
			return permanent{fmt.Errorf("%w: %d of %s", errTaken, seq, c.stream(stream))}
		}
		return nil
	})
	if err == nil && stream == backend.Events {
		c.cache.put(seq, bytes.Clone(data))
	}
	return err
}

// read is fetch for records that are known to have landed.
func (c *Store) read(stream string, from uint64, count, bytes int) (records []fetched, err error) {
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

func (c *Store) Scan(stream string, from uint64, each backend.RecordFunc) error {
	last, err := c.Last(stream)
	begun := false
	for from = max(from, 1); err == nil && from <= last; {
		var records []fetched
		records, err = c.read(stream, from, int(min(scanRecords, last-from+1)), scanBytes)
		if len(records) == 0 {
			break
		}
		for _, r := range records {
			if begun && r.seq > from {
				// The active node may truncate a stream under a standby that is reading it.
				if first, err := c.First(stream); err != nil || first > from {
					return cmp.Or(err, backend.ErrCompacted)
				}
			}
			begun = true
			from = r.seq + 1
			if r.seq > last {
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

// ScanTolerant is Scan, since a cluster's servers check their own files.
func (c *Store) ScanTolerant(stream string, _ func(error), each backend.RecordFunc) error {
	return c.Scan(stream, 0, each)
}

// syncKeys makes the keys readable as another node left them at a revision, or later.
func (c *Store) syncKeys(revision uint64) (err error) {
	if revision == 0 || c.storage.claimed.Load() {
		return nil
	}
	if revision > c.storage.current().revision {
		err = c.storage.refresh(context.Background(), revision)
	}
	c.storage.reloadChanged()
	return err
}

func (c *Store) ReadAt(seq uint64, dst []byte, offset int) error {
	record := c.cache.get(seq)
	if record == nil {
		records, err := c.read(backend.Events, seq, aheadRecords, aheadBytes)
		if err != nil {
			return err
		} else if len(records) == 0 || records[0].seq != seq {
			return backend.DamagedLog("record %d cannot be found", seq)
		}
		for _, r := range records {
			c.cache.put(r.seq, r.data)
		}
		record = records[0].data
	}
	if offset+len(dst) > len(record) {
		return backend.DamagedLog("record %d is too short", seq)
	}
	copy(dst, record[offset:])
	return nil
}

func (c *Store) state(stream string) (jetstream.StreamState, error) {
	info, err := c.info(c.stream(stream))
	if err != nil {
		return jetstream.StreamState{}, err
	}
	return info.State, nil
}

func (c *Store) First(stream string) (uint64, error) {
	state, err := c.state(stream)
	if state.Msgs == 0 {
		return 0, err
	}
	return state.FirstSeq, nil
}

func (c *Store) Last(stream string) (uint64, error) {
	state, err := c.state(stream)
	return state.LastSeq, err
}

func (c *Store) Size() (int64, error) {
	state, err := c.state(backend.Events)
	return int64(state.Bytes), err
}

// NextCut goes by the records' mean size, since the servers' blocks cannot be seen.
func (c *Store) NextCut(seq uint64) (uint64, error) {
	state, err := c.state(backend.Events)
	if state.Bytes == 0 {
		return 0, err
	}
	step := uint64(cutBytes)
	if c.NearLimit() {
		step = min(step, state.Bytes/8) // so that what a step copies forward fits in the reserve
	}
	if cut := max(seq, state.FirstSeq) + max(1, step/(state.Bytes/state.Msgs)); cut <= state.LastSeq {
		return cut, nil
	}
	return 0, nil
}

// Purge cannot be made conditional, so the lease is renewed just before each
// try. A purge that still arrives late removes only records that compaction no longer needs.
func (c *Store) Purge(stream string, before uint64) error {
	if before <= 1 {
		return nil // to the server, 0 means everything
	}
	return c.retry(context.Background(), slowRequest, func(ctx context.Context) error {
		s, err := c.open(ctx, c.stream(stream))
		if err != nil {
			return err
		}
		if err := c.lease.renew(context.Background()); err != nil {
			return permanent{err}
		}
		return s.Purge(ctx, jetstream.WithPurgeSequence(before))
	})
}

func (c *Store) Acknowledged(name string) (floor uint64, err error) {
	err = c.retry(context.Background(), quickRequest, func(ctx context.Context) (err error) {
		floor, err = backend.AckFloor(ctx, c.js, c.stream(backend.Audit), name)
		return err
	})
	return floor, err
}
