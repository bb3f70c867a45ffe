package deliver

import (
	"cmp"
	"slices"

	"ebb/engine/fault"
	"ebb/eventlog/event"
	"ebb/projections"
)

// scope is the part of one message that an action is about.
type scope struct {
	// picked is indexes in the row's deliveries, rising.
	picked []int
	// unreached is the destinations that are to have the message, and have no delivery of it.
	unreached []string
	// whole is set if it is the message itself, and so any destination that its scripts choose.
	whole bool
}

func (s scope) isEmpty() bool { return !s.whole && len(s.picked)+len(s.unreached) == 0 }

func (s scope) has(i int) bool {
	_, found := slices.BinarySearch(s.picked, i)
	return found
}

func (s scope) equal(o scope) bool {
	return s.whole == o.whole && slices.Equal(s.picked, o.picked) && slices.Equal(s.unreached, o.unreached)
}

// destinations names each destination in the scope once.
func (s scope) destinations(row *projections.Row) []string {
	names := slices.Clone(s.unreached)
	for _, i := range s.picked {
		if name := row.Deliveries[i].Destination; !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// covers reports whether a delivery is current, and is to a destination or, given "", to any.
func covers(d *event.Delivery, destination string) bool {
	return !d.Replaced && (destination == "" || d.Destination == destination)
}

// pick returns the indexes of the current deliveries to a destination, or given "" to any, that pass a test.
func pick(row *projections.Row, destination string, test func(*event.Delivery) bool) (picked []int) {
	for i := range row.Deliveries {
		if d := &row.Deliveries[i]; covers(d, destination) && test(d) {
			picked = append(picked, i)
		}
	}
	return picked
}

func always(*event.Delivery) bool { return true }

// currentOutputs returns the indexes of a message's current deliveries to a destination, in the order of its outputs.
func currentOutputs(row *projections.Row, destination string) []int {
	return inOutputOrder(row, pick(row, destination, always))
}

// inOutputOrder returns indexes of a row's deliveries, sorted by the order of their outputs.
func inOutputOrder(row *projections.Row, indexes []int) []int {
	return slices.SortedStableFunc(slices.Values(indexes), func(a, b int) int {
		return outputNumber(&row.Deliveries[a]) - outputNumber(&row.Deliveries[b])
	})
}

func outputNumber(d *event.Delivery) int { return cmp.Or(d.For, d.N) }

// deliveryStatus is the status of the deliveries that a filter's status names. What a dry run held back is stored.
func deliveryStatus(name string) event.Status {
	status, _ := event.ParseStatus(name)
	if name != "" && status == event.Stored {
		return event.DryRun
	}
	return status
}

func refuse(row *projections.Row, code, cause string) *fault.Error {
	return fault.Errorf(fault.Refused, code, "message %d %s", row.ID, cause)
}

// replayScope says what a replay sends again. An empty scope means that a filter passes the message over.
func (o *Outbox) replayScope(row *projections.Row, req ReplayRequest) (s scope, why *fault.Error) {
	byID, status := len(req.IDs) > 0, req.Status
	if byID && (row.Outcome == event.Failed || pick(row, req.Destination, (*event.Delivery).IsFailed) != nil) {
		status = event.Failed.String() // what was delivered beside a failure is not sent twice
	}
	wanted := deliveryStatus(status)
	s.picked = pick(row, req.Destination, func(d *event.Delivery) bool { return status == "" || d.Status == wanted })
	current := pick(row, "", always)
	reachedNone := len(current) == 0 || row.AwaitsScripts()
	failedBeforeDelivery := wanted == event.Failed && row.Outcome == event.Failed
	hasStatusItself := status == row.Status().String() && (reachedNone || row.Outcome == wanted)
	// ofOutcome is set if the replay is about the message itself, and not only about some of its deliveries.
	ofOutcome := status == "" || failedBeforeDelivery || hasStatusItself
	if !ofOutcome && s.picked == nil {
		return scope{}, nil
	}
	if why := o.refuseReplay(row, req); why != nil {
		return s, why
	}
	s.whole = ofOutcome && req.Destination == "" && len(s.picked) == len(current) && !req.Resend
	for _, d := range o.channel.Settings().Destinations {
		if ofOutcome && cmp.Or(req.Destination, d.Name) == d.Name && pick(row, d.Name, always) == nil && !req.Resend {
			s.unreached = append(s.unreached, d.Name)
		}
	}
	if !byID && o.spareAwaited(row, &s) && s.isEmpty() {
		return s, refuse(row, "awaited", "is one whose sender waited for the answer, so it is replayed only by its id")
	}
	if !s.whole {
		s.drop(row, func(d *event.Delivery) bool { return !o.hasDestination(d.Destination) || req.Resend && !d.HasOutput() })
	}
	switch {
	case s.isEmpty() && req.Resend:
		return s, refuse(row, "no-outputs", "has no stored output to send: replay it without resend")
	case s.isEmpty():
		return s, refuse(row, "no-destination", "is for a destination that the channel no longer has: clear it, or name another")
	case s.onItsWay(row):
		return s, refuse(row, "pending", "still has a delivery pending: wait for it, clear it, or name another destination")
	}
	s.addStuck(row)
	return s, nil
}

func (o *Outbox) refuseReplay(row *projections.Row, req ReplayRequest) *fault.Error {
	several := len(o.channel.Settings().Destinations) > 1
	unrouted := row.Outcome == event.Failed && pick(row, "", (*event.Delivery).HasOutput) == nil
	switch {
	case row.Dropped != 0:
		return fault.ContentDropped(row.ID)
	case o.PassesThrough():
		return refuse(row, "no-queue", "is of a channel that now stores no content, and so has no queue")
	case req.Destination != "" && !o.hasDestination(req.Destination):
		return refuse(row, "no-destination", "is of a channel that has no such destination")
	case row.Hidden():
		return refuse(row, "superseded", "is an old version of a record")
	case row.Delivery(event.ScriptQueue, 1).IsPending():
		return refuse(row, "pending", "still waits for its scripts")
	case req.Destination != "" && unrouted && several && !req.isEdit():
		return refuse(row, "not-routed", "failed before it reached any destination: replay it without naming one")
	}
	return nil
}

func (s *scope) drop(row *projections.Row, test func(*event.Delivery) bool) {
	s.picked = slices.DeleteFunc(s.picked, func(i int) bool { return test(&row.Deliveries[i]) })
}

// spareAwaited takes out of a scope what a sender waited for, and reports whether there was any.
// That sender was told of the failure, and may have sent the message again.
func (o *Outbox) spareAwaited(row *projections.Row, s *scope) bool {
	before := len(s.picked) + len(s.unreached)
	s.drop(row, func(d *event.Delivery) bool { return d.Awaited })
	if reply, replies := o.ReplyDestination(); replies {
		s.unreached = slices.DeleteFunc(s.unreached, func(name string) bool { return name == reply.Name })
	}
	spared := len(s.picked)+len(s.unreached) < before
	s.whole = s.whole && !spared
	return spared
}

// onItsWay reports whether a picked delivery is pending, and not stuck behind the same message's own rejection.
func (s scope) onItsWay(row *projections.Row) bool {
	return slices.ContainsFunc(s.picked, func(i int) bool {
		d := &row.Deliveries[i]
		blocksIt := func(o *event.Delivery) bool { return o.Blocking && outputNumber(o) < outputNumber(d) }
		return d.Status == event.Pending && pick(row, d.Destination, blocksIt) == nil
	})
}

// addStuck takes in the outputs that wait in a queue behind a picked one, since its replay must leave before them.
func (s *scope) addStuck(row *projections.Row) {
	first := map[string]int{}
	for _, i := range s.picked {
		if d := &row.Deliveries[i]; d.IsQueued() {
			first[d.Destination] = min(cmp.Or(first[d.Destination], outputNumber(d)), outputNumber(d))
		}
	}
	stuck := pick(row, "", func(d *event.Delivery) bool {
		return d.IsQueued() && first[d.Destination] != 0 && outputNumber(d) > first[d.Destination]
	})
	s.picked = slices.Compact(slices.Sorted(slices.Values(append(s.picked, stuck...))))
}
