package deliver

import (
	"cmp"
	"slices"

	"ebb/engine/pipeline"
	"ebb/eventlog"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// planGeneration puts a new generation in the place of a scope.
func (o *Outbox) planGeneration(
	row *projections.Row, s scope, replayed *event.Replayed, g *pipeline.Generation, fields []byte,
) (*change, error) {
	key, err := o.Log.Keys.Get(row.KeySlot(), keys.Content)
	if keys.IsLost(err) {
		return nil, projections.ErrGone
	} else if err != nil {
		return nil, err
	}
	c := &change{failure: g.Failure, done: func() { o.AnnounceOutcome(row.ID, g) }}
	if i := slices.IndexFunc(g.Deliveries, func(d event.Delivery) bool { return d.Status == event.Failed }); i >= 0 {
		d := g.Deliveries[i]
		c.failure = pipeline.Failure{Code: d.Code, Summary: "the scripts gave no output for destination " + d.Destination}
	}
	replayed.ID = row.ID
	if !s.whole {
		replayed.Partial, replayed.Replaces = true, s.picked
		o.keepFailure(g, row, s)
	}
	o.HoldBack(g.Deliveries)
	o.HoldQueues(g)
	enqueue(g.Deliveries, row, s)
	packed := packOutputs(g)
	c.add = func(tx eventlog.Tx) {
		sealOutputs(tx, &key, g, packed, replayed, fields)
		tx.Add(replayed)
	}
	return c, nil
}

// keepFailure is for a message that failed before delivery, and now goes to only some destinations.
// It gives each other one a failed delivery, since the message would otherwise pass for delivered.
func (o *Outbox) keepFailure(g *pipeline.Generation, row *projections.Row, s scope) {
	for _, d := range o.channel.Settings().Destinations {
		if row.Outcome == event.Failed && !slices.Contains(s.unreached, d.Name) && pick(row, d.Name, always) == nil {
			g.Deliveries = append(g.Deliveries, event.FailedDelivery(d.Name, row.Code))
		}
	}
}

// enqueue numbers new deliveries after the old. Where one that they replace stands in a queue, they take its place.
func enqueue(deliveries []event.Delivery, row *projections.Row, s scope) {
	last, place := map[string]int{}, map[string]uint64{}
	for i := range row.Deliveries {
		old := &row.Deliveries[i]
		last[old.Destination] = max(last[old.Destination], old.N)
		if s.has(i) && old.IsQueued() {
			place[old.Destination] = min(cmp.Or(place[old.Destination], old.Order), old.Order)
		}
	}
	for i := range deliveries {
		d := &deliveries[i]
		last[d.Destination]++
		d.N = last[d.Destination]
		d.Replays = row.Replays + 1
		d.Order = place[d.Destination]
	}
}

// packOutputs packs the outputs of a message whose body is stored already.
func packOutputs(g *pipeline.Generation) []byte {
	if len(g.Parts) < 2 {
		return nil
	}
	return event.Pack(append([][]byte{nil}, g.Parts[1:]...))
}

// sealOutputs seals a generation of a stored message, and points the event at it.
func sealOutputs(tx eventlog.Tx, key *keys.Key, g *pipeline.Generation, packed []byte, e *event.Replayed, fields []byte) {
	parts := tx.Seal(key, e.ID, packed)
	for i := range g.Deliveries {
		if d := &g.Deliveries[i]; d.Part > 0 || d.MetaPart > 0 {
			d.Parts = parts
		}
	}
	if e.Outputs != nil {
		e.OutputParts = parts
	}
	e.Outcome, e.Code, e.Deliveries = g.Outcome, g.Failure.Code, g.Deliveries
	e.Error = g.Seal(tx, key, e.ID)
	e.Fields = tx.Seal(key, e.ID, fields)
}
