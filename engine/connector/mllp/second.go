package mllp

import (
	"context"
	"slices"
	"time"

	"ebb/engine/connector"
	"ebb/engine/format/hl7"
)

// In HL7's enhanced mode a receiver answers CA once it has stored a message, and may later send a second ACK with
// what its application made of it. The queue moves on at the CA, and the second ACK revises the outcome.

const (
	maxExpected = 4096
	// A connection that is closing waits this long for second ACKs that MSH-16 asked for, and for others.
	closeWaitAsked   = 5 * time.Second
	closeWaitUnasked = 200 * time.Millisecond
)

// secondAcks is the part of an outbound that follows messages past their CA.
type secondAcks struct {
	expected []expectation // oldest first
	lastSend context.Context
	stop     chan struct{} // ends the watch; nil when there is none
	stopped  chan struct{}
}

type expectation struct {
	delivery  connector.Delivery
	controlID string
	since     time.Time
	asked     bool               // MSH-16 asks for a second ACK, and timeout has not passed
	outcome   *connector.Outcome // nil once the window has been committed
}

func (c *outbound) expectSecondAck(r *request, controlID string, outcome *connector.Outcome) {
	e := expectation{delivery: r.Delivery, controlID: controlID, since: time.Now(), outcome: outcome}
	e.delivery.Body, e.delivery.Meta = nil, nil
	e.asked = r.applicationAck != "" && r.applicationAck != "NE"
	outcome.Provisional = e.asked
	if r.Generation > 1 { // a second ACK would now be about the replay
		c.expected = slices.DeleteFunc(c.expected, func(old expectation) bool {
			return old.delivery.Message == r.Message && old.delivery.Generation < r.Generation
		})
	}
	if len(c.expected) == maxExpected {
		c.conclude(&c.expected[0], connector.Outcome{Status: connector.Delivered})
		c.expected = c.expected[1:]
	}
	c.expected = append(c.expected, e)
}

// takeSecondAck reports whether ack follows a CA.
func (c *outbound) takeSecondAck(ack hl7.Acknowledgement, raw []byte) bool {
	if ack.Code != hl7.AA && ack.Code != hl7.AE && ack.Code != hl7.AR {
		return false
	}
	i := slices.IndexFunc(c.expected, func(e expectation) bool { return connector.SameControlID(e.controlID, ack.ControlID) })
	if i < 0 {
		return false
	}
	outcome := connector.JudgeAck(ack, raw)
	if outcome.Status != connector.Delivered {
		// Later messages have left, so even an AR cannot be tried again in its place.
		outcome.Status = connector.Rejected
		outcome.Text = "after its CA, " + outcome.Text
	}
	c.conclude(&c.expected[i], outcome)
	c.expected = slices.Delete(c.expected, i, i+1)
	return true
}

func (c *outbound) conclude(e *expectation, outcome connector.Outcome) {
	revise := c.destination.options.Revise
	switch {
	case e.outcome != nil && outcome.Answer.Body == nil:
		e.outcome.Provisional = false
	case e.outcome != nil:
		*e.outcome = outcome
	case revise != nil && (e.asked || outcome.Status != connector.Delivered):
		revise(e.delivery, outcome)
	}
	e.asked = false
}

// committed notes that the outcomes so far have been handed over.
func (c *outbound) committed() {
	for i := len(c.expected) - 1; i >= 0 && c.expected[i].outcome != nil; i-- {
		c.expected[i].outcome = nil
	}
	c.expire(false)
}

// expire makes the CA final for each delivery whose second ACK is overdue or, if all is set, is still awaited. It
// returns the time left for the oldest that is still awaited, or 0 if there is none.
func (c *outbound) expire(all bool) time.Duration {
	for i := range c.expected {
		e := &c.expected[i]
		if !e.asked {
			continue
		}
		if left := c.destination.settings.Timeout - time.Since(e.since); left > 0 && !all {
			return left
		}
		c.conclude(e, connector.Outcome{Status: connector.Delivered})
	}
	return 0
}

// unawaited takes a frame that came while no request was waiting for its first answer.
func (c *outbound) unawaited(f frame) {
	if f.err != nil {
		c.hangUp()
	} else if ack, err := hl7.ParseAck(f.body); err == nil {
		c.confirm()
		c.takeSecondAck(ack, f.body)
	}
}

// awaitSecondAcks returns when none that was asked for is awaited any longer, or when stop is closed.
func (c *outbound) awaitSecondAcks(stop <-chan struct{}) {
	for left := c.expire(false); left > 0 && c.takeFrame(stop, time.After(left)); {
		left = c.expire(false)
	}
}

// takeFrame waits for a frame or the timeout, and reports whether it is worth waiting again.
func (c *outbound) takeFrame(stop <-chan struct{}, timeout <-chan time.Time) bool {
	select {
	case <-stop:
		return false
	case <-timeout:
	case f := <-c.incoming:
		c.unawaited(f)
	}
	return !c.broken
}

// watch takes second ACKs while the queue is idle, until stopWatching.
func (c *outbound) watch(lastSend context.Context) {
	c.lastSend = lastSend
	if !c.usable() || len(c.expected) == 0 {
		return
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	c.stop, c.stopped = stop, stopped
	go func() {
		defer close(stopped)
		c.awaitSecondAcks(stop)
		for !c.broken && c.takeFrame(stop, nil) {
		}
	}()
}

func (c *outbound) stopWatching() {
	if c.stop != nil {
		close(c.stop)
		<-c.stopped
		c.stop = nil
	}
}

// finish closes the connection in good order.
func (c *outbound) finish() {
	c.stopWatching()
	if len(c.expected) > 0 && !c.broken {
		asked, cancel := context.WithTimeout(c.lastSend, closeWaitAsked)
		defer cancel()
		c.awaitSecondAcks(asked.Done())
	}
	if n := len(c.expected); n > 0 && !c.broken {
		unasked, cancel := context.WithDeadline(c.lastSend, c.expected[n-1].since.Add(closeWaitUnasked))
		defer cancel()
		for len(c.expected) > 0 && c.takeFrame(unasked.Done(), nil) {
		}
	}
	_ = c.conn.Close() // the peer may be gone already, and nothing is in flight
	c.hangUp()
}
