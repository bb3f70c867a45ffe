package sftp

import (
	"net"
	"runtime"
	"sync"
)

// batchingConn sends in one system call the packets that are written at about the same time. Each request waits for
// its answer, so few can be waiting. A write that fails closes the connection, which the reader then reports.
type batchingConn struct {
	net.Conn

	mu      sync.Mutex
	waiting []byte
	sending bool
}

func (c *batchingConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = append(c.waiting, p...)
	if !c.sending {
		c.sending = true
		go c.send()
	}
	return len(p), nil
}

func (c *batchingConn) send() {
	runtime.Gosched() // lets the other requests that are ready join in
	for packets := c.take(); packets != nil; packets = c.take() {
		if _, err := c.Conn.Write(packets); err != nil {
			_ = c.Close() // it may be closed already
		}
	}
}

// take returns what waits. If that is nothing, the next Write starts another send.
func (c *batchingConn) take() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	packets := c.waiting
	c.waiting = nil
	c.sending = packets != nil
	return packets
}
