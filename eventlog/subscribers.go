package eventlog

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
)

// Subscribers says who may read AUDIT over NATS, and where.
type Subscribers struct {
	Host string
	Port int
	// TLS is nil for plain TCP.
	TLS    *tls.Config
	Logins []Login
	// Refused, if set, is told the address of each wrong login. It may commit.
	Refused func(peer string)
}

// Login is one subscriber. Its durable consumer has its name.
type Login struct{ Name, Password string }

// Serve opens a port for subscribers, gives each its consumer and deletes the
// consumers of any others. A second call takes the place of the first.
func (l *Log) Serve(s Subscribers) error {
	local, ok := l.streams.(*embedded)
	if !ok {
		return errors.New("subscribers of a log on a cluster connect to the cluster itself: remove `nats` from ebb.yaml")
	}
	return local.serve(&s)
}

func (e *embedded) serve(s *Subscribers) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stop()
	e.subscribers = s
	if err := e.start(); err != nil {
		e.subscribers = nil
		return fmt.Errorf("serving NATS subscribers on %s: %w", net.JoinHostPort(s.Host, strconv.Itoa(s.Port)), err)
	}
	return nil
}

// keepConsumers leaves a stream with one consumer for each login and no other.
func keepConsumers(js jetstream.JetStream, logins []Login) error {
	ctx := context.Background()
	stream, err := js.Stream(ctx, auditStream)
	if err != nil {
		return err
	}
	existing := stream.ConsumerNames(ctx)
	for name := range existing.Name() {
		if !slices.ContainsFunc(logins, func(l Login) bool { return l.Name == name }) {
			err = errors.Join(err, stream.DeleteConsumer(ctx, name))
		}
	}
	for _, login := range logins {
		_, made := stream.CreateOrUpdateConsumer(ctx, jetstream.ConsumerConfig{Durable: login.Name, AckPolicy: jetstream.AckExplicitPolicy})
		err = errors.Join(err, made)
	}
	return errors.Join(err, existing.Err())
}

// Subscribed returns, for each name, the id up to which that subscriber has
// acknowledged every entry: 0 if it has no consumer yet.
func (l *Log) Subscribed(names []string) (map[string]uint64, error) {
	floors := make(map[string]uint64, len(names))
	for _, name := range names {
		floor, err := l.streams.acknowledged(name)
		if err != nil {
			return nil, fmt.Errorf("the cursor of subscriber %s: %w", name, err)
		}
		floors[name] = floor
	}
	return floors, nil
}

func (e *embedded) acknowledged(name string) (floor uint64, err error) {
	// This spares a command the start of the server.
	if _, err := os.Stat(filepath.Join(filepath.Dir(e.blocks[auditStream].dir), "obs", name)); errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	err = e.use(func(js jetstream.JetStream) (err error) {
		floor, err = ackFloor(context.Background(), js, auditStream, name)
		return err
	})
	return floor, err
}

func ackFloor(ctx context.Context, js jetstream.JetStream, stream, name string) (uint64, error) {
	consumer, err := js.Consumer(ctx, stream, name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return consumer.CachedInfo().AckFloor.Stream, nil
}
