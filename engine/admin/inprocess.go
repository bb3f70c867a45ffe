package admin

import (
	"context"
	"net"
	"net/http"
	"os"
	"sync"
)

// InProcess returns a Client of h, a Handler in this process. The actor is this
// process's user, as admin. It speaks HTTP over pipes, so that it cannot differ
// from a Client of the socket.
func InProcess(h http.Handler) *Client {
	ctx, cancel := context.WithCancel(context.Background())
	l := &pipes{conns: make(chan net.Conn), closed: ctx.Done()}
	self := func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, peerKey{}, peer{os.Geteuid(), os.Getegid()})
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = serve(ctx, l, h, self, 0) })
	c := clientOver(l.dial)
	c.stop = func() {
		cancel()
		serving.Wait()
	}
	return c
}

// pipes is a net.Listener in memory.
type pipes struct {
	conns  chan net.Conn
	closed <-chan struct{}
}

func (p *pipes) dial(context.Context) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case p.conns <- server:
		return client, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (*pipes) Close() error { return nil }

func (*pipes) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }
