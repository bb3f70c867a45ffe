// Package testport gives tests ports for the servers that they start.
package testport

import (
	"fmt"
	"net"
	"os"
	"sync/atomic"
)

var given atomic.Int64

// Free returns a loopback port that nothing listens on. It gives each once, and from below those that the system
// hands out, so that no other test is handed the port before its server listens.
func Free() int {
	for range 1000 {
		port := 10_000 + (os.Getpid()*211+int(given.Add(1)))%20_000
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil && listener.Close() == nil {
			return port
		}
	}
	panic("no port is free")
}
