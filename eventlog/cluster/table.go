package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/vmihailenco/msgpack/v5"

	"ebb/eventlog/backend"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// A server keeps whatever it was ever sent, in its Raft log if nowhere else,
// until the whole stream is deleted. So keys lie on a cluster in three layers:
//
//	stream KEYS        each version of a key file, encrypted under a key of its own
//	the table, in KV   the record and the key of each file's newest version, encrypted under the seal
//	stream SEAL_n_…    the seal: one key, and nothing else
//
// To forget is to write the table under a new seal and delete the old seal's
// stream, which leaves no way to the keys of older versions. That is one
// small stream to create and delete, however many files have changed.
const (
	keysStream   = "KEYS"
	tableVersion = 1
)

// table says where the key files are. It is never changed once it is shared.
type table struct {
	Version int `msgpack:"v"`
	// ID tells this log from any other, even of the same name.
	ID   string `msgpack:"id"`
	Seal seal   `msgpack:"seal"`
	// Stale is set if the seal also opens an older version of some file.
	Stale bool `msgpack:"stale"`
	// Unconfirmed names the servers that are not known to have deleted every earlier seal.
	Unconfirmed []string `msgpack:"owing"`
	// Sealed is the field files, encrypted under the seal.
	Sealed []byte `msgpack:"files"`

	files    map[uint64]storedFile
	revision uint64
}

type seal struct {
	Number  uint64   `msgpack:"n"`
	Stream  string   `msgpack:"stream"`
	Servers []string `msgpack:"servers"`

	key keys.Key
}

type storedFile struct {
	Seq    uint64   `msgpack:"s"`
	Key    keys.Key `msgpack:"c"`
	Master string   `msgpack:"m"`
}

func randomKey() (key keys.Key) {
	_, _ = rand.Read(key[:]) // never fails
	return key
}

func (s *keyStorage) current() *table { return s.table.Load() }

// reread reads the table, which must have reached a revision, and notes which files changed.
func (s *keyStorage) reread(ctx context.Context, least uint64) error {
	value, revision, err := s.entry.get(ctx)
	if err != nil {
		return err
	} else if revision < least {
		return errors.New("the key table is behind the log")
	}
	old, t := s.current(), &table{revision: revision}
	if revision <= old.revision {
		return nil
	}
	damaged := permanent{backend.Damaged("the key table in KV bucket "+s.bucket(), "it cannot be read")}
	if msgpack.Unmarshal(value, t) != nil {
		return damaged
	} else if t.Version != tableVersion {
		return permanent{fmt.Errorf("%w: key table version %d", event.ErrNewer, t.Version)}
	}
	t.Seal.key = old.Seal.key
	if t.Seal.Stream != old.Seal.Stream {
		key, err := s.fetchOne(ctx, t.Seal.Stream, 1)
		if err != nil {
			return fmt.Errorf("reading stream %s: %w", t.Seal.Stream, err)
		}
		copy(t.Seal.key[:], key)
	}
	if plain, err := t.Seal.key.Open(t.Seal.Number, t.Sealed); err != nil || msgpack.Unmarshal(plain, &t.files) != nil {
		return damaged
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if old = s.current(); revision <= old.revision {
		return nil
	}
	for _, files := range []map[uint64]storedFile{old.files, t.files} {
		for number := range files {
			if old.files[number].Seq != t.files[number].Seq {
				s.changed[number] = struct{}{}
			}
		}
	}
	s.table.Store(t)
	s.pending.Store(t.Stale || len(t.Unconfirmed) > 0)
	return nil
}

func (s *keyStorage) refresh(ctx context.Context, least uint64) error {
	return s.retry(ctx, slowRequest, func(ctx context.Context) error { return s.reread(ctx, least) })
}

// reloadChanged passes on which files other nodes have changed. reread cannot,
// since it may run within a load, which a reload waits for.
func (s *keyStorage) reloadChanged() {
	s.mu.Lock()
	changed := slices.Collect(maps.Keys(s.changed))
	clear(s.changed)
	s.mu.Unlock()
	if len(changed) > 0 {
		s.reload(changed)
	}
}

// swap writes a changed copy of the table, unless another node has written it
// since this one last read or wrote it.
func (s *keyStorage) swap(change func(*table)) (err error) {
	s.swapping.Lock()
	defer s.swapping.Unlock()
	t := *s.current()
	t.files = maps.Clone(t.files)
	change(&t)
	plain, _ := msgpack.Marshal(t.files) // these types always encode
	t.Sealed = t.Seal.key.Seal(nil, t.Seal.Number, plain)
	value, _ := msgpack.Marshal(&t)
	if t.revision, err = s.entry.swap(s.lease.lost, t.revision, value); err != nil {
		return fmt.Errorf("writing the key table: %w", err)
	}
	s.table.Store(&t)
	return nil
}

// change is swap for the active node. The node loses the lease if another wrote the table first, or if it cannot tell
// whether its own write landed.
func (s *keyStorage) change(change func(*table)) error {
	err := s.swap(change)
	if err != nil && s.claimed.Load() && (errors.Is(err, ErrUnreachable) || !isRefusal(err)) {
		return s.lease.lose(err)
	}
	return err
}

// claim makes every later change by an earlier active node fail.
func (s *keyStorage) claim(ctx context.Context) error {
	for !s.claimed.Load() {
		if err := s.refresh(ctx, 0); err != nil {
			return err
		}
		if err := s.lease.renew(ctx); err != nil {
			return err
		}
		if err := s.swap(func(*table) {}); errors.Is(err, errOvertaken) {
			continue
		} else if err != nil {
			return err
		}
		// Reload before claiming, or a change could start from an old copy of a file.
		s.reloadChanged()
		s.claimed.Store(true)
	}
	return nil
}
