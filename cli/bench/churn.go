package bench

import (
	"errors"
	"fmt"
)

// constantSweeps receives at a steady rate while a sweep every second deletes what is a second old, so that
// erasure and compaction never stop.
func (b *bench) constantSweeps() error {
	port, err := freePort()
	if err != nil {
		return err
	}
	p, err := b.newProject("churn", mllpSource(port)+"retention: 1s")
	if err := errors.Join(err, p.write("ebb.yaml", settings+"defaults: { retentionInterval: 1s }\n")); err != nil {
		return err
	}
	engine, err := p.start()
	if err != nil {
		return err
	}
	defer engine.stop()
	t, err := load{port: port, connections: 64, rate: 10_000}.during(b.ctx, 4*b.Duration)
	if err != nil {
		return err
	}
	b.atMost("ACK p99 at 10,000/s under constant sweeps", ms(t.p99), 15, "ms", fmt.Sprintf("%.0f/s", t.rate))
	return nil
}
