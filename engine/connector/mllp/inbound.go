package mllp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"ebb/engine/connector"
	"ebb/engine/format"
)

const (
	maxBatch = 256
	// closeWait is how long a connection that is closing reads on. To close with bytes unread sends a
	// reset, which can destroy ACKs that the sender has yet to read.
	closeWait = 100 * time.Millisecond
)

const framingHint = "a frame is 0B, the message, 1C 0D"

var errHTTP = errors.New("it sent an HTTP request, and this port takes MLLP")

// inbound is one sender's connection. Its goroutine reads, stores and answers, so ACKs keep their order.
type inbound struct {
	*Source
	conn net.Conn
	ctx  context.Context // ends reading
	work context.Context // ends everything

	peer    []string // its address, as a batch has it
	frames  *frameReader
	timed   bool // a read deadline is set
	memory  connector.Reservation
	batch   [][]byte
	answers []byte
}

func (c *inbound) serve() {
	defer c.conn.Close()
	defer context.AfterFunc(c.work, func() { c.conn.Close() })()
	defer context.AfterFunc(c.ctx, func() { _ = c.conn.SetReadDeadline(time.Now()) })()
	c.peer = []string{c.conn.RemoteAddr().String()}
	c.frames = newFrameReader(c, c.options.MaxMessage, c.reserve)
	c.frames.noTabs = strings.HasSuffix(c.options.Format.MediaType, "json") ||
		strings.HasSuffix(c.options.Format.MediaType, "xml")
	c.memory.IdleTimeout = c.settings.IdleTimeout

	err := c.handshake()
	for err == nil {
		err = c.exchange()
	}
	switch {
	case c.work.Err() != nil:
	case c.ctx.Err() != nil:
		c.closeInOrder()
	case errors.Is(err, os.ErrDeadlineExceeded):
		c.warn("closed a connection that stalled, or sent a large frame too slowly (idleTimeout); " + framingHint)
	case !connector.Closed(err):
		c.warn("closed a connection", "cause", err)
	case c.frames.inside || c.frames.stray:
		c.warn("a sender hung up without finishing a frame; " + framingHint)
	}
}

func (c *inbound) warn(message string, details ...any) {
	c.options.Log.Warn("mllp: "+message, append(details, "peer", c.conn.RemoteAddr().String())...)
}

// handshake finishes TLS, and turns away a web page that posts a frame to this port.
func (c *inbound) handshake() error {
	if secure, ok := c.conn.(*tls.Conn); ok {
		ctx, cancel := context.WithTimeout(c.ctx, c.settings.IdleTimeout)
		defer cancel()
		if err := secure.HandshakeContext(ctx); err != nil {
			return err
		}
	}
	if _, err := c.frames.in.Peek(1); err != nil {
		return err
	}
	if bytes.HasPrefix(c.frames.buffered(), []byte("POST /")) {
		return errHTTP
	}
	return nil
}

// Read lets a connection stay idle for ever between frames, as hospital feeds do, but not within one.
func (c *inbound) Read(p []byte) (int, error) {
	if c.frames.inside || c.frames.stray {
		c.timed = true
		_ = c.conn.SetReadDeadline(c.memory.Deadline())
	} else if c.timed {
		c.timed = false
		_ = c.conn.SetReadDeadline(time.Time{})
	}
	// Checked last, since the lines above may have undone the deadline that stopping sets.
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.conn.Read(p)
}

func (c *inbound) reserve(size int) bool {
	return c.memory.Grow(c.ctx, int64(size), c.options.MaxMessage)
}

// exchange waits for a frame, takes it with those already read behind it, and answers them in one write.
func (c *inbound) exchange() error {
	defer c.memory.Release()
	var err error
	for more := true; more; {
		err = c.takeFrame()
		// The answer to a query must not wait for the next query's.
		more = err == nil && len(c.batch) < maxBatch && c.settings.Reply == "" && c.frames.ready()
	}
	c.flush()
	c.memory.Release()
	if len(c.answers) == 0 {
		return err
	}
	_ = c.conn.SetWriteDeadline(time.Now().Add(c.settings.IdleTimeout))
	_, writeErr := c.conn.Write(c.answers)
	c.answers = c.answers[:0]
	if cap(c.answers) > connector.Large {
		c.answers = nil
	}
	return cmp.Or(err, writeErr)
}

func (c *inbound) takeFrame() error {
	frame, err := c.frames.next()
	switch {
	case errors.Is(err, errTooLarge):
		c.flush()
		c.answer(frame, tooLarge, "the message is "+c.refusals.TooLarge().Message)
	case errors.Is(err, errNoRoom):
		c.flush()
		refusal := c.refusals.NoRoom()
		c.answer(frame, notNow, refusal.Message+"; "+refusal.Hint)
	case errors.Is(err, errCutShort):
		// Its sender is waiting for the answer to the next frame, and would take any other for that.
		c.warn("a frame broke off and the next began; it is neither stored nor answered")
		c.refusals.CutShort()
	case err != nil:
		return err
	case string(frame) == commitAck || string(frame) == commitNak:
	case len(bytes.Trim(frame, " \t\r\n\x00")) == 0: // a keep-alive
	default:
		c.split(frame)
	}
	return nil
}

// split adds a frame of one message to the batch. A frame of several is stored by itself, all or none.
func (c *inbound) split(frame []byte) {
	messages, fault := c.options.Format.SplitFrame(frame)
	// Some letters of UTF-16 have the two bytes that end a frame.
	if format.IsUTF16WithoutLineEnd(frame) {
		fault = errors.New("the frame is UTF-16 and has no line end, so one of its letters may have ended it; send UTF-8")
	}
	if fault == nil && len(messages) == 1 {
		c.batch = append(c.batch, messages[0])
		return
	}
	if len(messages) > connector.MaxMessages {
		fault = fmt.Errorf("the frame holds more than %d messages", connector.MaxMessages)
	}
	c.flush()
	switch {
	case fault != nil:
		c.answer(frame, invalid, fault.Error()+"; nothing of the frame was stored")
	case len(messages) == 0:
		c.answer(frame, accepted, "") // a batch with no message
	case c.settings.Reply != "":
		c.answer(frame, invalid, "the frame holds several messages, and each needs its own reply; send one at a time")
	default:
		c.storeTogether(messages)
	}
}

const cannotStore = "the message cannot be stored now; send it again later"

func (c *inbound) storeTogether(messages [][]byte) {
	receipt, err := c.options.Receiver.Receive(c.work, connector.Batch{Messages: messages, Sources: c.peer, Strict: true})
	if refusal, refused := errors.AsType[*connector.Refusal](err); refused {
		c.answer(messages[0], invalid, refusal.Message+"; nothing of the frame was stored")
	} else if err != nil {
		c.answer(messages[0], notNow, cannotStore)
	} else {
		c.refusals.Stored(len(messages[0]))
		c.reply(messages[0], connector.OneReply(receipt.Replies))
	}
}

func (c *inbound) flush() {
	if len(c.batch) > 0 {
		c.store(c.batch)
		clear(c.batch)
		c.batch = c.batch[:0]
	}
}

func (c *inbound) store(messages [][]byte) {
	receipt, err := c.options.Receiver.Receive(c.work, connector.Batch{Messages: messages, Sources: c.peer})
	refusal, refused := errors.AsType[*connector.Refusal](err)
	declined, partly := errors.AsType[*connector.Declined](err)
	if err == nil {
		c.refusals.Stored(len(messages[0]))
	}
	for i, message := range messages {
		switch {
		case partly && declined.Refusals[i] != nil:
			c.answer(message, invalid, declined.Refusals[i].Message)
		case refused && len(messages) > 1:
			c.store(messages[i : i+1]) // they only happened to arrive together
		case refused:
			c.answer(message, invalid, refusal.Message)
		case err != nil && !partly:
			c.answer(message, notNow, cannotStore)
		case !partly && receipt.Unparsed != nil && receipt.Unparsed[i] != "":
			c.answer(message, failed, receipt.Unparsed[i])
		case receipt.Replies != nil:
			c.reply(message, receipt.Replies[i])
		default:
			c.reply(message, nil)
		}
	}
}

// closeInOrder ends this side of the connection, and reads on for a moment.
func (c *inbound) closeInOrder() {
	if half, ok := c.conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = c.conn.SetReadDeadline(time.Now().Add(closeWait))
		_, _ = io.Copy(io.Discard, c.conn)
	}
}
