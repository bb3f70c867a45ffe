package engine

import (
	"context"

	"ebb/retention"
)

// SweepThrough applies the channels' clocks with the engine's store behind a test's wrapper.
func (e *Engine) SweepThrough(ctx context.Context, wrap func(retention.Store) retention.Store) (retention.Report, error) {
	e.sweeping.Lock()
	defer e.sweeping.Unlock()
	s, err := e.newSweep(ctx, system(), e.Now())
	if err != nil {
		return retention.Report{}, err
	}
	return retention.Sweep(ctx, wrap(s), s.options)
}
