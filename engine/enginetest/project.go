// Package enginetest owns what the engine's tests share: a project on disk with
// a clock that can be moved, the real binary, and peers on loopback.
package enginetest

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"

	"ebb/engine"
	"ebb/engine/admin"
	"ebb/engine/query"
	"ebb/engine/receive"
	"ebb/engine/search"
	"ebb/internal/testport"
)

// Preamble starts every ebb.yaml that Settings writes. The limits let tests use periods of seconds.
const Preamble = `encryption: { keys: [{ id: dev, file: dev.key }], current: dev }
limits: { minRetention: 1s, minInterval: 1s, diskReserve: 1MiB }
`

// Project is a project in a temporary folder. While it is open, it is also a client of its engine.
type Project struct {
	*admin.Client
	Engine *engine.Engine
	Dir    string
	Key    *age.X25519Identity
	// Log gathers what every engine of the project logged.
	Log Buffer

	t      testing.TB
	ahead  atomic.Int64
	writes int
	stop   func()
}

// New writes a project: settings follow the Preamble, and then come pairs of a channel's name and its channel.yaml.
func New(t testing.TB, settings string, channels ...string) *Project {
	t.Helper()
	p := &Project{t: t, Dir: t.TempDir(), Key: Must(age.GenerateX25519Identity())}
	p.Write("dev.key", p.Key.String()+"\n")
	p.Settings(settings)
	for i := 0; i < len(channels); i += 2 {
		p.SetChannel(channels[i], channels[i+1])
	}
	t.Cleanup(p.Close)
	return p
}

// Must is for the steps of a test that are not under test.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Path is where a file of the project is.
func (p *Project) Path(name string) string { return filepath.Join(p.Dir, name) }

// Write writes a file of the project, dated a little back so that nothing waits for it to settle.
func (p *Project) Write(name, text string) {
	p.t.Helper()
	p.writes++
	at := time.Now().Add(-time.Minute + time.Duration(p.writes)*time.Millisecond)
	path := p.Path(name)
	partial := filepath.Join(filepath.Dir(p.Path(name)), ".partial")
	for _, step := range []func() error{
		func() error { return os.MkdirAll(filepath.Dir(path), 0o755) },
		func() error { return os.WriteFile(partial, []byte(text), 0o600) },
		func() error { return os.Chtimes(partial, at, at) },
		func() error { return os.Rename(partial, path) },
	} {
		if err := step(); err != nil {
			p.t.Fatal(err)
		}
	}
}

// Settings writes ebb.yaml.
func (p *Project) Settings(text string) { p.Write("ebb.yaml", Preamble+text+"\n") }

// SetChannel writes a channel.yaml.
func (p *Project) SetChannel(name, text string) { p.Write("channels/"+name+"/channel.yaml", text+"\n") }

// Now is the clock of the engines that Open makes.
func (p *Project) Now() time.Time { return time.Now().Add(time.Duration(p.ahead.Load())) }

// Advance moves that clock on.
func (p *Project) Advance(d time.Duration) { p.ahead.Add(int64(d)) }

// Options is what Open gives the engine.
func (p *Project) Options() engine.Options {
	return engine.Options{Log: slog.New(slog.NewTextHandler(&p.Log, nil)), Now: p.Now}
}

// Open opens the store in this process, as a command does when no engine runs.
func (p *Project) Open() *Project {
	p.t.Helper()
	e, err := engine.Open(context.Background(), p.Dir, p.Options())
	if err != nil {
		p.t.Fatal(err)
	}
	p.Engine, p.Client = e, admin.InProcess(e.Handler())
	return p
}

// Start runs the engine in this process, opening it if need be, and returns once it is ready.
func (p *Project) Start() *Project { return p.StartWith(engine.RunOptions{}) }

// StartWith is Start with options. Under Once it returns when the run has ended.
func (p *Project) StartWith(options engine.RunOptions) *Project {
	p.t.Helper()
	if p.Engine == nil {
		p.Open()
	}
	ctx, cancel := context.WithCancel(context.Background())
	ready, done := make(chan struct{}), make(chan error, 1)
	if !options.Once {
		options.Ready = func() { close(ready) }
	}
	go func() { done <- p.Engine.Run(ctx, options) }()
	select {
	case <-ready:
		p.stop = func() {
			cancel()
			if err := <-done; err != nil {
				p.t.Error(err)
			}
		}
	case err := <-done:
		cancel()
		if err != nil {
			p.t.Fatal(err)
		}
	}
	return p
}

// Close stops the engine and closes the store, if they are open.
func (p *Project) Close() {
	if p.stop != nil {
		p.stop()
	}
	if p.Engine != nil {
		_ = p.Client.Close()
		if err := p.Engine.Close(); err != nil {
			p.t.Error(err)
		}
	}
	p.stop, p.Engine, p.Client = nil, nil, nil
}

// Put stores each body as one message, as `ebb send` would, and returns their ids.
func (p *Project) Put(channel string, bodies ...string) (ids []uint64) {
	p.t.Helper()
	for _, body := range bodies {
		result, err := p.Send(p.t.Context(), receive.SendRequest{Channel: channel, AsFile: true, Body: strings.NewReader(body)})
		if err != nil {
			p.t.Fatal(err)
		}
		ids = append(ids, result.IDs...)
	}
	return ids
}

// Count is how many messages match a filter.
func (p *Project) Count(f search.Filter) int {
	return *Must(p.Messages(p.t.Context(), query.MessagesRequest{Filter: f, Count: true})).Count
}

// Alarms returns the standing alarms' messages by code.
func (p *Project) Alarms() map[string]string {
	alarms := map[string]string{}
	for _, a := range Must(p.Status(p.t.Context())).Alarms {
		alarms[a.Code] = a.Message
	}
	return alarms
}

// ADT is a made-up admission: control id C<n> in MSH-10, the tenant in MSH-4, the MRN in PID-3, and CANARY<n>X in PID-5.
func ADT(n int, tenant, mrn string) string {
	return fmt.Sprintf("MSH|^~\\&|ADT|%s|HUB|MAIN|20270102120000||ADT^A01|C%d|P|2.5.1\rPID|1||%s||CANARY%dX^TEST\r", tenant,
		n, mrn, n)
}

// ADTFields is the part of a channel.yaml that reads an ADT.
const ADTFields = "fields: { mrn: PID.3.1, facility: MSH.4.1 }\nindex: [mrn]\ntenant: facility\n"

// FreePort returns a loopback port that was free a moment ago.
func FreePort() int { return testport.Free() }

// Buffer is a bytes.Buffer that is safe for concurrent use.
type Buffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(data)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
