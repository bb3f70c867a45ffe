package eventlog

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"ebb/eventlog/disk"
	"ebb/eventlog/keys"
)

// clusterFile names the log on a cluster that a data folder's projections were made from.
const clusterFile = "cluster"

// ErrOtherLog means that the data folder belongs to another log than the one configured.
var ErrOtherLog = errors.New("the data folder belongs to another log")

// followed returns the name and the id of the folder's log on a cluster, if it has one.
func (f *folder) followed() (name, id string, err error) {
	text, err := os.ReadFile(f.path(clusterFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", "", nil
	}
	name, id, _ = strings.Cut(strings.TrimSpace(string(text)), " ")
	return name, id, err
}

// belongs refuses a folder that was made for another kind of log, or another name.
func (f *folder) belongs(to *Cluster) error {
	name, _, err := f.followed()
	_, noKeys := os.Stat(f.path(keysDir))
	switch {
	case err != nil:
		return err
	case to == nil && name != "":
		return fmt.Errorf("%w: %s follows %q on a cluster; put `log` back in ebb.yaml, or move the folder aside and restore a backup", ErrOtherLog, f.dir, name)
	case to != nil && noKeys == nil:
		return fmt.Errorf("%w: %s holds an embedded log; to move it to the cluster, back it up without `log` in ebb.yaml, move the folder aside and restore", ErrOtherLog, f.dir)
	case to != nil && name != "" && name != to.Name:
		return fmt.Errorf("%w: %s follows %q, and log.name is %q; put the name back, or move the folder aside", ErrOtherLog, f.dir, name, to.Name)
	}
	return nil
}

// openCluster connects, and founds the log if the cluster does not have it.
func (l *Log) openCluster() (err error) {
	k, err := connect(*l.options.Cluster, l.options.Log)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			k.conn.Close()
		}
	}()
	if err := k.checkServers(); err != nil {
		return err
	}
	if err := k.ensureStreams(); err != nil {
		return err
	}
	c := &cluster{link: k, lease: newLease(k), cache: recordCache{records: map[uint64][]byte{}}}
	c.shelf, l.streams = newStreamShelf(k, c.lease), c
	// In this order, since another node writes the root keys and then its first record.
	last, err := c.last(eventStream)
	if err != nil {
		return err
	}
	if err := c.shelf.refresh(context.Background(), 0); err != nil {
		return err
	}
	_, id, err := l.folder.followed()
	if err != nil {
		return err
	} else if id != "" && id != c.shelf.current().ID {
		return fmt.Errorf("%w: this cluster does not hold the log %q that %s was made from; check log.urls, or move the folder aside", ErrOtherLog, k.Name, l.folder.dir)
	}
	err = l.openKeys(c.shelf, last == 0)
	if errors.Is(err, errOvertaken) {
		if err = c.shelf.refresh(context.Background(), 1); err == nil {
			err = l.openKeys(c.shelf, false)
		}
	}
	if err != nil {
		return err
	}
	c.shelf.reload = l.Keys.Reload
	if id != "" {
		return nil
	}
	return disk.Replace(l.folder.path(clusterFile), fmt.Appendln(nil, k.Name, c.shelf.current().ID))
}

func (l *Log) openKeys(shelf keys.Shelf, create bool) (err error) {
	if l.Keys, err = keys.Open(shelf, l.options.Ring); err != nil {
		return err
	}
	l.Root, err = l.Keys.Root(create)
	return err
}

func (k *link) ensureStreams() error {
	configs := []jetstream.StreamConfig{k.bucketConfig()}
	for name, subject := range map[string]string{eventStream: eventSubject, auditStream: auditSubjects, keysStream: "ebb.keys.*"} {
		configs = append(configs, jetstream.StreamConfig{
			Name: k.stream(name), Subjects: []string{k.subject(subject)}, Replicas: k.Replicas, DenyDelete: true, AllowDirect: true,
		})
	}
	var all errgroup.Group
	for _, config := range configs {
		all.Go(func() error {
			ctx, cancel := context.WithTimeout(context.Background(), quickRequest)
			defer cancel()
			if stream, err := k.open(ctx, config.Name); err == nil {
				return checkStream(stream.CachedInfo().Config, config)
			}
			info, err := k.create(config)
			if err != nil {
				return err
			}
			return checkStream(info.Config, config)
		})
	}
	return all.Wait()
}
