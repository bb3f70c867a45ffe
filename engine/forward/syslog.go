package forward

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"ebb/engine/config"
	"ebb/eventlog/audit"
)

// Facility 13 is "log audit".
const (
	priorityOK    = 13<<3 | 6 // informational
	priorityOther = 13<<3 | 5 // notice
)

// Syslog sends RFC 5424 messages over TCP or TLS, framed by octet count.
//
// Syslog has no acknowledgement, and a write to a peer that has just gone
// succeeds. So a lost connection is always reported, never mended here: the
// Forwarder then goes back to its cursor.
type Syslog struct {
	address string
	tls     *tls.Config
	host    string
	peer    *peer
}

// A peer is one connection, watched for its end.
type peer struct {
	net.Conn
	tcp  *net.TCPConn
	gone chan struct{}
	err  error // set before gone is closed
}

// NewSyslog returns a target that has not yet connected.
func NewSyslog(endpoint config.Endpoint) (*Syslog, error) {
	secure, err := endpoint.TLS.Client(endpoint.Host)
	if err != nil {
		return nil, err
	}
	return &Syslog{address: endpoint.Address(), tls: secure, host: headerField(hostname(), 255)}, nil
}

func hostname() string {
	name, _ := os.Hostname() // a target can do without it
	return name
}

// Send returns once the peer's TCP stack has acknowledged every byte.
func (s *Syslog) Send(ctx context.Context, lines [][]byte) error {
	var frames []byte
	for _, line := range lines {
		e, err := parse(line)
		if err != nil {
			return err
		}
		frames = s.appendFrame(frames, e, line)
	}
	if s.peer == nil {
		if err := s.dial(ctx); err != nil {
			return err
		}
	}
	if err := s.check(); err != nil {
		return err
	}
	err := s.peer.write(ctx, frames)
	if err != nil {
		s.Close()
	}
	return err
}

func parse(line []byte) (audit.Entry, error) {
	e, err := audit.Parse(line)
	if err != nil {
		return e, &Error{CodeSource, err.Error() + "; run `ebb audit verify`"}
	}
	return e, nil
}

func (s *Syslog) appendFrame(b []byte, e audit.Entry, line []byte) []byte {
	priority := priorityOK
	if e.Outcome != audit.OK {
		priority = priorityOther
	}
	header := fmt.Sprintf("<%d>1 %s %s ebb - %s - ", priority, e.At.Format(audit.TimeFormat), s.host, headerField(string(e.Action), 32))
	return fmt.Appendf(b, "%d %s%s", len(header)+len(line), header, line)
}

// headerField keeps to what RFC 5424 allows: printable ASCII with no space.
func headerField(s string, limit int) string {
	s = strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' {
			return '_'
		}
		return r
	}, s)
	return cmp.Or(s[:min(len(s), limit)], "-")
}

func (s *Syslog) dial(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.address)
	if err != nil {
		return err
	}
	p := &peer{Conn: conn, tcp: conn.(*net.TCPConn), gone: make(chan struct{})}
	if s.tls != nil {
		secure := tls.Client(conn, s.tls)
		if err := secure.HandshakeContext(ctx); err != nil {
			conn.Close()
			return err
		}
		p.Conn = secure
	}
	go func() {
		_, err := io.Copy(io.Discard, p.Conn)
		p.err = cmp.Or(err, io.EOF)
		close(p.gone)
	}()
	s.peer = p
	return nil
}

func (s *Syslog) check() error {
	if s.peer == nil {
		return io.EOF
	}
	select {
	case <-s.peer.gone:
		defer s.Close()
		return s.peer.err
	default:
		return nil
	}
}

// Close drops the connection. The next Send makes a new one.
func (s *Syslog) Close() {
	if s.peer != nil {
		s.peer.Close()
		s.peer = nil
	}
}

// write waits out the send queue too: to a host that has vanished without a
// word, a write succeeds and the connection looks good for minutes.
func (p *peer) write(ctx context.Context, frames []byte) error {
	defer context.AfterFunc(ctx, func() { p.tcp.Close() })()
	if _, err := p.Write(frames); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if n, err := p.queued(); err != nil || n == 0 {
			return cmp.Or(ctx.Err(), err)
		}
		select {
		case <-p.gone:
			return cmp.Or(ctx.Err(), p.err)
		case <-time.After(pause):
		}
	}
}

// queued returns how many written bytes the peer has not acknowledged.
func (p *peer) queued() (n int, err error) {
	raw, err := p.tcp.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(fd uintptr) { n, err = sendQueue(int(fd)) })
	return n, cmp.Or(closed, err)
}
