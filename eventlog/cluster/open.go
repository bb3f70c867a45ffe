package cluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"ebb/eventlog/backend"
	"ebb/eventlog/disk"
	"ebb/eventlog/keys"
)

// MarkFile, in a data folder, names the log on a cluster that the folder's projections were made from.
const MarkFile = "cluster"

// ErrOtherLog means that the data folder belongs to another log than the one configured.
var ErrOtherLog = errors.New("the data folder belongs to another log")

// Store is a backend.Backend on a cluster.
type Store struct {
	*client
	lease   *lease
	storage *keyStorage
	keys    *keys.Store
	cache   recordCache
	// active is set once this node has fenced out the last one and read all that it wrote.
	active atomic.Bool

	room          room
	stopMeasuring func()
}

// Followed returns the name and the id of a data folder's log on a cluster, if it has one.
func Followed(dir string) (name, id string, err error) {
	text, err := os.ReadFile(filepath.Join(dir, MarkFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", "", nil
	}
	name, id, _ = strings.Cut(strings.TrimSpace(string(text)), " ")
	return name, id, err
}

// Open connects as a standby, and creates the log if the cluster does not have it. dir is the node's data folder.
func Open(settings Settings, dir string, ring keys.Ring, log *slog.Logger) (*Store, error) {
	connected, err := connect(settings, log)
	if err != nil {
		return nil, err
	}
	c := &Store{client: connected, lease: newLease(connected), cache: recordCache{records: map[uint64][]byte{}}}
	c.storage = newKeyStorage(connected, c.lease)
	answers, all, err := c.askServers(context.Background())
	if err == nil {
		err = c.prepare(dir, ring, answers, all)
	}
	if err != nil {
		c.conn.Close()
		return nil, err
	}
	c.watchRoom(answers)
	return c, nil
}

func (c *Store) prepare(dir string, ring keys.Ring, answers []*server.Varz, all bool) error {
	if !all {
		c.log.Warn("sync_interval could not be checked on every NATS server: it must be `always`",
			"checked", len(answers), "needs", varzSubject)
	}
	if err := c.checkServers(answers); err != nil {
		return err
	}
	if err := c.ensureStreams(); err != nil {
		return err
	}
	// In this order, since another node writes the root keys and then its first record.
	last, err := c.Last(backend.Events)
	if err != nil {
		return err
	}
	if err := c.storage.refresh(context.Background(), 0); err != nil {
		return err
	}
	_, id, err := Followed(dir)
	if err != nil {
		return err
	}
	if id != "" && id != c.storage.current().ID {
		return fmt.Errorf("%w: this cluster does not hold the log %q that %s was made from; "+
			"check log.urls, or move the folder aside", ErrOtherLog, c.Name, dir)
	}
	err = c.openKeys(ring, last == 0)
	if errors.Is(err, errOvertaken) {
		if err = c.storage.refresh(context.Background(), 1); err == nil {
			err = c.openKeys(ring, false)
		}
	}
	if err != nil || id != "" {
		return err
	}
	return disk.Replace(filepath.Join(dir, MarkFile), fmt.Appendln(nil, c.Name, c.storage.current().ID))
}

func (c *Store) openKeys(ring keys.Ring, create bool) (err error) {
	if c.keys, err = keys.Open(c.storage, ring); err != nil {
		return err
	}
	c.storage.reload = c.keys.Reload
	_, err = c.keys.Root(create)
	return err
}

func (c *client) ensureStreams() error {
	configs := []jetstream.StreamConfig{c.bucketConfig()}
	subjects := map[string]string{
		backend.Events: backend.EventSubject, backend.Audit: backend.AuditSubjects, keysStream: "ebb.keys.*",
	}
	for name, subject := range subjects {
		configs = append(configs, jetstream.StreamConfig{
			Name: c.stream(name), Subjects: []string{c.subject(subject)}, Replicas: c.Replicas,
			DenyDelete: true, AllowDirect: true,
		})
	}
	var all errgroup.Group
	for _, config := range configs {
		all.Go(func() error {
			ctx, cancel := context.WithTimeout(context.Background(), quickRequest)
			defer cancel()
			if stream, err := c.open(ctx, config.Name); err == nil {
				return checkStream(stream.CachedInfo().Config, config)
			}
			info, err := c.create(config)
			if err != nil {
				return err
			}
			return checkStream(info.Config, config)
		})
	}
	return all.Wait()
}

// The methods below are those of backend.Backend.

func (c *Store) Keys() *keys.Store { return c.keys }
func (c *Store) Fault() error      { return nil }
func (c *Store) Begin() error      { return nil }

// Recover cannot undo a write: the node has lost the lease with it, and the next one reads what landed.
func (c *Store) Recover() error { return ErrLost }

// Close gives up the lease and disconnects.
func (c *Store) Close(clean bool) error {
	c.stopMeasuring()
	c.storage.stopRetrying()
	c.lease.release(clean)
	c.conn.Close()
	return nil
}
