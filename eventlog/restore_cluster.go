package eventlog

import (
	"context"
	"errors"
	"fmt"
	"os"

	"ebb/eventlog/keys"
)

// upload moves the staged log and keys to a cluster that has no record under
// this name. The root keys go last, so that nothing opens a log that is part-way.
func (r *Restoration) upload(ctx context.Context) (err error) {
	from, _, err := Inspect(r.Staged)
	if err != nil {
		return err
	}
	defer from.Close()
	to := &Log{options: r.options, folder: r.folder}
	if err := to.openCluster(); err != nil {
		return err
	}
	c := to.streams.(*cluster)
	defer func() { err = errors.Join(err, c.leave(err == nil)) }()
	if err := c.claimEmpty(ctx); err != nil {
		return err
	}

	files, err := from.Keys.Files()
	if err != nil {
		return err
	}
	shelf, root := keys.Folder(from.folder.path(keysDir)), files[len(files)-1]
	copyFile := func(number uint64) error {
		data, err := shelf.Load(number)
		if err != nil {
			return err
		}
		return c.shelf.Replace(number, data)
	}
	steps := []func() error{
		func() error { return c.shelf.Remove(root) },
		func() error { return copyStream(ctx, from.streams, c, eventStream) },
		func() error { return copyStream(ctx, from.streams, c, auditStream) },
	}
	for _, number := range files {
		steps = append(steps, func() error { return copyFile(number) })
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return fmt.Errorf("copying to the cluster, where the streams of %q must be deleted before another try: %w", c.Name, err)
		}
	}
	return errors.Join(from.Keys.Discard(1), from.Keys.Discard(keys.FirstExtra),
		os.RemoveAll(from.folder.path(keysDir)), os.RemoveAll(from.folder.path(logDir)), os.RemoveAll(from.folder.path(stoppedFile)))
}

// claimEmpty makes this node the one writer of a log that has never had a record.
func (c *cluster) claimEmpty(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, outage)
	defer cancel()
	for won := false; ; won = c.lease.contest(ctx) {
		if last, err := c.last(eventStream); err != nil {
			return err
		} else if last > 0 {
			return fmt.Errorf("%w: the cluster has a log named %q", ErrNotEmpty, c.Name)
		}
		if won {
			return c.shelf.claim(ctx)
		}
		if !sleep(ctx, retryPause) {
			return ErrLocked
		}
	}
}

// copyStream copies records to an empty stream, with their numbers.
func copyStream(ctx context.Context, from, to streams, stream string) error {
	first, err := from.first(stream)
	if err == nil && first > 1 {
		err = to.purge(stream, first) // which is where an empty stream then starts
	}
	if err != nil {
		return err
	}
	return scanThrough(ctx, from, stream, ToTheEnd, func(seq uint64, data []byte) error {
		if stream == auditStream {
			return appendEntry(to, data)
		}
		return to.append(stream, eventSubject, seq, data)
	})
}
