package eventlog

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
	hastyTries = 5
	hastyWait  = 400 * time.Millisecond
)

// passingStream makes a stream that lasts for one seal and holds one record, on
// up to widest servers. Its name is new each time, so that a deletion which
// comes late can meet no other stream.
func (s *streamShelf) passingStream(kind string, number uint64, widest int, record []byte) (*jetstream.StreamInfo, error) {
	info, err := s.createPassing(kind, number, max(widest, s.Replicas))
	if err != nil {
		return nil, err
	}
	return info, s.retry(s.lease.gone, slowRequest, func(ctx context.Context) error {
		_, err := s.js.Publish(ctx, info.Config.Subjects[0], record, jetstream.WithRetryAttempts(0))
		if refusal(err) {
			return final{err}
		}
		return err // a second copy does no harm
	})
}

func (s *streamShelf) createPassing(kind string, number uint64, replicas int) (*jetstream.StreamInfo, error) {
	for tries := 0; ; {
		name := fmt.Sprintf("%s_%d_%s", kind, number, rand.Text()[:8])
		config := jetstream.StreamConfig{
			Name: s.stream(name), Subjects: []string{s.Name + ".passing." + name}, Replicas: replicas, AllowDirect: true, DenyDelete: true,
		}
		if tries >= hastyTries {
			return s.create(config)
		}
		ctx, cancel := context.WithTimeout(context.Background(), hastyWait+time.Duration(tries)*hastyWait/2)
		stream, err := s.js.CreateStream(ctx, config)
		cancel()
		switch {
		case err == nil:
			return stream.CachedInfo(), nil
		case errors.Is(err, context.DeadlineExceeded):
			if err := s.remove(config.Name); err != nil {
				return nil, err
			}
			if tries++; tries >= hastyTries {
				replicas = s.Replicas
			}
		case replicas > s.Replicas:
			replicas--
		default:
			tries = hastyTries
		}
	}
}

// removeBefore deletes the passing streams of earlier seals, with any that a
// stop left. A later active node's have higher numbers, so they are safe from
// a node that was frozen here.
func (s *streamShelf) removeBefore(number uint64) error {
	var names []string
	err := s.retry(s.lease.gone, slowRequest, func(ctx context.Context) error {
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
		if _, notOurs := fmt.Sscanf(rest, "%d", &n); notOurs == nil && n < number && err == nil {
			err = s.remove(name)
		}
	}
	return err
}
