package query

import (
	"ebb/engine/deliver"
	"ebb/engine/fault"
	"ebb/eventlog/event"
	"ebb/projections"
)

// mostAhead bounds how far a queue is read to give a delivery's position.
const mostAhead = 100_000

// locate says where each of a message's deliveries stands in its queue.
func (r *Reader) locate(row *projections.Row, shown []Delivery) (err error) {
	for i := range shown {
		d := &row.Deliveries[i]
		if i == 0 || !followsInQueue(&row.Deliveries[i-1], d) {
			if shown[i].Position, err = r.Store.Position(row, d, mostAhead); err != nil {
				return err
			}
		} else if shown[i-1].Position > 0 {
			shown[i].Position = shown[i-1].Position + 1
		}
	}
	return nil
}

// followsInQueue reports whether a delivery waits right behind another.
func followsInQueue(ahead, d *event.Delivery) bool {
	return ahead.IsQueued() && d.IsQueued() && ahead.Destination == d.Destination && ahead.Order == d.Order
}

// rawOutput returns the output for a destination that an edit would replace.
func (r *Reader) rawOutput(row *projections.Row, destination string) ([]byte, error) {
	i, _ := deliver.Editable(row, destination)
	if i < 0 || !row.Deliveries[i].HasOutput() {
		return nil, fault.Errorf(fault.NotFound, "no-outputs", "message %d has no output for that destination", row.ID).
			WithHint("without a destination, you get the message as it was received")
	}
	return r.Store.Content(row).Output(&row.Deliveries[i])
}
