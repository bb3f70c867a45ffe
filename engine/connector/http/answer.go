package http

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"

	"ebb/engine/connector"
	"ebb/engine/format/hl7"
)

// refusal is an answer other than 200.
type refusal struct {
	status int
	Error  *connector.Refusal `json:"error"`
	IDs    []uint64           `json:"ids,omitempty"` // of messages that were stored despite the refusal
}

func refuse(status int, code, message, hint string) *refusal {
	return &refusal{status: status, Error: &connector.Refusal{Code: code, Message: message, Hint: hint}}
}

func (f *refusal) write(w http.ResponseWriter, r *http.Request) {
	switch f.status {
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", http.MethodPost)
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", "application/json")
	answer, _ := json.Marshal(f) // cannot fail
	connector.RefuseRequest(w, r, f.status, append(answer, '\n'))
}

// passedOn are the headers of a destination's answer that the sender gets too.
var passedOn = []string{"Content-Type", "Content-Encoding", "ETag", "Last-Modified", "Location", "Retry-After"}

// answer says what became of messages that were read whole. first is the first of them.
func (s *Source) answer(w http.ResponseWriter, r *http.Request, first []byte, receipt connector.Receipt, refused *refusal) {
	mediaType, wantsAck := hl7MediaType(r.Header)
	wantsAck = wantsAck && connector.ParseHL7(s.options.Format, first) != nil
	if !wantsAck {
		mediaType = s.options.Format.MediaType
	}
	write := func(status int, body []byte) {
		if w.Header().Get("Content-Type") == "" {
			w.Header().Set("Content-Type", contentType(mediaType, connector.ParseHL7(s.options.Format, body)))
		}
		w.WriteHeader(status)
		_, _ = w.Write(body) // a sender that has gone sends again
	}
	reply := connector.OneReply(receipt.Replies)
	switch {
	case reply == nil:
	case reply.Verbatim:
		maps.Copy(w.Header(), reply.Header)
		write(reply.Status, reply.Body)
		return
	case wantsAck && reply.Status != 0 && connector.ParseHL7(s.options.Format, reply.Body) == nil && reply.Code == "":
		// The destination took the message, and its answer is not HL7. The sender gets Ebb's own ACK below.
	case reply.Status != 0 || len(reply.Body) > 0:
		for _, name := range passedOn {
			if value := reply.Header.Get(name); value != "" {
				w.Header().Set(name, value)
			}
		}
		write(replyStatus(reply, wantsAck), reply.Body)
		return
	case reply.Code != "":
		refused = refuse(replyStatus(reply, false), reply.Code, cmp.Or(reply.Text, reply.Code),
			"the message is stored, as failed")
		refused.IDs = receipt.IDs
	}
	switch {
	case refused == nil && wantsAck:
		write(http.StatusOK, connector.Acknowledge(s.options.Format, first, hl7.AA, ""))
	case refused == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(struct {
			IDs []uint64 `json:"ids"`
		}{receipt.IDs})
	case wantsAck && refused.status/100 == 4 && refused.Error.Code != connector.CodeKeyReused:
		write(http.StatusOK, connector.Acknowledge(s.options.Format, first, hl7.AE, refused.Error.Message))
	default:
		refused.write(w, r)
	}
}

func replyStatus(reply *connector.Reply, wantsAck bool) int {
	switch {
	case reply.Status != 0:
		return reply.Status
	case reply.Code == "", wantsAck:
		return http.StatusOK
	case reply.Code == connector.CodeReplyTimeout:
		return http.StatusGatewayTimeout
	case reply.Code == connector.CodeRejected, reply.Code == "ack-AE", reply.Code == "ack-CR":
		return http.StatusUnprocessableEntity
	}
	return http.StatusBadGateway
}
