package cluster

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// errOvertaken means that another node changed an entry first.
var errOvertaken = errors.New("another node changed it first")

// kvEntry is one key of the engine's KV bucket. It changes only by compare-and-set.
type kvEntry struct {
	*client
	key     string
	timeout time.Duration
}

func (c *client) bucket() string { return c.stream("STATE") }

// bucketConfig is a KV bucket that only its leader reads from: a replica could be behind.
func (c *client) bucketConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: "KV_" + c.bucket(), Subjects: []string{"$KV." + c.bucket() + ".>"}, Replicas: c.Replicas,
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, DenyDelete: true, AllowRollup: true,
	}
}

func (e kvEntry) subject() string { return "$KV." + e.bucket() + "." + e.key }

// get returns the value and its revision, which is 0 if it was never set.
func (e kvEntry) get(ctx context.Context) (value []byte, revision uint64, err error) {
	stream, err := e.open(ctx, "KV_"+e.bucket())
	if err != nil {
		return nil, 0, err
	}
	message, err := stream.GetLastMsgForSubject(ctx, e.subject())
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	return message.Data, message.Sequence, nil
}

// swap sets the value if the revision is still old, and returns the new one.
// The value must be unlike any other, so that reading settles a lost answer.
func (e kvEntry) swap(ctx context.Context, old uint64, value []byte) (revision uint64, err error) {
	unsettled := false
	err = e.retry(ctx, e.timeout, func(ctx context.Context) error {
		ack, err := e.js.Publish(ctx, e.subject(), value,
			jetstream.WithExpectLastSequencePerSubject(old), jetstream.WithRetryAttempts(0))
		if err == nil {
			revision = ack.Sequence
			return nil
		} else if isRefusal(err) && !unsettled {
			return permanent{err}
		}
		unsettled = true
		switch stored, at, readErr := e.get(ctx); {
		case readErr != nil || at <= old:
			return err
		case !bytes.Equal(stored, value):
			return permanent{errOvertaken}
		default:
			revision = at
			return nil
		}
	})
	return revision, err
}
