package admin

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
)

// SocketPath is where the engine of the project in dir listens.
func SocketPath(dir string) string { return filepath.Join(dir, ".ebb", "ebb.sock") }

// maxSocketPath fits sun_path on Linux (108 bytes) and macOS (104).
const maxSocketPath = 100

// viaShortPath calls use with a name for path that fits a socket address: if
// need be, one that leads through a link which lasts only for the call.
func viaShortPath[T any](path string, use func(string) (T, error)) (none T, err error) {
	if len(path) <= maxSocketPath {
		return use(path)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return none, err
	}
	// Not $TMPDIR, which may be the long part.
	private, err := os.MkdirTemp("/tmp", "ebb")
	if err != nil {
		return none, err
	}
	defer os.RemoveAll(private)
	link := filepath.Join(private, "d")
	if err := os.Symlink(dir, link); err != nil {
		return none, err
	}
	return use(filepath.Join(link, filepath.Base(path)))
}

func dialSocket(ctx context.Context, path string) (net.Conn, error) {
	return viaShortPath(path, func(path string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	})
}

// A socket removes its file when it closes.
type socket struct {
	*net.UnixListener
	close func() error
}

// listenSocket takes the place of any socket at path: its caller holds the data lock, so no engine is using it.
func listenSocket(path string, mode fs.FileMode) (net.Listener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l, err := viaShortPath(path, func(path string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	})
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false)
	s := socket{l, sync.OnceValue(func() error { return errors.Join(os.Remove(path), l.Close()) })}
	if err := os.Chmod(path, mode); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s socket) Close() error { return s.close() }

func withPeer(ctx context.Context, conn net.Conn) context.Context {
	p := unknownPeer
	if raw, err := conn.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { p = peerOf(int(fd)) })
	}
	return context.WithValue(ctx, peerKey{}, p)
}
