package mllp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"ebb/engine/connector"
	"ebb/engine/format/hl7"
)

const (
	maxAck      = connector.Large
	writeBuffer = 16 << 10
	// resetWait is how long a receiver's system gets to say that it has closed a connection with bytes unread.
	resetWait = 20 * time.Millisecond
	probeWait = 250 * time.Millisecond
)

// outbound is one connection to a receiver. After anything unexpected it is closed, so that a late ACK
// is never taken for a later message's. Only read runs beside the goroutine that is using it.
type outbound struct {
	destination *Destination
	socket      net.Conn // closing it never waits, as closing TLS can
	conn        net.Conn
	out         *bufio.Writer
	incoming    chan frame
	closed      chan struct{}
	timer       *time.Timer // runs while an answer is awaited

	answered       bool // the receiver has answered on this connection, or under `ack: none` has kept it open
	omitsControlID bool // an ACK has come with no MSA-2
	unread         bool // the receiver closed the connection without reading the last query
	broken         bool

	secondAcks
}

type frame struct {
	body []byte
	err  error
}

func newOutbound(d *Destination, socket, conn net.Conn, longestAnswer int64) *outbound {
	c := &outbound{
		destination: d, socket: socket, conn: conn, out: bufio.NewWriterSize(conn, writeBuffer),
		incoming: make(chan frame, 64), closed: make(chan struct{}), timer: time.NewTimer(d.settings.Timeout),
	}
	go c.read(newFrameReader(conn, longestAnswer, nil))
	return c
}

func (c *outbound) read(frames *frameReader) {
	for {
		body, err := frames.next()
		if errors.Is(err, errCutShort) || (err == nil && len(bytes.TrimSpace(body)) == 0) {
			continue
		}
		select {
		case c.incoming <- frame{body, err}:
		case <-c.closed:
			return
		}
		if err != nil {
			return
		}
	}
}

// usable deals with all that has come since the last exchange, and reports whether the connection is still open.
func (c *outbound) usable() bool {
	c.committed()
	for !c.broken && len(c.incoming) > 0 {
		c.unawaited(<-c.incoming)
	}
	return !c.broken
}

// exchange returns how many requests were settled. If that is not all, the next has its failure in
// outcomes, or the error is the network's.
func (c *outbound) exchange(ctx context.Context, requests []request, outcomes []connector.Outcome) (settled int, err error) {
	stopWatching := context.AfterFunc(ctx, func() { c.socket.Close() })
	c.extend()
	written := make(chan error, 1)
	if len(requests) == 1 || !c.destination.settings.answers() {
		written <- c.write(requests)
	} else {
		// A receiver stops reading while its ACKs go unread, so they are read during the writing.
		go func() { written <- c.write(requests) }()
	}
	if !c.destination.settings.answers() {
		err = <-written
		written <- err
	}
	// If the write failed, so will the read, and it knows the cause better: a TLS alert, or an early refusal.
	for err == nil && settled < len(requests) {
		err = c.await(&requests[settled], &outcomes[settled], len(requests) == 1)
		if !outcomes[settled].Settled() {
			break
		}
		settled++
		if settled < len(requests) {
			c.extend()
		}
	}
	if settled < len(requests) {
		c.unread = requests[0].query && c.wasReset(err)
		c.hangUp()
	}
	if c.destination.options.Hold || c.destination.options.Revise == nil {
		c.awaitSecondAcks(nil)
	}
	failed := <-written != nil
	if !stopWatching() || failed || c.omitsControlID {
		c.hangUp()
	}
	if err != nil {
		err = cmp.Or(ctx.Err(), err)
	}
	return settled, err
}

// wasReset reports whether err, and what follows it, shows that the receiver closed with bytes unread.
func (c *outbound) wasReset(err error) bool {
	if !errors.Is(err, io.EOF) {
		return connector.Closed(err) && !errors.Is(err, io.ErrUnexpectedEOF)
	}
	time.Sleep(resetWait)
	_, err = c.socket.Write(nil)
	return connector.Closed(err)
}

func (c *outbound) extend() {
	timeout := c.destination.settings.Timeout
	_ = c.conn.SetWriteDeadline(time.Now().Add(timeout))
	c.timer.Reset(timeout)
}

func (c *outbound) hangUp() {
	if !c.broken {
		c.broken = true
		close(c.closed)
		c.socket.Close()
		c.expire(true)
	}
}

func (c *outbound) write(requests []request) error {
	for _, r := range requests {
		if !r.unframeable {
			// A bufio.Writer keeps its first error for Flush.
			_ = c.out.WriteByte(hl7.StartBlock)
			_, _ = c.out.Write(r.Body)
			_, _ = c.out.Write(frameEnd)
		}
	}
	return c.out.Flush()
}

// confirm tells a receiver that speaks release 2 that its answer has come.
func (c *outbound) confirm() {
	if c.destination.settings.Release2 {
		_ = c.conn.SetWriteDeadline(time.Now().Add(c.destination.settings.Timeout))
		_, _ = c.conn.Write(appendFrame(nil, []byte(commitAck))) // the next read finds any fault
	}
}

// await fills in the outcome of r, unless the network fails. alone says that no other request is in flight.
func (c *outbound) await(r *request, outcome *connector.Outcome, alone bool) error {
	switch {
	case r.unframeable:
		*outcome = connector.Outcome{Status: connector.Rejected, Code: "unframeable",
			Text: "the message holds the bytes 1C 0D, which would end its MLLP frame; remove them in a transform"}
		return nil
	case !c.destination.settings.answers():
		if err := c.probe(); err != nil {
			return err
		}
		*outcome = connector.Outcome{Status: connector.Delivered, Code: connector.CodeUnacknowledged, Sent: true}
		return nil
	}
	for outcome.Status == connector.NotTried {
		select {
		case <-c.timer.C:
			return fmt.Errorf("no answer within %s: %w", c.destination.settings.Timeout, os.ErrDeadlineExceeded)
		case f := <-c.incoming:
			if errors.Is(f.err, errTooLarge) {
				*outcome = connector.InvalidAck(errors.New("the answer is too large"), f.body)
				return nil
			}
			if f.err != nil {
				return f.err
			}
			c.judge(r, f.body, outcome, alone)
		}
	}
	c.answered = true
	return nil
}

// probe waits a moment after the first message to a receiver that never answers. If the receiver resets the
// connection, it has not had the message. If it closes in order, the next message needs a new connection.
func (c *outbound) probe() error {
	if c.answered {
		return nil
	}
	select {
	case <-time.After(probeWait):
	case f := <-c.incoming:
		if f.err != nil && (!errors.Is(f.err, io.EOF) || c.wasReset(f.err)) {
			return f.err
		}
		c.unawaited(f)
	}
	c.answered = true
	return nil
}

// judge sets the outcome of r from a frame, unless the frame is not the answer to r.
func (c *outbound) judge(r *request, body []byte, outcome *connector.Outcome, alone bool) {
	switch string(body) {
	case commitNak:
		*outcome = connector.Outcome{Status: connector.Failed, Code: "commit-nak", Sent: true,
			Text: "the receiver could not store the message (MLLP release 2)"}
		return
	case commitAck:
		if c.destination.settings.NoAck {
			outcome.Status = connector.Delivered
		}
		return
	}
	c.confirm()
	ack, err := hl7.ParseAck(body)
	hasControlID := strings.TrimSpace(ack.ControlID) != ""
	mismatch := r.identified && !connector.SameControlID(ack.ControlID, r.controlID)
	switch {
	case c.destination.settings.NoAck:
	case err != nil && r.query && !r.identified:
		*outcome = connector.Outcome{Status: connector.Delivered, Answer: connector.Answer{Body: body}, Sent: true}
	case err != nil:
		*outcome = connector.InvalidAck(err, body)
	case c.takeSecondAck(ack, body):
	case mismatch && hasControlID:
		*outcome = connector.Mismatch(r.controlID, ack)
	case mismatch && !alone && ack.Code.Accepted():
		c.omitsControlID = true
		*outcome = connector.Mismatch(r.controlID, ack)
	case ack.Code == hl7.CA && r.query && r.applicationAck != "NE": // the response is still to come
	default:
		c.omitsControlID = c.omitsControlID || (mismatch && alone)
		*outcome = connector.JudgeAck(ack, body)
		if ack.Code == hl7.CA && !r.query {
			c.expectSecondAck(r, ack.ControlID, outcome)
		}
	}
}
