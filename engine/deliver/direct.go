package deliver

import (
	"context"

	"ebb/engine/config"
	"ebb/engine/connector"
	"ebb/eventlog/event"
)

// SendDirect sends deliveries that are in no queue, and commits what became of them. It returns outcomes
// as far as the window of the first that is not settled. Calls for one channel must take turns.
func (o *Outbox) SendDirect(
	ctx context.Context, settings config.Destination, deliveries []connector.Delivery,
) (all []connector.Outcome, err error) {
	o.sending.RLock()
	defer o.sending.RUnlock()
	destination, err := o.directDestination(settings)
	if err != nil {
		return nil, err
	}
	err = destination.Send(ctx, deliveries, func(outcomes []connector.Outcome) error {
		sent := deliveries[len(all):]
		all = append(all, outcomes...)
		return o.commitDirect(settings.Name, sent, outcomes)
	})
	return all, err
}

// AskDirect is SendDirect for one query that a sender waits for. Many may be in flight.
func (o *Outbox) AskDirect(
	ctx context.Context, settings config.Destination, query connector.Delivery,
) (*connector.Reply, error) {
	outcome := o.query(ctx, settings, query)
	return replyWith(outcome), o.commitDirect(settings.Name, []connector.Delivery{query}, []connector.Outcome{outcome})
}

// commitDirect keeps nothing of what the destination said but its code.
func (o *Outbox) commitDirect(destination string, deliveries []connector.Delivery, outcomes []connector.Outcome) error {
	var events []event.Event
	for i, outcome := range outcomes {
		d := deliveries[i]
		attempt := &event.Attempted{ID: d.Message, Destination: destination, N: d.N, Status: event.Failed, Code: outcome.Code}
		switch outcome.Status {
		case connector.NotTried:
			continue
		case connector.Delivered:
			attempt.Status = event.Delivered
			o.announceDelivery(attempt)
		default:
			o.AnnounceFailure(d.Message, destination, outcome.Code, "the destination did not take it")
		}
		events = append(events, attempt)
	}
	// A compaction that carries the row must not write over the attempt.
	return o.Deleter.BetweenDecisions(func() error { return o.Log.Append(events...) })
}

// directDestination returns a destination that no worker has, opening it if need be.
func (o *Outbox) directDestination(settings config.Destination) (destination connector.Destination, err error) {
	o.directMu.Lock()
	defer o.directMu.Unlock()
	if destination = o.direct[settings.Name]; destination != nil {
		return destination, nil
	}
	if destination, err = o.openDestination(settings, nil); err == nil {
		o.direct[settings.Name] = destination
	}
	return destination, err
}

// CloseDirect closes the destinations that no worker has, once what they are sending is done.
func (o *Outbox) CloseDirect() {
	o.sending.Lock()
	defer o.sending.Unlock()
	for name, destination := range o.direct {
		o.closeDestination(name, destination)
	}
	clear(o.direct)
}
