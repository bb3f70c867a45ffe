package bench

import (
	"fmt"
	"strconv"
)

// rounds is how often two things that are compared take turns, so that a drift in the machine's speed touches both.
const rounds = 3

// inTurns runs two loads in turns, for the run's duration each. Their p99 is that of the worst turn.
func (b *bench) inTurns(first, second load) (sums [2]timing, err error) {
	for range rounds {
		for i, l := range [...]load{first, second} {
			l.first = b.sent
			t, err := l.during(b.ctx, b.Duration/rounds)
			if err != nil {
				return sums, err
			}
			b.sent += t.acked
			sums[i].acked += t.acked
			sums[i].rate += t.rate / rounds
			sums[i].p99 = max(sums[i].p99, t.p99)
		}
	}
	return sums, nil
}

// startFloor starts the server that the engine is compared with.
func (b *bench) startFloor() (floor process, err error) {
	if b.floorPort, err = freePort(); err != nil {
		return floor, err
	}
	return b.launch("bench", "--floor", strconv.Itoa(b.floorPort), "--dir", b.Dir)
}

// besideFloor has the floor and an engine take turns.
func (b *bench) besideFloor(port, connections int) (floor, engine timing, err error) {
	sums, err := b.inTurns(load{port: b.floorPort, connections: connections}, load{port: port, connections: connections})
	return sums[0], sums[1], err
}

func (b *bench) ofTheFloor(work string, rate, floor, target float64, more string) {
	b.atLeast(work, rate/floor, target, "of the floor", fmt.Sprintf("%.0f/s; the floor %.0f/s%s", rate, floor, more))
}

func (b *bench) acknowledgements() error {
	port, err := freePort()
	if err != nil {
		return err
	}
	p, err := b.newProject("acknowledge", mllpSource(port))
	if err != nil {
		return err
	}
	engine, err := p.start()
	if err != nil {
		return err
	}
	defer engine.stop()
	idle := engine.memory()

	floor, own, err := b.besideFloor(port, 1)
	if err != nil {
		return err
	}
	b.ofTheFloor("MLLP acknowledged, 1 connection", own.rate, floor.rate, 0.6, "")

	floor, own, err = b.besideFloor(port, 64)
	if err != nil {
		return err
	}
	b.ofTheFloor("MLLP acknowledged, 64 connections", own.rate, floor.rate, 0.7, "")
	b.atMost("ACK p99, 64 connections", ms(own.p99), 25, "ms", fmt.Sprintf("the floor %.1f ms", ms(floor.p99)))
	if idle > 0 {
		b.atMost("Memory, idle", idle, 30, "MB", "")
	}
	return nil
}

func (b *bench) whileDelivering() error {
	r, err := b.newRelay("delivering", 1)
	if err != nil {
		return err
	}
	defer r.close()
	floor, own, err := b.besideFloor(r.port, 1)
	if err != nil {
		return err
	}
	b.floorRate = floor.rate
	behind := fmt.Sprintf("; delivery ended %d behind", own.acked-int(r.sink.count.Load()))
	b.ofTheFloor("MLLP acknowledged, 1 connection, while delivering", own.rate, floor.rate, 0.6, behind)
	return b.await(r.sink, own.acked)
}
