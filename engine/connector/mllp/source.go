package mllp

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"ebb/engine/connector"
	"ebb/engine/format/hl7"
	"ebb/eventlog/wait"
)

const (
	dialAgainFirst = 250 * time.Millisecond
	dialAgainMost  = 5 * time.Second
)

// Source answers each frame once its message is on disk.
type Source struct {
	settings SourceSettings
	options  connector.SourceOptions
	hl7      bool
	refusals connector.Refusals
	open     context.Context // ends at Close
	close    context.CancelFunc

	port      *connector.Port // nil under `connect`
	secure    *tls.Config     // for `connect`
	connected atomic.Bool
}

// Open binds the port, unless the source connects to its sender.
func (c SourceSettings) Open(o connector.SourceOptions) (connector.Source, error) {
	s := &Source{settings: c, options: o, hl7: o.Format.Name == hl7.Format.Name, refusals: connector.Refusals{Options: o}}
	var err error
	if c.Connect != nil {
		s.secure, err = c.Connect.TLS.Client(c.Connect.Host)
	} else {
		s.port, err = connector.Listen(c.Listener, o.Alarm)
	}
	if err != nil {
		return nil, err
	}
	s.open, s.close = context.WithCancel(context.Background())
	return s, nil
}

// Addr is the address that was bound.
func (s *Source) Addr() net.Addr { return s.port.Addr() }

// Connections counts those that are open.
func (s *Source) Connections() int {
	switch {
	case s.port != nil:
		return s.port.Connections()
	case s.connected.Load():
		return 1
	}
	return 0
}

// Run serves until ctx ends, then answers the messages that have been read whole.
func (s *Source) Run(ctx context.Context) error {
	work, drop := connector.Linger(ctx)
	defer drop()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(s.open, func() {
		drop()
		stop()
	})()
	serve := func(conn net.Conn) { (&inbound{Source: s, conn: conn, ctx: ctx, work: work}).serve() }
	if s.port == nil {
		s.keepConnected(ctx, serve)
		return nil
	}
	defer context.AfterFunc(ctx, func() { s.port.Close() })()
	var connections sync.WaitGroup
	defer connections.Wait()
	for {
		conn, err := s.port.Accept()
		if err != nil {
			return nil // it was closed: the port retries every other error itself
		}
		connections.Go(func() { serve(conn) })
	}
}

func (s *Source) keepConnected(ctx context.Context, serve func(net.Conn)) {
	address := s.settings.Connect.Address()
	for failures := 0; ctx.Err() == nil; wait.Sleep(ctx, wait.Backoff(failures, dialAgainFirst, dialAgainMost)) {
		_, conn, err := dialPeer(ctx, address, s.secure, s.settings.IdleTimeout)
		if err == nil {
			failures = 0
			s.options.Alarm(connector.AlarmUnreachable, "")
			s.connected.Store(true)
			serve(conn)
			s.connected.Store(false)
		} else if ctx.Err() == nil {
			failures++
			s.options.Alarm(connector.AlarmUnreachable,
				fmt.Sprintf("cannot connect to %s (%s); it is tried again every few seconds",
					address, connector.Unreachable(err).Code))
		}
	}
}

// dialPeer returns a socket, and the connection to use, which is the socket itself unless there is TLS.
func dialPeer(ctx context.Context, address string, secure *tls.Config, timeout time.Duration) (socket, conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	socket, err = new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil || secure == nil {
		return socket, socket, err
	}
	client := tls.Client(socket, secure)
	if err := client.HandshakeContext(ctx); err != nil {
		socket.Close()
		return nil, nil, err
	}
	return socket, client, nil
}

// Drain has nothing to take.
func (s *Source) Drain(context.Context) error { return nil }

// Close frees the port and drops every connection.
func (s *Source) Close() error {
	s.close()
	if s.port != nil {
		_ = s.port.Close() // Run may have closed it
	}
	return nil
}
