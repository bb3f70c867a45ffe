package eventlog

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// errOvertaken means that another node changed a cell first.
var errOvertaken = errors.New("another node changed it first")

// cell is one key of the engine's KV bucket. It changes only by compare-and-set.
type cell struct {
	*link
	key     string
	timeout time.Duration
}

func (k *link) bucket() string { return k.stream("STATE") }

// bucketConfig is a KV bucket that only its leader reads from: a replica could be behind.
func (k *link) bucketConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: "KV_" + k.bucket(), Subjects: []string{"$KV." + k.bucket() + ".>"}, Replicas: k.Replicas,
		MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, DenyDelete: true, AllowRollup: true,
	}
}

func (c cell) subject() string { return "$KV." + c.bucket() + "." + c.key }

// get returns the value and its revision, which is 0 if it was never set.
func (c cell) get(ctx context.Context) (value []byte, revision uint64, err error) {
	stream, err := c.open(ctx, "KV_"+c.bucket())
	if err != nil {
		return nil, 0, err
	}
	message, err := stream.GetLastMsgForSubject(ctx, c.subject())
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	return message.Data, message.Sequence, nil
}

// swap sets the value if the revision is still old, and returns the new one.
// The value must be unlike any other, so that reading settles a lost answer.
func (c cell) swap(ctx context.Context, old uint64, value []byte) (revision uint64, err error) {
	unsettled := false
	err = c.retry(ctx, c.timeout, func(ctx context.Context) error {
		ack, err := c.js.Publish(ctx, c.subject(), value, jetstream.WithExpectLastSequencePerSubject(old), jetstream.WithRetryAttempts(0))
		if err == nil {
			revision = ack.Sequence
			return nil
		} else if refusal(err) && !unsettled {
			return final{err}
		}
		unsettled = true
		switch stored, at, readErr := c.get(ctx); {
		case readErr != nil || at <= old:
			return err
		case !bytes.Equal(stored, value):
			return final{errOvertaken}
		default:
			revision = at
			return nil
		}
	})
	return revision, err
}
