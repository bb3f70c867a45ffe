package connector

import (
	"cmp"
	"fmt"
	"strings"

	"ebb/engine/format"
	"ebb/engine/format/hl7"
)

// A receiver uses AE and CR for what can never succeed, and AR and CE for what may later (HL7 v2.5, 2.9.2 and 2.9.3).
var ackStatuses = map[hl7.Code]Status{
	hl7.AA: Delivered, hl7.CA: Delivered,
	hl7.AE: Rejected, hl7.CR: Rejected,
	hl7.AR: Failed, hl7.CE: Failed,
}

// ParseHL7 reads a body in the channel's character set. It returns nil unless both the format and the body are HL7.
func ParseHL7(f *format.Format, body []byte) *hl7.Message {
	if f.Name != hl7.Format.Name {
		return nil
	}
	parsed, _ := f.Parse(body)
	m, _ := parsed.(*hl7.Message)
	return m
}

// Acknowledge returns the ACK of a message in any format.
func Acknowledge(f *format.Format, message []byte, code hl7.Code, reason string) []byte {
	if m := ParseHL7(f, message); m != nil {
		return m.Ack(code, reason)
	}
	return hl7.Ack(message, code, reason)
}

// JudgeAck is the outcome of a message that was answered with raw, over any transport. ack is what raw parses as.
func JudgeAck(ack hl7.Acknowledgement, raw []byte) Outcome {
	o := Outcome{Status: ackStatuses[ack.Code], Answer: Answer{Body: raw}, Sent: true}
	if o.Status == Delivered {
		return o
	}
	o.Code = "ack-" + string(ack.Code)
	o.Text = "the receiver answered " + string(ack.Code)
	if ack.Text != "" {
		o.Text += fmt.Sprintf(": %.512q", ack.Text)
	}
	return o
}

// SameControlID ignores the blanks that some systems pad with.
func SameControlID(a, b string) bool { return strings.TrimSpace(a) == strings.TrimSpace(b) }

// Mismatch is the outcome of an ACK that names another message. It keeps no Answer, which may be about someone else.
func Mismatch(sent string, ack hl7.Acknowledgement) Outcome {
	const text = "control id mismatch: sent %q in MSH-10, and the ACK (%s) has %q in MSA-2"
	return Outcome{Status: Failed, Code: "ack-mismatch", Text: fmt.Sprintf(text, sent, ack.Code, ack.ControlID), Sent: true}
}

// InvalidAck is the outcome of an answer that is no ACK.
func InvalidAck(cause error, raw []byte) Outcome {
	return Outcome{Status: Failed, Code: "ack-invalid", Text: fmt.Sprintf("%v; the receiver sent %.200q", cause, raw), Sent: true}
}

// OneReply picks the answer for messages that came as one frame or request: the first failure, or else the first
// reply. It is nil if a plain acknowledgement will do.
func OneReply(replies []*Reply) (first *Reply) {
	for i, r := range replies {
		if r != nil && r.Code != "" {
			failure := *r
			if len(replies) > 1 {
				failure.Text = fmt.Sprintf("message %d of %d: %s; the others were taken, so do not send them again",
					i+1, len(replies), r.Text)
			}
			return &failure
		}
		first = cmp.Or(first, r)
	}
	return first
}
