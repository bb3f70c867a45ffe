// Package cluster owns the log on an existing JetStream cluster: its streams,
// the lease that picks the active node, and key files that can be forgotten.
package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"ebb/eventlog/wait"
)

// Settings name an existing JetStream cluster to keep the log and its keys on.
type Settings struct {
	URLs []string
	// Credentials is the path of a NATS credentials file, or "".
	Credentials string
	// TLS, if set, gives the settings for TLS, or nil for plain TCP.
	TLS      func() (*tls.Config, error)
	Replicas int
	// Name tells engines on one cluster apart. Nodes of one engine share it.
	Name string
}

const (
	// outage is how long the cluster may stay silent. It spans two elections, of up to 9 s each.
	outage = 20 * time.Second
	// A request that went to a server which has died is only noticed by waiting.
	quickRequest = time.Second
	slowRequest  = 3 * time.Second
	retryPause   = 50 * time.Millisecond
)

// ErrUnreachable means that no server took a connection, or that the cluster
// gave no answer, or had no majority, for too long.
var ErrUnreachable = errors.New("the NATS cluster cannot be reached")

// client is a connection to a cluster, and the names that one engine has on it.
type client struct {
	Settings
	log  *slog.Logger
	conn *nats.Conn
	js   jetstream.JetStream
}

func (c *Settings) dial(urls string, more ...nats.Option) (*nats.Conn, error) {
	options := append(more, nats.Name("ebb "+c.Name), nats.Timeout(slowRequest))
	if c.Credentials != "" {
		options = append(options, nats.UserCredentials(c.Credentials))
	}
	if c.TLS != nil {
		if secure, err := c.TLS(); err != nil {
			return nil, fmt.Errorf("log.tls: %w", err)
		} else if secure != nil {
			options = append(options, nats.Secure(secure))
		}
	}
	return nats.Connect(urls, options...)
}

func connect(c Settings, log *slog.Logger) (*client, error) {
	conn, err := c.dial(strings.Join(c.URLs, ","),
		nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectWait(200*time.Millisecond),
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3),
		// A request is sent again by its caller, or not at all.
		nats.ReconnectBufSize(-1),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("nats", "error", err) }))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	js, _ := jetstream.New(conn) // fails only on a bad option
	return &client{c, log, conn, js}, nil
}

// stream returns the cluster's name for one of this engine's streams.
func (c *client) stream(name string) string { return c.Name + "_" + name }

// subject puts this engine's name in place of the "ebb" that a subject starts with.
func (c *client) subject(subject string) string { return c.Name + strings.TrimPrefix(subject, "ebb") }

// permanent marks an error that trying again cannot cure.
type permanent struct{ error }

// retry calls do, each time for at most timeout, until it succeeds, returns a
// permanent error, or an outage has passed.
func (c *client) retry(ctx context.Context, timeout time.Duration, do func(context.Context) error) error {
	for start := time.Now(); ; {
		once, cancel := context.WithTimeout(ctx, timeout)
		err := do(once)
		cancel()
		if f, ok := errors.AsType[permanent](err); ok {
			if atLimit(f.error) {
				return fmt.Errorf("%w: %w", ErrFull, f.error)
			}
			return f.error
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case c.conn.IsClosed() || time.Since(start) > outage:
			return fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
		wait.Sleep(ctx, retryPause)
	}
}

// Codes of the server's errors that nats.go has no name for.
const (
	codeAccountFull    = 10002
	codeServerFull     = 10023
	codeNoStorage      = 10047
	codeBadConfig      = 10052
	codeTooLarge       = 10054
	codeSubjectOverlap = 10065
	codeNotClustered   = 10074
	codeTooManyStreams = 10027
	codeNeedsMaxBytes  = 10113
)

// isRefusal reports whether the server turned a request down, so that it had no effect.
func isRefusal(err error) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	if !ok {
		return errors.Is(err, nats.ErrMaxPayload)
	}
	switch api.ErrorCode {
	case codeBadConfig, codeTooLarge, codeSubjectOverlap, codeNotClustered, codeTooManyStreams,
		codeNeedsMaxBytes, jetstream.JSErrCodeJetStreamNotEnabledForAccount:
		return true
	}
	return atLimit(err)
}

func atLimit(err error) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains([]jetstream.ErrorCode{codeAccountFull, codeServerFull, codeNoStorage}, api.ErrorCode)
}

// open returns a stream as its leader describes it.
func (c *client) open(ctx context.Context, name string) (jetstream.Stream, error) {
	stream, err := c.js.Stream(ctx, name)
	if err != nil {
		return nil, err
	}
	// With no leader any replica answers, however far behind it is.
	if group := stream.CachedInfo().Cluster; group != nil && group.Leader == "" {
		return nil, fmt.Errorf("stream %s has no leader", name)
	}
	return stream, nil
}

func (c *client) info(name string) (info *jetstream.StreamInfo, err error) {
	err = c.retry(context.Background(), quickRequest, func(ctx context.Context) error {
		stream, err := c.open(ctx, name)
		if err == nil {
			info = stream.CachedInfo()
		}
		return err
	})
	return info, err
}

// create makes a stream, unless it is there. Two nodes may do so at once.
func (c *client) create(config jetstream.StreamConfig) (info *jetstream.StreamInfo, err error) {
	err = c.retry(context.Background(), slowRequest, func(ctx context.Context) error {
		stream, err := c.js.CreateStream(ctx, config)
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			stream, err = c.open(ctx, config.Name)
		}
		if err == nil {
			info = stream.CachedInfo()
		} else if isRefusal(err) {
			return permanent{err}
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("creating stream %s with log.replicas: %d: %w", config.Name, config.Replicas, err)
	}
	return info, nil
}

func (c *client) remove(name string) error {
	return c.retry(context.Background(), slowRequest, func(ctx context.Context) error {
		if err := c.js.DeleteStream(ctx, name); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		return nil
	})
}

// publish stores data on a subject where a second copy does no harm, and returns its record.
func (c *client) publish(ctx context.Context, subject string, data []byte) (seq uint64, err error) {
	err = c.retry(ctx, slowRequest, func(ctx context.Context) error {
		ack, err := c.js.Publish(ctx, subject, data, jetstream.WithRetryAttempts(0))
		if err == nil {
			seq = ack.Sequence
		} else if isRefusal(err) {
			return permanent{err}
		}
		return err
	})
	return seq, err
}
