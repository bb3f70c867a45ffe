package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"ebb/engine/admin"
	"ebb/engine/sweep"
	"ebb/eventlog/disk"
)

// fullStore fills one store with delivered messages, and measures it and copies of it.
func (b *bench) fullStore() error {
	r, err := b.newRelay("store", 64)
	if err != nil {
		return err
	}
	defer r.close()
	if err := errors.Join(r.fill(), r.commands(), r.idleSweep(), r.scanContent()); err != nil {
		return err
	}
	r.engine.stop()
	perMessage := float64(disk.Used(filepath.Join(r.dir, ".ebb", "data"))) / float64(b.Messages)
	b.atMost("Disk per message, with its output", perMessage/float64(len(admission(nil, b.Messages/2))), 1.5,
		"times its size", fmt.Sprintf("%.0f bytes", perMessage))

	b.Progress("restart and rebuild")
	start := time.Now()
	if r.engine, err = r.start(); err != nil {
		return err
	}
	b.atMost("Restart until ready", ms(time.Since(start)), 2000, "ms", "")
	r.engine.stop()
	took, err := r.expect("messages", b.Messages, "rebuild")
	if err != nil {
		return err
	}
	b.atLeast("Rebuild of the projections", float64(b.Messages)/took.Seconds(), 100_000, "/s", "")

	b.Progress("sweeps")
	err = errors.Join(
		r.onCopy("", r.sweep("Sweep of all of them", max(50_000, 2*b.receiving), "the target is also twice")),
		r.onCopy(withArchive, r.sweep("The same with an archive", max(60_000, b.receiving), "the target is also")),
		r.onCopy("", r.latencyDuringSweep),
	)
	if err != nil {
		return err
	}
	return r.scanFields()
}

func (r relay) fill() error {
	var peak float64
	var filling errgroup.Group
	done := make(chan struct{})
	filling.Go(func() error {
		defer close(done)
		t, err := load{port: r.port, connections: 64, count: r.Messages}.run(r.ctx)
		r.receiving = t.rate
		if err != nil {
			return err
		}
		return r.await(r.sink, r.Messages)
	})
	for running := true; running; {
		select {
		case <-done:
			running = false
		case <-time.After(100 * time.Millisecond):
		}
		peak = max(peak, r.engine.memory())
	}
	if peak > 0 {
		r.atMost("Memory, most while filling", peak, 400, "MB", "")
	}
	return filling.Wait()
}

// median runs something several times.
func median(once func() (time.Duration, error)) (time.Duration, error) {
	var times []time.Duration
	for range 7 {
		took, err := once()
		if err != nil {
			return 0, err
		}
		times = append(times, took)
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}

func (r relay) commands() error {
	commands := [][]string{
		{"version"}, {"status"}, {"messages", "--where", "mrn=P1"},
		{"messages", "show", strconv.Itoa(r.Messages/2 + 1)}, {"audit"},
	}
	for _, command := range commands {
		took, err := median(func() (time.Duration, error) {
			_, took, err := r.timed(command...)
			return took, err
		})
		if err != nil {
			return err
		}
		target := 50.0
		if command[0] == "version" {
			target = 20
		}
		r.atMost("ebb "+strings.Join(command[:min(2, len(command))], " "), ms(took), target, "ms", "the whole command")
	}
	return nil
}

func (r relay) idleSweep() error {
	client, err := admin.Dial(r.ctx, r.dir)
	if err != nil {
		return err
	}
	defer client.Close()
	took, err := median(func() (time.Duration, error) {
		start := time.Now()
		_, err := client.Retention(r.ctx, sweep.RetentionRequest{})
		return time.Since(start), err
	})
	r.atMost("Sweep with nothing due", ms(took), 20, "ms", "through the socket")
	return err
}

// onCopy runs an engine on a copy of the store, with a second channel that
// takes new messages on a port. Every stored message is then made due.
func (r relay) onCopy(more string, measure func(p project, port int) error) error {
	p := project{r.bench, filepath.Join(r.Dir, "copy")}
	defer os.RemoveAll(p.dir)
	port, err := freePort()
	err = errors.Join(err,
		os.CopyFS(p.dir, os.DirFS(r.dir)), p.write("ebb.yaml", settings+more), p.setChannel("live", mllpSource(port)))
	if err != nil {
		return err
	}
	syscall.Sync() // or the sweep's first flushes would pay for the copy
	engine, err := p.start()
	if err != nil {
		return err
	}
	defer engine.stop()
	time.Sleep(time.Second) // the engine's own first sweep must be over
	if err := p.setChannel(starter, r.channel+"retention: 1s"); err != nil {
		return err
	}
	return measure(p, port)
}

func (r relay) sweep(work string, target float64, relation string) func(project, int) error {
	return func(p project, _ int) error {
		took, err := p.expect("deleted", r.Messages, "retention")
		r.atLeast(work, float64(r.Messages)/took.Seconds(), target, "/s",
			fmt.Sprintf("%s the rate of filling, %.0f/s", relation, r.receiving))
		return err
	}
}

func (r relay) latencyDuringSweep(p project, port int) error {
	steady := load{port: port, connections: 16, rate: 1000}
	quiet, err := steady.during(r.ctx, r.Duration)
	if err != nil {
		return err
	}
	ctx, swept := context.WithCancel(r.ctx)
	var sweep errgroup.Group
	sweep.Go(func() error {
		defer swept()
		_, err := p.expect("deleted", r.Messages, "retention")
		return err
	})
	steady.first = quiet.acked
	busy, err := steady.run(ctx)
	r.atMost("ACK p99 at 1,000/s during a sweep", ms(busy.p99)/ms(quiet.p99), 3, "times that without",
		fmt.Sprintf("%.1f ms; %.1f ms without", ms(busy.p99), ms(quiet.p99)))
	return errors.Join(err, sweep.Wait())
}
