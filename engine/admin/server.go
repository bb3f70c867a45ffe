package admin

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"ebb/engine/config"
	"ebb/engine/connector"
	"ebb/engine/fault"
)

const (
	maxConnections = 512 // for each listener, so a crowded port leaves the socket open
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	shutdownGrace  = 10 * time.Second
)

// A Server is a Handler with its listeners bound.
type Server struct {
	handler      *Handler
	socket, port net.Listener
}

// Listen binds the unix socket at socketPath, and the port if it is not nil.
// The caller holds the data lock. A standby, which does not, gives "" for no socket.
func Listen(h *Handler, socketPath string, port *config.Endpoint) (s *Server, err error) {
	s = &Server{handler: h}
	if port != nil {
		secure, err := port.TLS.Server()
		if err != nil {
			return nil, fault.Errorf(fault.Config, config.CodeInvalid, "admin.tls: %v", err)
		}
		s.port, err = net.Listen("tcp", port.Address())
		if err != nil {
			return nil, fault.Errorf(fault.Failed, "listen", "the admin port: %v", err).
				WithHint("stop what is using it, or change admin.port")
		}
		if secure != nil {
			s.port = tls.NewListener(s.port, secure)
		}
	}
	if socketPath != "" {
		// With groups the file is open to all, and the peer's user decides.
		mode := fs.FileMode(0o600)
		if len(h.access.Load().settings.Groups) > 0 {
			mode = 0o666
		}
		s.socket, err = listenSocket(socketPath, mode)
		if err != nil {
			s.Close()
			return nil, fmt.Errorf("listen on %s: %w", socketPath, err)
		}
	}
	return s, nil
}

// Close releases the listeners of a Server that will not be served.
func (s *Server) Close() {
	for _, l := range []net.Listener{s.socket, s.port} {
		if l != nil {
			l.Close()
		}
	}
}

// Serve answers until ctx ends or a listener fails. It then ends feeds, gives
// other calls ten seconds before it cancels them, and audits the refusals it
// has counted. Once it returns, it makes no more calls to the Service.
func (s *Server) Serve(ctx context.Context) error {
	defer s.handler.denials.Flush()
	group, ctx := errgroup.WithContext(ctx)
	if s.socket != nil {
		group.Go(func() error { return serve(ctx, s.socket, s.handler, withPeer, shutdownGrace) })
	}
	if s.port != nil {
		group.Go(func() error { return serve(ctx, s.port, s.handler, nil, shutdownGrace) })
	}
	return group.Wait()
}

// stoppingKey finds, in a request's context, the context that ends when its server begins to stop.
type stoppingKey struct{}

func serve(
	ctx context.Context, l net.Listener, h http.Handler,
	connContext func(context.Context, net.Conn) context.Context, grace time.Duration,
) error {
	calls, cancelCalls := context.WithCancel(context.WithValue(context.Background(), stoppingKey{}, ctx))
	defer cancelCalls()
	most := min(maxConnections, connector.Descriptors()/8) // the rest are for senders and the store
	var open atomic.Int32
	var connections sync.WaitGroup
	server := &http.Server{
		Handler:           h,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    64 << 10,
		BaseContext:       func(net.Listener) context.Context { return calls },
		ConnContext:       connContext,
		// net/http would log a line for each failed handshake, which anyone can cause.
		ErrorLog: log.New(io.Discard, "", 0),
		ConnState: func(conn net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				connections.Add(1)
				if int(open.Add(1)) > most {
					conn.Close()
				}
			case http.StateClosed, http.StateHijacked:
				open.Add(-1)
				connections.Done()
			}
		},
	}
	stopAccepting := context.AfterFunc(ctx, func() { l.Close() })
	defer stopAccepting()
	err := server.Serve(l)

	shutdown, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if server.Shutdown(shutdown) != nil {
		cancelCalls()
		server.Close()
	}
	connections.Wait()
	if ctx.Err() != nil && errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}
