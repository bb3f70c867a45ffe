package cluster

import (
	"context"
	"errors"
	"time"

	"ebb/eventlog/backend"
	"ebb/eventlog/wait"
)

// followEvery is how often a standby looks at the log and the lease.
const followEvery = 200 * time.Millisecond

// Follow implements backend.Backend. It waits for a cluster that is down, unless Vacant was called first.
func (c *Store) Follow(ctx context.Context, f backend.Follower) error {
	for !c.active.Load() {
		err := c.followOnce(ctx, f)
		switch {
		case c.active.Load():
			return nil
		case c.lease.reasonToGiveUp() != nil:
			return c.lease.reasonToGiveUp()
		case errors.Is(err, ErrUnreachable) && !errors.Is(err, ErrLost):
			c.log.Warn("waiting for the cluster", "error", err)
		case errors.Is(err, ErrFull) && !errors.Is(err, ErrLost) && !c.lease.noStandby: // Full shows it meanwhile
		case errors.Is(err, errTaken) && !errors.Is(err, ErrLost): // the old node got one more record in
			continue
		case err != nil:
			return err
		}
		if !wait.Sleep(ctx, followEvery) {
			return ctx.Err()
		}
	}
	return nil
}

func (c *Store) followOnce(ctx context.Context, f backend.Follower) error {
	won := c.lease.tryAcquire(ctx)
	if !won {
		// So that keys which the active node has destroyed leave this node's memory too.
		once, cancel := context.WithTimeout(ctx, quickRequest)
		defer cancel()
		if c.storage.reread(once, 0) != nil {
			return nil
		}
	}
	if _, err := c.catchUp(ctx, f); err != nil || !won {
		return err
	}
	return c.takeOver(ctx, f)
}

func (c *Store) catchUp(ctx context.Context, f backend.Follower) (uint64, error) {
	if err := c.syncKeys(c.storage.current().revision); err != nil {
		return 0, err
	}
	return f.CatchUp(ctx)
}

// takeOver makes every later write by the last active node fail. It writes the next record of the log and the next
// revision of the key table, which that node's compare-and-set then finds taken. Each is read first and written after
// a renewal of the lease, so that a node which is frozen in here cannot later do the same to its successor.
func (c *Store) takeOver(ctx context.Context, f backend.Follower) error {
	if err := c.lease.renew(ctx); err != nil {
		return err
	}
	// Not with Append: this record may lose its place without the lease being lost.
	fence, err := f.Fence(c.appendOnce)
	if err != nil {
		return err
	}
	if err := c.storage.claim(ctx); err != nil {
		return err
	}
	last, err := c.catchUp(ctx, f)
	if err != nil {
		return err
	}
	if last != fence {
		return c.lease.lose(errTaken)
	}
	c.active.Store(true)
	c.storage.retryErasures()
	return nil
}

// The methods below are those of backend.Node.

func (c *Store) Vacant(ctx context.Context) error {
	c.lease.noStandby = true
	c.lease.lastRead = time.Now()
	for {
		once, cancel := context.WithTimeout(ctx, quickRequest)
		_, free := c.lease.read(once)
		cancel()
		if err := c.lease.reasonToGiveUp(); free || err != nil {
			return err
		}
		if !wait.Sleep(ctx, followEvery) {
			return ctx.Err()
		}
	}
}

func (c *Store) Standby() bool                     { return !c.active.Load() }
func (c *Store) Unclean() bool                     { return c.lease.unclean }
func (c *Store) Lost() <-chan struct{}             { return c.lease.lost.Done() }
func (c *Store) Leading(ctx context.Context) error { return c.lease.renew(ctx) }
func (c *Store) Disconnect()                       { c.conn.Close() }
func (c *Store) ErasurePending() bool              { return c.storage.pending.Load() }

func (c *Store) StillLeading(ctx context.Context) error {
	if until := c.lease.validUntil.Load(); until != nil && time.Now().Before(*until) {
		return c.lease.held()
	}
	return c.lease.renew(ctx)
}

func (c *Store) ArchiveMark(ctx context.Context) (name string, err error) {
	err = c.retry(ctx, quickRequest, func(ctx context.Context) error {
		value, _, err := c.archiveMark().get(ctx)
		name = string(value)
		return err
	})
	return name, err
}

func (c *Store) SetArchiveMark(ctx context.Context, name string) error {
	_, err := c.archiveMark().swap(ctx, 0, []byte(name))
	return err
}

func (c *Store) archiveMark() kvEntry { return kvEntry{c.client, "archive", quickRequest} }

func (c *Store) Serve(backend.Subscribers) error {
	return errors.New("subscribers of a log on a cluster connect to the cluster itself: remove `nats` from ebb.yaml")
}
