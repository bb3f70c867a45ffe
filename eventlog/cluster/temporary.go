package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// The cluster may pick a dead server to lead a new stream, which then waits
// seconds for an election. Asking for another stream is quicker.
const (
	quickTries = 5
	quickWait  = 400 * time.Millisecond
)

// temporaryStream makes a stream that lasts for one seal and holds one record, on
// up to widest servers. Its name is new each time, so that a deletion which
// comes late can meet no other stream.
func (s *keyStorage) temporaryStream(kind string, number uint64, widest int, record []byte) (*jetstream.StreamInfo, error) {
	info, err := s.createTemporary(kind, number, max(widest, s.Replicas))
	if err != nil {
		return nil, err
	}
	_, err = s.publish(s.lease.lost, info.Config.Subjects[0], record)
	return info, err
}

func (s *keyStorage) createTemporary(kind string, number uint64, replicas int) (*jetstream.StreamInfo, error) {
	for tries := 0; ; {
		name := fmt.Sprintf("%s_%d_%s", kind, number, rand.Text()[:8])
		config := jetstream.StreamConfig{
			Name: s.stream(name), Subjects: []string{s.Name + ".passing." + name}, Replicas: replicas,
			AllowDirect: true, DenyDelete: true,
		}
		if tries >= quickTries {
			return s.create(config)
		}
		ctx, cancel := context.WithTimeout(context.Background(), quickWait+time.Duration(tries)*quickWait/2)
		stream, err := s.js.CreateStream(ctx, config)
		cancel()
		switch {
		case err == nil:
			return stream.CachedInfo(), nil
		case errors.Is(err, context.DeadlineExceeded):
			if err := s.remove(config.Name); err != nil {
				return nil, err
			}
			tries++
			if tries >= quickTries {
				replicas = s.Replicas
			}
		case replicas > s.Replicas:
			replicas--
		default:
			tries = quickTries
		}
	}
}

// removeBefore deletes the temporary streams of earlier seals, with any that a
// stop left. A later active node's have higher numbers, so they are safe from
// a node that was frozen here.
func (s *keyStorage) removeBefore(number uint64) error {
	var names []string
	err := s.retry(s.lease.lost, slowRequest, func(ctx context.Context) error {
		list := s.js.StreamNames(ctx, jetstream.WithStreamListSubject(s.Name+".passing.*"))
		names = nil
		for name := range list.Name() {
			names = append(names, name)
		}
		return list.Err()
	})
	for _, name := range names {
		var n uint64
		_, rest, _ := strings.Cut(strings.TrimPrefix(name, s.stream("")), "_")
		_, scanErr := fmt.Sscanf(rest, "%d", &n)
		if scanErr == nil && n < number && err == nil {
			err = s.remove(name)
		}
	}
	return err
}
