package bench

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

// sink counts what an engine delivers.
type sink struct {
	port  int
	count atomic.Int64
	close func() error
}

func newSink() (*sink, error) {
	listener, port, err := listen()
	if err != nil {
		return nil, err
	}
	s := &sink{port: port, close: listener.Close}
	go answer(listener, func([]byte) error {
		s.count.Add(1)
		return nil
	})
	return s, nil
}

func (b *bench) await(s *sink, count int) error {
	seen, since := int64(-1), time.Now()
	for s.count.Load() < int64(count) && b.ctx.Err() == nil {
		if now := s.count.Load(); now != seen {
			seen, since = now, time.Now()
		} else if time.Since(since) > time.Minute {
			return errors.New("delivery has stopped")
		}
		time.Sleep(time.Millisecond)
	}
	return b.ctx.Err()
}

// relay is a running project whose one channel goes from MLLP to a sink.
type relay struct {
	project
	port    int
	channel string
	sink    *sink
	engine  process
}

func (b *bench) newRelay(name string, window int) (relay, error) {
	s, err := newSink()
	if err != nil {
		return relay{}, err
	}
	return b.relayTo(name, s, mllpDestination(s.port, window))
}

// relayTo closes the sink if it fails.
func (b *bench) relayTo(name string, s *sink, destinations string) (r relay, err error) {
	r.sink = s
	if r.port, err = freePort(); err == nil {
		r.channel = mllpSource(r.port) + destinations
		r.project, err = b.newProject(name, r.channel)
	}
	if err == nil {
		r.engine, err = r.start()
	}
	if err != nil {
		_ = r.sink.close()
	}
	return r, err
}

func (r relay) close() {
	r.engine.stop()
	_ = r.sink.close()
}

// through sends what an expected rate would deliver in one timed load, closes the relay, and returns the real rate.
func (r relay) through(expected float64) (rate float64, err error) {
	defer r.close()
	count := int(expected * r.Duration.Seconds())
	start := time.Now()
	if _, err = (load{port: r.port, connections: 16, count: count}).run(r.ctx); err == nil {
		err = r.await(r.sink, count)
	}
	return float64(count) / time.Since(start).Seconds(), err
}

func (b *bench) throughMLLP() (err error) {
	if b.inOrder, err = b.throughWindow(1, 2000); err != nil {
		return err
	}
	b.ofTheFloor("MLLP in to MLLP out, window 1", b.inOrder, b.floorRate, 0.8, "")
	rate, err := b.throughWindow(64, 8000)
	b.atLeast("MLLP in to MLLP out, window 64", rate, 8000, "/s", "")
	return err
}

func (b *bench) throughWindow(window int, expected float64) (rate float64, err error) {
	r, err := b.newRelay(fmt.Sprint("window", window), window)
	if err != nil {
		return 0, err
	}
	return r.through(expected)
}

func (b *bench) files() error {
	count := min(2000, b.Messages)
	p, err := b.newProject("files", "source: { file: { dir: ../../in } }\ndestinations: [{ file: { dir: ../../out } }]")
	for n := 0; n < count && err == nil; n++ {
		err = p.write(fmt.Sprintf("in/%06d.hl7", n), string(admission(nil, n)))
	}
	if err != nil {
		return err
	}
	_, took, err := p.timed("start", "--once")
	if written, _ := os.ReadDir(filepath.Join(p.dir, "out")); err == nil && len(written) != count {
		err = fmt.Errorf("%d of %d files were delivered", len(written), count)
	}
	b.atLeast(fmt.Sprintf("%d files, file to file, with start-up", count), float64(count)/took.Seconds(), 2200, "/s", "")
	return err
}
