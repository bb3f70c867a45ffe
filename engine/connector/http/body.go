package http

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"ebb/engine/connector"
)

// body reads a request within the limits on size, memory and stalling.
type body struct {
	source  *Source
	request *http.Request
	control *http.ResponseController
	size    int64
	memory  connector.Reservation
	refused *refusal
}

func (b *body) Read(p []byte) (int, error) {
	limit, idle := b.source.options.MaxMessage, b.source.idle
	most := limit
	if b.request.ContentLength > 0 {
		most = b.request.ContentLength
	}
	if !b.memory.Grow(b.request.Context(), b.size, most) {
		return b.stop(&refusal{status: http.StatusServiceUnavailable, Error: b.source.refusals.NoRoom()})
	}
	_ = b.control.SetReadDeadline(b.memory.Deadline())
	n, err := b.request.Body.Read(p[:min(len(p), connector.Large)])
	b.size += int64(n)
	switch {
	case b.size > limit:
		return b.stop(b.source.tooLarge())
	case errors.Is(err, os.ErrDeadlineExceeded):
		return b.stop(refuse(http.StatusRequestTimeout, "timeout",
			fmt.Sprintf("the body stalled, or came too slowly (idleTimeout, %s)", idle), "send it again"))
	case err != nil && !errors.Is(err, io.EOF):
		return b.stop(refuse(http.StatusBadRequest, "invalid", "the body was cut short", "send it again"))
	}
	return n, err
}

func (b *body) stop(r *refusal) (int, error) {
	b.refused = r
	return 0, r.Error
}

// messages splits the body as a file would be split, but takes all of it or none.
func (b *body) messages() ([][]byte, *refusal) {
	if refused := b.source.check(b.request); refused != nil {
		return nil, refused
	}
	o := b.source.options
	var messages [][]byte
	for message, err := range o.Format.Split(b, o.MaxMessage, func(text string) { o.Log.Warn("request: " + text) }) {
		switch {
		case b.refused != nil:
			return nil, b.refused
		case err != nil:
			return nil, refuse(http.StatusBadRequest, "invalid", err.Error(),
				"nothing was stored; mend the body and send it again")
		case len(messages) == connector.MaxMessages:
			return nil, refuse(http.StatusRequestEntityTooLarge, "too-large",
				fmt.Sprintf("more than %d messages in one request", connector.MaxMessages), "send fewer at a time")
		}
		messages = append(messages, message)
	}
	if b.refused == nil && len(messages) == 0 {
		return nil, refuse(http.StatusBadRequest, "invalid", "the body holds no message",
			"send the message as the body of the POST")
	}
	if err := applyCharset(o.Format, b.request.Header, messages); err != nil {
		return nil, refuse(http.StatusUnsupportedMediaType, "charset", err.Error(), "send UTF-8, with charset=utf-8")
	}
	return messages, b.refused
}
