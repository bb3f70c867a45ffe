package bench

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
)

// Floor receives over MLLP, appends to a file in dir, flushes, and acknowledges:
// what durability alone costs. Senders that wait together share a flush. It
// writes "ready" to log once it listens, and serves until ctx ends.
func Floor(ctx context.Context, port int, dir string, log io.Writer) error {
	file, err := os.CreateTemp(dir, "floor")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	listener, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	fmt.Fprintln(log, "ready")

	type group struct {
		bytes   []byte
		flushed chan struct{}
		err     error
	}
	var joining, writing sync.Mutex
	var open *group
	answer(listener, func(message []byte) error {
		joining.Lock()
		leads := open == nil
		if leads {
			open = &group{flushed: make(chan struct{})}
		}
		g := open
		g.bytes = append(g.bytes, message...)
		joining.Unlock()
		if leads {
			writing.Lock()
			runtime.Gosched() // lets senders that are ready join
			joining.Lock()
			open = nil
			joining.Unlock()
			if _, g.err = file.Write(g.bytes); g.err == nil {
				g.err = file.Sync()
			}
			writing.Unlock()
			close(g.flushed)
		}
		<-g.flushed
		return g.err
	})
	return nil
}
