package http

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"ebb/engine/connector"
	"ebb/engine/format/hl7"
)

const (
	answerQuoted      = 512 // bytes of a refusal's body that go in the outcome's text
	longestRetryAfter = time.Hour
)

// judge goes by the ACK if a message of HL7 is answered with one, and otherwise by the status.
func (a *attempt) judge(response *http.Response) connector.Outcome {
	status := statusOf(response.StatusCode)
	limit := a.destination.options.LongestAnswer()
	body, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	if err != nil || int64(len(body)) > limit {
		if status == connector.Delivered && (a.query || a.message != nil) {
			return unreadAnswer(err, limit)
		}
		body = nil // the status decides
	}
	answer := connector.Answer{Status: response.StatusCode, Header: response.Header, Body: body}
	if a.message != nil {
		_, claimsHL7 := hl7MediaType(response.Header)
		ack, err := hl7.ParseAck(body)
		switch {
		case err != nil && status == connector.Delivered && claimsHL7 && len(body) > 0:
			return connector.InvalidAck(err, body)
		case err != nil, status != connector.Delivered && ack.Code.Accepted():
			// The status decides, below.
		case !connector.SameControlID(ack.ControlID, "") && !connector.SameControlID(ack.ControlID, a.message.ControlID()):
			return connector.Mismatch(a.message.ControlID(), ack)
		default:
			outcome := connector.JudgeAck(ack, body)
			outcome.Answer = answer
			return outcome
		}
	}
	if status == connector.Delivered {
		return connector.Outcome{Status: status, Answer: answer}
	}
	text := fmt.Sprintf("the receiver answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	if response.StatusCode/100 == 3 {
		text += "; redirects are not followed, so put the final address in url"
	} else if quote := bytes.TrimSpace(body[:min(len(body), answerQuoted)]); len(quote) > 0 {
		text += fmt.Sprintf(": %q", quote)
	}
	return connector.Outcome{Status: status, Code: "http-" + strconv.Itoa(response.StatusCode), Text: text, Answer: answer}
}

func unreadAnswer(err error, limit int64) connector.Outcome {
	if err != nil {
		return connector.Unreachable(fmt.Errorf("the answer broke off: %w", err))
	}
	return connector.Outcome{Status: connector.Rejected, Code: "answer-too-large",
		Text: fmt.Sprintf("the receiver answered with over %d bytes (limits.maxMessage), so what it said is not known", limit)}
}

func statusOf(code int) connector.Status {
	switch code {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
		return connector.Failed
	}
	switch code / 100 {
	case 2:
		return connector.Delivered
	case 4:
		return connector.Rejected
	}
	return connector.Failed
}

// retryAfter reads seconds or a date. A date counts from the receiver's own clock.
func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if text == "" {
		return 0
	}
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, longestRetryAfter)
	}
	until, _ := http.ParseTime(text) // one that does not parse is long past
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(0, until.Sub(now)), longestRetryAfter)
}
