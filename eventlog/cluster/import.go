package cluster

import (
	"context"
	"fmt"

	"ebb/eventlog/backend"
	"ebb/eventlog/keys"
	"ebb/eventlog/wait"
)

// Import fills a log that has never had a record: with the records that
// copyRecords appends, and then with key files. The root keys go last, so that
// nothing opens a log that is part-way.
func (c *Store) Import(ctx context.Context, files keys.Storage, copyRecords func() error) error {
	if err := c.claimEmpty(ctx); err != nil {
		return err
	}
	if err := c.fill(files, copyRecords); err != nil {
		return fmt.Errorf("copying to the cluster, where the streams of %q must be deleted before another try: %w", c.Name, err)
	}
	return nil
}

func (c *Store) fill(files keys.Storage, copyRecords func() error) error {
	numbers, err := files.List()
	if err != nil {
		return err
	}
	if err := c.storage.Remove(numbers[len(numbers)-1]); err != nil {
		return err
	}
	if err := copyRecords(); err != nil {
		return err
	}
	for _, number := range numbers {
		data, err := files.Load(number)
		if err != nil {
			return err
		}
		if err := c.storage.Replace(number, data); err != nil {
			return err
		}
	}
	return nil
}

// claimEmpty makes this node the one writer of a log that has never had a record.
func (c *Store) claimEmpty(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, outage)
	defer cancel()
	for won := false; ; won = c.lease.tryAcquire(ctx) {
		if last, err := c.Last(backend.Events); err != nil {
			return err
		} else if last > 0 {
			return fmt.Errorf("%w: the cluster has a log named %q", backend.ErrNotEmpty, c.Name)
		}
		if won {
			return c.storage.claim(ctx)
		}
		if !wait.Sleep(ctx, retryPause) {
			return backend.ErrLocked
		}
	}
}
