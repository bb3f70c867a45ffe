package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/s2"

	"ebb/eventlog/keys"
)

// keyStorage is a keys.Remote on a cluster.
type keyStorage struct {
	*client
	lease *lease
	entry kvEntry

	table    atomic.Pointer[table]
	swapping sync.Mutex // held across a write of the table

	// claimed is set once this node alone writes the table, which it then never reads again.
	claimed atomic.Bool
	// reload is told which key files another node has changed.
	reload func(numbers []uint64)

	mu      sync.Mutex
	changed map[uint64]struct{}

	forgetting   sync.Mutex
	pending      atomic.Bool
	stopRetrying func()
}

func newKeyStorage(c *client, lease *lease) *keyStorage {
	s := &keyStorage{
		client: c, lease: lease, entry: kvEntry{c, "keys", slowRequest},
		changed: map[uint64]struct{}{}, stopRetrying: func() {},
	}
	s.table.Store(&table{Version: tableVersion, ID: rand.Text(), files: map[uint64]storedFile{}})
	return s
}

func (s *keyStorage) fileSubject(number uint64) string {
	return fmt.Sprintf("%s.keys.%x", s.Name, number)
}

func (s *keyStorage) List() ([]uint64, error) {
	return slices.Sorted(maps.Keys(s.current().files)), nil
}

func (s *keyStorage) Samples() []uint64 {
	byMaster := map[string]uint64{}
	for number, file := range s.current().files {
		byMaster[file.Master] = number
	}
	return slices.Collect(maps.Values(byMaster))
}

func (s *keyStorage) Header(number uint64) ([]byte, error) {
	data, err := s.Load(number)
	return data[:min(len(data), keys.HeaderSize)], err
}

func (s *keyStorage) Load(number uint64) ([]byte, error) {
	var file storedFile
	var sealed []byte
	err := s.retry(context.Background(), slowRequest, func(ctx context.Context) (err error) {
		if file = s.current().files[number]; file.Seq == 0 {
			return permanent{fs.ErrNotExist}
		}
		sealed, err = s.fetchOne(ctx, s.stream(keysStream), file.Seq)
		if errors.Is(err, errNotThere) && s.claimed.Load() {
			if lost := s.lease.held(); lost != nil {
				return permanent{lost}
			}
		} else if errors.Is(err, errNotThere) {
			// The active node may have written a newer version.
			err = errors.Join(err, s.reread(ctx, 0))
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", keys.FileName(number), err)
	}
	packed, err := file.Key.Open(number, sealed)
	if err != nil {
		return nil, fmt.Errorf("%w: %s", keys.ErrDamaged, keys.FileName(number))
	}
	return s2.Decode(nil, packed)
}

// writable lets the active node write. It also lets any node make the first write of a new log, since of two that
// try at once, one gets errOvertaken.
func (s *keyStorage) writable() error {
	switch {
	case s.claimed.Load():
		return s.lease.held()
	case s.current().revision == 0:
		return nil
	}
	return ErrStandby
}

func (s *keyStorage) Replace(number uint64, data []byte) (err error) {
	if err := s.writable(); err != nil {
		return err
	}
	var first seal
	if s.current().revision == 0 {
		if first, err = s.newSeal(1); err != nil {
			return err
		}
	}
	file := storedFile{Key: randomKey(), Master: keys.MasterOf(number, data)}
	sealed := file.Key.Seal(nil, number, s2.Encode(nil, data))
	// A copy that lands twice, or late, is named by no table and is purged with the next version.
	file.Seq, err = s.publish(s.lease.lost, s.fileSubject(number), sealed)
	if err != nil {
		return errors.Join(s.writable(), fmt.Errorf("writing %s: %w", keys.FileName(number), err))
	}
	var replaced bool
	err = s.change(func(t *table) {
		if t.revision == 0 {
			t.Seal = first
		}
		_, replaced = t.files[number]
		t.files[number] = file
		t.Stale = t.Stale || replaced
	})
	if err == nil && replaced {
		s.free(number, file.Seq)
	}
	return err
}

func (s *keyStorage) Overwrite(number uint64, data []byte) error { return s.Replace(number, data) }

func (s *keyStorage) Remove(number uint64) error {
	if err := s.writable(); err != nil {
		return err
	}
	last := s.current().files[number].Seq
	err := s.change(func(t *table) {
		delete(t.files, number)
		t.Stale = true
	})
	if err == nil {
		s.free(number, last+1)
	}
	return err
}

// free gives back the space of a file's versions before a record. No table
// names them again, so this is safe however late it comes; and forgetting does
// not depend on it, so nothing waits for the answer.
func (s *keyStorage) free(number, before uint64) {
	request := fmt.Appendf(nil, `{"filter":%q,"seq":%d}`, s.fileSubject(number), before)
	_ = s.conn.PublishRequest("$JS.API.STREAM.PURGE."+s.stream(keysStream), s.conn.NewInbox(), request)
}
