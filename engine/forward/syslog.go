package forward

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"ebb/engine/config"
	"ebb/eventlog/audit"
	"ebb/eventlog/wait"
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
// Forwarder then goes back to its cursor. Only an orderly close shows that the
// peer read everything: one that closes with bytes unread resets the connection.
type Syslog struct {
	address string
	tls     *tls.Config
	host    string
	peer    *peer
	// unread is the first entry that a lost connection may not have delivered, or 0.
	unread uint64
}

const (
	// peerBuffer is more than a peer's system holds for a program that does not read.
	peerBuffer = 32 << 20
	// closeTimeout is how long a peer has to close its side once Ebb has closed its own.
	closeTimeout = 750 * time.Millisecond
	// resetDelay is how long a reset may trail the peer's close.
	resetDelay = 20 * time.Millisecond
)

// sentBatch is where a batch begins: its first entry, and the bytes sent before it.
type sentBatch struct {
	first  uint64
	offset int
}

// A peer is one connection, watched for its end.
type peer struct {
	net.Conn
	tcp  *net.TCPConn
	gone chan struct{}
	err  error // set before gone is closed
	// recent is the batches that may still lie in the peer's buffer, oldest first.
	recent []sentBatch
	sent   int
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
	s.peer.noteBatch(audit.LineID(lines[0]), len(frames))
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
	header := fmt.Sprintf("<%d>1 %s %s ebb - %s - ", priority, e.At.Format(audit.TimeFormat), s.host,
		headerField(string(e.Action), 32))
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
	if !wait.Closed(s.peer.gone) {
		return nil
	}
	defer s.Close()
	return s.peer.err
}

// Close drops the connection. The next Send makes a new one.
func (s *Syslog) Close() {
	if s.peer == nil {
		return
	}
	if len(s.peer.recent) > 0 && !s.peer.closeInOrder() {
		s.unread = s.peer.recent[0].first
	}
	s.peer.Close()
	s.peer = nil
}

func (s *Syslog) connected() bool { return s.peer != nil }

func (s *Syslog) takeUnread() (first uint64) {
	first, s.unread = s.unread, 0
	return first
}

func (p *peer) noteBatch(first uint64, size int) {
	p.recent = append(p.recent, sentBatch{first, p.sent})
	p.sent += size
	for len(p.recent) > 1 && p.sent-p.recent[1].offset > peerBuffer {
		p.recent = p.recent[1:]
	}
}

// closeInOrder ends Ebb's side of the connection, and reports whether the peer ended its own with nothing unread.
func (p *peer) closeInOrder() bool {
	if !wait.Closed(p.gone) {
		_ = p.SetDeadline(time.Now().Add(closeTimeout)) // a failure of either shows in p.err
		_ = p.Conn.(interface{ CloseWrite() error }).CloseWrite()
		<-p.gone
	}
	if !errors.Is(p.err, io.EOF) {
		return false
	}
	time.Sleep(resetDelay)
	failure, err := p.socketValue(func(fd int) (int, error) {
		return syscall.GetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_ERROR)
	})
	return failure == 0 && err == nil
}

// write also waits until the send queue is empty. If a host has gone without closing the connection, a write to it
// succeeds, and the connection looks good for minutes.
func (p *peer) write(ctx context.Context, frames []byte) error {
	defer context.AfterFunc(ctx, func() { p.tcp.Close() })()
	if _, err := p.Write(frames); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if n, err := p.socketValue(sendQueue); err != nil || n == 0 {
			return cmp.Or(ctx.Err(), err)
		}
		select {
		case <-p.gone:
			return cmp.Or(ctx.Err(), p.err)
		case <-time.After(pause):
		}
	}
}

// socketValue returns a figure that the system keeps of the connection.
func (p *peer) socketValue(figure func(fd int) (int, error)) (n int, err error) {
	raw, err := p.tcp.SyscallConn()
	if err != nil {
		return 0, err
	}
	closed := raw.Control(func(fd uintptr) { n, err = figure(int(fd)) })
	return n, cmp.Or(closed, err)
}
