package file

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"sync"
	"syscall"
	"time"

	"ebb/engine/connection/filesystem"
	"ebb/engine/connector"
	"ebb/engine/template"
	"ebb/eventlog/crash"
	"ebb/eventlog/disk"
	"ebb/eventlog/wait"
)

const (
	window      = 512
	renameAgain = time.Second
	// recoverWait is how long a start waits for a server that does not answer, before it goes on without it.
	recoverWait = 5 * time.Second
)

// Destination writes each delivery as a file, or each batch.
type Destination struct {
	settings DestinationSettings
	options  connector.DestinationOptions
	fs       FileSystem
	prefix   string // of this destination's stages; others may share the folder
	name     template.Template

	mu          sync.Mutex // shared with retry
	committed   func(message uint64, n int) bool
	unsettled   bool    // the folder may hold stages that only the log can settle
	unpublished []stage // committed, and not yet durable under their names
	batch       batch
	joining     bool // the folder holds the parts of a batch that has ended
	retry       *time.Timer
	failures    int // of settle, in a row
	outage      connector.Outage
}

// Open touches nothing: the folder is made when it is first needed.
func (c DestinationSettings) Open(o connector.DestinationOptions) (connector.Destination, error) {
	files, err := openFileSystem(c.Remote)
	if err != nil {
		return nil, err
	}
	name := c.Name
	if c.Batch != nil {
		name = cmp.Or(name, "{date}-{time}"+o.Format.Extension)
	}
	owner := sha256.Sum256([]byte(o.Channel + "/" + o.Name))
	return &Destination{
		settings: c, options: o, fs: files, outage: connector.Outage{Options: o},
		prefix: fmt.Sprintf(".ebb-%x-", owner[:8]), name: template.Parse(name),
	}, nil
}

// Window is the number of deliveries that share one commit.
func (d *Destination) Window() int { return window }

// Send stages the files, commits, and renames them. A stop before the commit leaves stages that Recover
// deletes, and the deliveries are sent again; a stop after it leaves stages that Recover renames.
func (d *Destination) Send(ctx context.Context, deliveries []connector.Delivery, commit func([]connector.Outcome) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var staged []stage
	try := func(part []connector.Delivery, outcomes []connector.Outcome) {
		staged = nil
		// Earlier files go first: that keeps the order, and a replay cannot overwrite a committed stage.
		if err := d.settle(ctx); err != nil {
			outcomes[0] = d.writeFailure(err)
			return
		}
		staged = d.stage(ctx, part, outcomes)
		if staged != nil {
			d.outage.End()
			crash.At("file.staged")
		}
	}
	return connector.ByWindow(ctx, window, deliveries, func(outcomes []connector.Outcome) error {
		if err := commit(outcomes); err != nil {
			d.unsettled = true
			return err
		}
		if staged == nil {
			return nil
		}
		crash.At("file.committed")
		if d.settings.Batch == nil {
			d.unpublished = staged
			_ = d.settle(context.WithoutCancel(ctx)) // they are delivered all the same: it raises the alarm and tries again
		}
		return nil
	}, try)
}

// writeFailure also raises the alarm of a server, whose errors name no file.
func (d *Destination) writeFailure(err error) connector.Outcome {
	if _, remote := errors.AsType[*filesystem.Error](err); remote {
		d.outage.Raise(err)
	}
	outcome := connector.Unreachable(err)
	switch {
	case errors.Is(err, filesystem.ErrLogin):
		outcome.Code = "login-refused"
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		outcome.Code = "disk-full"
	case errors.Is(err, fs.ErrPermission):
		outcome.Code = "permission-denied"
	case outcome.Code == "network":
		outcome.Code = "write-failed"
	}
	return outcome
}

// Recover publishes each staged file whose delivery is in the log, and discards the rest.
func (d *Destination) Recover(committed func(message uint64, n int) bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.committed, d.unsettled = committed, true
	if d.settings.Remote != nil {
		ctx, cancel := context.WithTimeout(context.Background(), recoverWait)
		err := d.fs.Sync(ctx, d.settings.Dir)
		cancel()
		if filesystem.IsOutage(err) {
			return d.retryAfter(err)
		}
	}
	err := d.settle(context.Background())
	if err == nil {
		d.options.Alarm(connector.AlarmUnpublished, "") // which stays when a destination closes with stages left
	}
	return err
}

// Close tries once more to publish what is committed. What it cannot is left for Recover.
func (d *Destination) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.endBatch()
	var err error
	if d.hasUnpublished() {
		err = d.settle(context.Background())
	}
	if d.retry != nil {
		d.retry.Stop()
	}
	d.unpublished = nil
	d.joining = false
	d.committed = nil
	return errors.Join(err, d.fs.Close())
}

// hasUnpublished reports whether something that counts as delivered is not yet under its name.
func (d *Destination) hasUnpublished() bool { return len(d.unpublished) > 0 || d.joining }

// settle publishes what is committed, in order. If it cannot, it keeps trying by itself.
func (d *Destination) settle(ctx context.Context) error {
	if d.retry != nil {
		d.retry.Stop()
	}
	if err := d.publish(ctx); err != nil {
		return d.retryAfter(err)
	}
	if d.retry != nil {
		d.retry, d.failures = nil, 0
		d.options.Alarm(connector.AlarmUnpublished, "")
	}
	return nil
}

// mayHaveUnpublished reports whether a server, which could not be asked, may have stages that count as delivered.
func (d *Destination) mayHaveUnpublished() bool {
	return d.settings.Remote != nil && d.unsettled && d.committed != nil
}

// retryAfter sets the next try of settle, if anything may wait for one, and returns err.
func (d *Destination) retryAfter(err error) error {
	if !d.hasUnpublished() && !d.mayHaveUnpublished() {
		return err
	}
	if d.hasUnpublished() {
		d.options.Alarm(connector.AlarmUnpublished, fmt.Sprintf("cannot give delivered files their names in %s: %v; "+
			"mend the folder and they will appear", where(d.settings.Remote, d.settings.Dir), disk.WithoutPath(err)))
	} else if filesystem.IsOutage(err) {
		d.outage.Raise(err)
	}
	d.failures++
	pause := renameAgain
	if d.settings.Remote != nil {
		pause = wait.Backoff(d.failures, renameAgain, time.Minute)
	}
	d.retry = time.AfterFunc(pause, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if (d.hasUnpublished() || d.mayHaveUnpublished()) && d.settle(context.Background()) == nil {
			d.outage.End()
		}
	})
	return err
}

func (d *Destination) publish(ctx context.Context) error {
	if len(d.unpublished) > 0 {
		if err := d.rename(ctx, d.unpublished); err != nil {
			return err
		}
		d.unpublished = nil
	}
	if d.unsettled && d.committed != nil {
		if err := d.sortStages(ctx); err != nil {
			return err
		}
		return d.publish(ctx)
	}
	if !d.joining {
		return nil
	}
	err := d.join(ctx)
	d.joining = err != nil
	return err
}

// sortStages asks the log about each stage in the folder, and removes those that were not committed.
func (d *Destination) sortStages(ctx context.Context) error {
	found, err := d.stages(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		d.unsettled = false
		return nil
	}
	if err != nil {
		return err
	}
	var keep []stage
	parts := false
	for _, s := range found {
		committed, err := d.isCommitted(ctx, s)
		switch {
		case err != nil:
		case !committed:
			err = d.fs.Remove(ctx, d.path(s))
		case s.message == 0:
			parts = true
		default:
			keep = append(keep, s)
		}
		if err != nil {
			return err
		}
	}
	// A process that was killed may have renamed its stages without flushing the folder.
	if err := d.fs.Sync(ctx, d.settings.Dir); err != nil {
		return err
	}
	d.unpublished, d.unsettled = keep, false
	d.joining = d.joining || parts && d.batch.parts == 0 // unless they belong to a batch that goes on
	return nil
}

func (d *Destination) rename(ctx context.Context, stages []stage) error {
	root := d.settings.Dir
	subfolders := map[string]bool{}
	for _, s := range stages {
		folder, name := path.Split(cmp.Or(s.name, s.String()+d.options.Format.Extension))
		dir := path.Join(root, folder)
		if folder != "" && !subfolders[dir] {
			// A folder that is away must not be made anew, or its stages would pass for renamed.
			if err := d.fs.Sync(ctx, root); err != nil {
				return err
			}
			if err := d.fs.MkdirAll(ctx, dir); err != nil {
				return err
			}
			subfolders[dir] = true
		}
		// A stage that is gone was renamed by an earlier try. If the folder is gone, the sync says so.
		if _, err := move(ctx, d.fs, d.path(s), dir, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for dir := range subfolders {
		if err := d.fs.Sync(ctx, dir); err != nil {
			return err
		}
	}
	if err := d.fs.Sync(ctx, root); err != nil {
		return err
	}
	crash.At("file.renamed")
	return nil
}
