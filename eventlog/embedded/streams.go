package embedded

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"ebb/eventlog/backend"
)

// write is a record that was sent to the server.
type write struct {
	seq  uint64
	data []byte
}

// Append implements backend.Streams.
func (s *Store) Append(stream, subject string, seq uint64, data []byte) error {
	sent := false
	err := s.use(func(js jetstream.JetStream) error {
		sent = true
		if _, err := js.Publish(s.writable, subject, data, after(seq-1)...); err != nil {
			return cmp.Or(context.Cause(s.writable), err)
		}
		return s.files[stream].SyncNewBlock()
	})
	if err == nil || !sent {
		return err
	}
	// After an I/O error the server gives no answer, and refuses writes until
	// it restarts. With it stopped, nothing is in flight and the files can say.
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	s.failed = true
	if s.subscribers != nil {
		// If this fails, the next write tries again and reports it.
		defer func() { _ = s.restart() }()
	}
	switch landed, readErr := s.files[stream].Settle(seq, data); {
	case readErr != nil:
		s.unsettled[stream] = write{seq, bytes.Clone(data)}
		return fmt.Errorf("%w: %w", backend.ErrUnknownOutcome, readErr)
	case landed:
		return nil
	}
	return fmt.Errorf("writing to %s: %w", stream, err)
}

// Recover implements backend.Backend.
func (s *Store) Recover() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.settle()
}

// settle resolves the writes whose outcome is unknown. A commit is taken out, since its
// senders were refused. An audit entry stays, since the relay counts it and
// would only send the same again. The caller holds mu, and the server does not
// run while there is any.
func (s *Store) settle() (err error) {
	for stream, w := range s.unsettled {
		if stream == backend.Events {
			err = s.files[stream].Undo(w.seq)
		} else {
			_, err = s.files[stream].Settle(w.seq, w.data)
		}
		if err != nil {
			return err
		}
		delete(s.unsettled, stream)
	}
	return nil
}

// after has a record stored right after another, or not at all.
func after(seq uint64) []jetstream.PublishOpt {
	return []jetstream.PublishOpt{jetstream.WithExpectLastSequence(seq), jetstream.WithRetryAttempts(0)}
}

// Purge implements backend.Streams.
func (s *Store) Purge(stream string, before uint64) error {
	files := s.files[stream]
	if err := files.VerifyThrough(before); err != nil {
		return err
	}
	err := s.use(func(js jetstream.JetStream) error {
		purged, err := js.Stream(context.Background(), stream)
		if err != nil {
			return err
		}
		// The server reads a block before it removes it, with every commit waiting, unless it has just read it.
		if first, err := files.First(); err == nil && stream == backend.Events && first < before {
			_, _ = purged.GetMsg(context.Background(), first)
		}
		return purged.Purge(context.Background(), jetstream.WithPurgeSequence(before))
	})
	if err := errors.Join(err, files.Purged()); err != nil || stream != backend.Audit {
		return err
	}
	// Audit entries are not sealed, so their bytes must go too.
	if first, err := files.First(); err != nil || first == 0 || first >= before {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	err = files.Trim(before)
	if s.subscribers != nil {
		err = errors.Join(err, s.restart())
	}
	return err
}

// ScanTolerant implements backend.Streams. It also reports a stream that is shorter than a clean stop left it.
func (s *Store) ScanTolerant(stream string, report func(error), each backend.RecordFunc) error {
	var last uint64
	err := s.files[stream].ScanTolerant(report, func(seq uint64, data []byte) error {
		last = seq
		return each(seq, data)
	})
	if damage := s.checkEnd(stream, last); err == nil && damage != nil {
		report(damage)
		return backend.ErrStop
	}
	return err
}

// The other reads of backend.Streams go straight to the files.

func (s *Store) Scan(stream string, from uint64, each backend.RecordFunc) error {
	return s.files[stream].Scan(from, each)
}

func (s *Store) ReadAt(seq uint64, dst []byte, offset int) error {
	return s.files[backend.Events].ReadAt(seq, dst, offset)
}

func (s *Store) First(stream string) (uint64, error) { return s.files[stream].First() }
func (s *Store) Last(stream string) (uint64, error)  { return s.files[stream].Last() }
func (s *Store) Size() (int64, error)                { return s.files[backend.Events].Size() }
func (s *Store) NextCut(seq uint64) (uint64, error)  { return s.files[backend.Events].NextCut(seq) }

// The one node of an embedded log always leads, so most of backend.Node has nothing to do.

func (*Store) Follow(context.Context, backend.Follower) error { return nil }
func (*Store) Vacant(context.Context) error                   { return nil }
func (*Store) Standby() bool                                  { return false }
func (*Store) Lost() <-chan struct{}                          { return nil }
func (*Store) Leading(context.Context) error                  { return nil }
func (*Store) StillLeading(context.Context) error             { return nil }
func (*Store) Disconnect()                                    {}
func (*Store) ArchiveMark(context.Context) (string, error)    { return "", nil }
func (*Store) SetArchiveMark(context.Context, string) error   { return errors.ErrUnsupported }
func (*Store) Admit(int) bool                                 { return true }
func (*Store) Full() bool                                     { return false }
func (*Store) NearLimit() bool                                { return false }
func (*Store) ErasurePending() bool                           { return false }
