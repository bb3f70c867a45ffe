package eventlog

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"ebb/eventlog/event"
)

// followEvery is how often a standby looks at the log and the lease.
const followEvery = 200 * time.Millisecond

// Follow gives each commit after a position as it lands, with its keys
// readable. It returns nil once this node is the active one and has given the
// last commit, which is its own and empty; Resume comes next. The embedded log
// has no other node, so there it returns at once.
//
// It waits out a cluster that is down, unless Vacant came first. After ErrCompacted, rebuild and call it again.
func (l *Log) Follow(ctx context.Context, after event.Position, each func(*event.Commit) error) error {
	c, ok := l.streams.(*cluster)
	if !ok || c.active.Load() {
		return nil
	}
	f := &follower{log: l, cluster: c, each: each, after: after}
	l.landed.Store(after.Seq)
	for {
		err := f.step(ctx)
		switch {
		case c.active.Load():
			return nil
		case f.refused != nil:
			return f.refused
		case c.lease.yield() != nil:
			return c.lease.yield()
		case errors.Is(err, ErrUnreachable) && !errors.Is(err, ErrLost):
			l.options.Log.Warn("waiting for the cluster", "error", err)
		case errors.Is(err, errTaken): // the old node got one more record in
			continue
		case err != nil:
			return err
		}
		if !sleep(ctx, followEvery) {
			return ctx.Err()
		}
	}
}

// Vacant is for a command, which must neither stand by nor displace a node
// that is at work. It returns nil if the lease is free or has run out, and
// otherwise ErrActiveElsewhere; and Follow then gives up in the same way.
func (l *Log) Vacant(ctx context.Context) error {
	c, ok := l.streams.(*cluster)
	if !ok {
		return nil
	}
	for c.lease.yields, c.lease.heard = true, time.Now(); ; {
		once, cancel := context.WithTimeout(ctx, quickRequest)
		_, free := c.lease.look(once)
		cancel()
		if err := c.lease.yield(); free || err != nil {
			return err
		}
		if !sleep(ctx, followEvery) {
			return ctx.Err()
		}
	}
}

type follower struct {
	log     *Log
	cluster *cluster
	each    func(*event.Commit) error
	refused error // by each
	// after is the end of the last commit given, and end that of the last record, which may be a part.
	after, end event.Position
}

func (f *follower) step(ctx context.Context) error {
	won := f.cluster.lease.contest(ctx)
	if !won {
		// So that keys which the active node has destroyed leave this node's memory too.
		once, cancel := context.WithTimeout(ctx, quickRequest)
		defer cancel()
		if f.cluster.shelf.reread(once, 0) != nil {
			return nil
		}
	}
	if err := f.catchUp(ctx); err != nil || !won {
		return err
	}
	return f.takeOver(ctx)
}

func (f *follower) catchUp(ctx context.Context) error {
	c := f.cluster
	if err := c.syncKeys(c.shelf.current().revision); err != nil {
		return err
	}
	last, err := c.last(eventStream)
	if err != nil || last <= f.end.Seq && f.end.Seq >= f.after.Seq {
		return err
	}
	end, err := f.log.Replay(f.after, func(commit *event.Commit) error {
		if f.refused = f.each(commit); f.refused != nil {
			return f.refused
		}
		f.after = commit.End
		f.log.landed.Store(f.after.Seq)
		return ctx.Err()
	})
	if err == nil {
		f.end = end
	}
	return err
}

// takeOver fences out the last active node: a record of this node's takes the
// place that the other's next must have, and so does a revision of the key
// table. Each is read first and written after a renewal, so that a node frozen
// in here cannot in turn fence out its successor.
func (f *follower) takeOver(ctx context.Context) error {
	c := f.cluster
	if err := c.lease.renew(ctx); err != nil {
		return err
	}
	// The random text keeps two nodes from taking each other's record for their own.
	record, err := event.Encode(append(make([]byte, headerSize), rand.Text()...), f.log.options.Now().UnixMilli(), nil)
	if err != nil {
		return err
	}
	end := f.end
	if err := appendParts(fence{c}, record, &end); err != nil {
		return err
	}
	if err := c.shelf.claim(ctx); err != nil {
		return err
	}
	if err := f.catchUp(ctx); err != nil {
		return err
	}
	if f.after != end {
		return c.lease.lose(errTaken)
	}
	c.active.Store(true)
	c.shelf.tend()
	return nil
}

// fence is the streams for a record that may lose its place without the lease being lost.
type fence struct{ *cluster }

func (f fence) append(stream, subject string, seq uint64, data []byte) error {
	return f.place(stream, subject, seq, data)
}

// Standby reports whether the log is on a cluster, and this node has yet to become the active one.
func (l *Log) Standby() bool {
	c, ok := l.streams.(*cluster)
	return ok && !c.active.Load()
}

// Lost is closed when this node stops being the active one. It can then only
// be closed, and opened again as a standby. For the embedded log it is nil.
func (l *Log) Lost() <-chan struct{} {
	if c, ok := l.streams.(*cluster); ok {
		return c.lease.gone.Done()
	}
	return nil
}

// Leading renews the lease, and returns nil if no other node can become the
// active one within two seconds. Call it just before destroying something that
// is outside the log. Otherwise it returns ErrStandby or ErrLost.
func (l *Log) Leading(ctx context.Context) error {
	if c, ok := l.streams.(*cluster); ok {
		return c.lease.renew(ctx)
	}
	return nil
}

// StillLeading is Leading for what is done too often to ask the cluster each
// time: it asks only if the last renewal is old, as it is after a freeze.
func (l *Log) StillLeading(ctx context.Context) error {
	c, ok := l.streams.(*cluster)
	if !ok {
		return nil
	}
	if sure := c.lease.sure.Load(); sure != nil && time.Now().Before(*sure) {
		return c.lease.held()
	}
	return c.lease.renew(ctx)
}

// Disconnect makes whatever waits for the cluster fail at once. It is for a node that has lost the lease.
func (l *Log) Disconnect() {
	if c, ok := l.streams.(*cluster); ok {
		c.conn.Close()
	}
}

// ArchiveMark returns the name of the file that marks the archive folder which
// the nodes share, or "" if none is recorded.
func (l *Log) ArchiveMark(ctx context.Context) (name string, err error) {
	c, ok := l.streams.(*cluster)
	if !ok {
		return "", nil
	}
	err = c.retry(ctx, quickRequest, func(ctx context.Context) error {
		value, _, err := c.archiveMark().get(ctx)
		name = string(value)
		return err
	})
	return name, err
}

// SetArchiveMark records that name. It can be done once, on a cluster.
func (l *Log) SetArchiveMark(ctx context.Context, name string) error {
	_, err := l.streams.(*cluster).archiveMark().swap(ctx, 0, []byte(name))
	return err
}

func (c *cluster) archiveMark() cell { return cell{c.link, "archive", quickRequest} }

// ErasurePending reports whether some server may still hold what opens keys
// that were destroyed. The active node keeps at it until none does.
func (l *Log) ErasurePending() bool {
	c, ok := l.streams.(*cluster)
	return ok && c.shelf.pending.Load()
}
