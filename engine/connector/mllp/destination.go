package mllp

import (
	"bytes"
	"context"
	"crypto/tls"
	"slices"
	"sync"

	"ebb/engine/connector"
	"ebb/engine/format/hl7"
)

// Destination sends its queue over one connection, which it keeps open, and queries over others.
type Destination struct {
	settings DestinationSettings
	options  connector.DestinationOptions
	secure   *tls.Config
	link     *outbound // nil when not connected
	// oneAtATime is set once the receiver has left out MSA-2, without which ACKs in a window cannot be told apart.
	oneAtATime bool

	asking chan struct{} // a place for each query in flight
	mu     sync.Mutex
	idle   []*outbound // between queries
	closed bool
}

// Open connects to nothing yet.
func (c DestinationSettings) Open(o connector.DestinationOptions) (connector.Destination, error) {
	secure, err := c.TLS.Client(c.Host)
	if err != nil {
		return nil, err
	}
	return &Destination{
		settings: c,
		options:  o,
		secure:   secure,
		asking:   make(chan struct{}, connector.QueriesAtOnce(c.Connections)),
	}, nil
}

// Window is how many messages are sent ahead of their ACKs.
func (d *Destination) Window() int { return d.settings.Window }

// Recover has nothing to do: what was not committed is sent again.
func (d *Destination) Recover(func(uint64, int) bool) error { return nil }

// Send writes a window of frames while it reads their ACKs.
func (d *Destination) Send(ctx context.Context, deliveries []connector.Delivery, commit func([]connector.Outcome) error) error {
	if d.link != nil {
		d.link.stopWatching()
	}
	err := connector.ByWindow(ctx, d.Window(), deliveries, commit, func(part []connector.Delivery, outcomes []connector.Outcome) {
		requests := make([]request, len(part))
		for i, v := range part {
			requests[i] = d.prepare(v)
		}
		d.send(ctx, requests, outcomes)
	})
	if d.link != nil {
		d.link.watch(ctx)
	}
	return err
}

// request is a delivery made ready to send.
type request struct {
	connector.Delivery
	controlID      string
	applicationAck string // MSH-16
	identified     bool   // it is HL7, so its ACK must repeat controlID
	unframeable    bool
	query          bool // its sender is waiting for the answer
}

func (d *Destination) prepare(v connector.Delivery) request {
	r := request{Delivery: v}
	if m := connector.ParseHL7(d.options.Format, v.Body); m != nil {
		r.Body, r.identified = hl7.WithCR(v.Body), true
		r.controlID, r.applicationAck = m.ControlID(), m.ApplicationAckType()
	}
	r.unframeable = bytes.Contains(r.Body, frameEnd)
	return r
}

func (d *Destination) send(ctx context.Context, requests []request, outcomes []connector.Outcome) {
	for len(requests) > 0 {
		var err error
		if d.link == nil || !d.link.usable() {
			d.link, err = d.connect(ctx, maxAck)
		}
		hadAnswered := false
		if err == nil {
			n := len(requests)
			if d.oneAtATime || (!d.settings.answers() && !d.link.answered) {
				n = 1
			}
			var settled int
			settled, err = d.link.exchange(ctx, requests[:n], outcomes[:n])
			requests, outcomes = requests[settled:], outcomes[settled:]
			hadAnswered = d.link.answered
			d.oneAtATime = d.oneAtATime || d.link.omitsControlID
			if settled < n && err == nil {
				return
			}
		}
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
		case hadAnswered && connector.Closed(err):
			// Receivers close idle connections, and some close after every ACK. A new connection that
			// is closed before its first answer is a failed attempt, so this cannot spin.
		default:
			outcomes[0] = connector.Unreachable(err)
			return
		}
	}
}

func (d *Destination) connect(ctx context.Context, longestAnswer int64) (*outbound, error) {
	socket, conn, err := dialPeer(ctx, d.settings.Address(), d.secure, d.settings.Timeout)
	if err != nil {
		return nil, err
	}
	return newOutbound(d, socket, conn, longestAnswer), nil
}

// Ask sends a query on a connection that carries no other, and returns the answer.
func (d *Destination) Ask(ctx context.Context, v connector.Delivery) connector.Outcome {
	ctx, cancel := context.WithTimeout(ctx, d.settings.Timeout)
	defer cancel()
	select {
	case d.asking <- struct{}{}:
		defer func() { <-d.asking }()
	case <-ctx.Done():
		return connector.Unreachable(ctx.Err())
	}
	r := d.prepare(v)
	r.query = true
	for {
		link, err := d.borrow(ctx)
		if err != nil {
			return connector.Unreachable(err)
		}
		var outcomes [1]connector.Outcome
		_, err = link.exchange(ctx, []request{r}, outcomes[:])
		d.giveBack(link)
		if err == nil {
			return outcomes[0]
		}
		// The receiver closed a connection that it had used before, just as the query was sent.
		if link.answered && link.unread && ctx.Err() == nil {
			continue
		}
		outcome := connector.Unreachable(err)
		outcome.Sent = true
		return outcome
	}
}

func (d *Destination) borrow(ctx context.Context) (*outbound, error) {
	d.mu.Lock()
	for i, link := range slices.Backward(d.idle) {
		d.idle = d.idle[:i]
		if link.usable() {
			d.mu.Unlock()
			return link, nil
		}
	}
	d.mu.Unlock()
	return d.connect(ctx, d.options.LongestAnswer())
}

func (d *Destination) giveBack(link *outbound) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed || link.broken {
		link.hangUp()
		return
	}
	d.idle = append(d.idle, link)
}

// Close hangs up, after a short wait for application ACKs that are still due.
func (d *Destination) Close() error {
	if d.link != nil {
		d.link.finish()
		d.link = nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, link := range d.idle {
		link.finish()
	}
	d.idle, d.closed = nil, true
	return nil
}
