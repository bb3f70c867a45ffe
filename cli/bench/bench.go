// Package bench owns `ebb bench`: it times the real binary from the outside, in
// temporary projects and through real sockets, beside a floor that only
// appends and flushes.
package bench

import (
	"context"
	"fmt"
	"os"
	"time"
)

// Options describe a run.
type Options struct {
	// Binary is the ebb program to time.
	Binary string
	// Dir is where the temporary projects go, on the disk under test.
	Dir string
	// Messages is how many are stored for the rows that need a full store.
	Messages int
	// Duration is how long each timed load lasts.
	Duration time.Duration
	// Progress is told what is being measured.
	Progress func(label string)
}

// Row is one figure beside its target.
type Row struct {
	Work   string  `json:"work"`
	Value  float64 `json:"value"`
	Unit   string  `json:"unit"`
	Target float64 `json:"target"`
	// AtMost is set where less is better.
	AtMost bool   `json:"atMost"`
	Met    bool   `json:"met"`
	Note   string `json:"note,omitempty"`
}

// Result is a run's figures.
type Result struct {
	Messages int   `json:"messages"`
	Rows     []Row `json:"rows"`
}

type bench struct {
	Options
	ctx  context.Context
	rows []Row
	// receiving is the rate at which the store was filled.
	receiving float64
	// inOrder is the rate from MLLP to MLLP with a window of 1.
	inOrder float64
	// floorPort is where the floor listens, and floorRate is what it takes on one connection.
	floorPort int
	floorRate float64
	// sent numbers the messages of the loads that take turns.
	sent int
}

// Run measures every row.
func Run(ctx context.Context, options Options) (result Result, err error) {
	b := &bench{Options: options, ctx: ctx}
	if b.Dir, err = os.MkdirTemp(options.Dir, "ebb-bench-"); err != nil {
		return result, err
	}
	defer os.RemoveAll(b.Dir)
	floor, err := b.startFloor()
	if err != nil {
		return result, err
	}
	defer floor.stop()
	for _, step := range []struct {
		label   string
		measure func() error
	}{
		{"acknowledgements", b.acknowledgements},
		{"acknowledgements while delivering", b.whileDelivering},
		{"MLLP in to MLLP out", b.throughMLLP},
		{"HTTP in", b.httpIn},
		{"HTTP out", b.httpOut},
		{"files", b.files},
		{"a full store", b.fullStore},
		{"constant sweeps", b.constantSweeps},
		{"large messages", b.largeMessages},
	} {
		b.Progress(step.label)
		if err := step.measure(); err != nil {
			return result, fmt.Errorf("measuring %s: %w", step.label, err)
		}
	}
	return Result{options.Messages, b.rows}, nil
}

func (b *bench) atLeast(work string, value, target float64, unit, note string) {
	b.rows = append(b.rows, Row{work, value, unit, target, false, value >= target, note})
}

func (b *bench) atMost(work string, value, target float64, unit, note string) {
	b.rows = append(b.rows, Row{work, value, unit, target, true, value <= target, note})
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }
