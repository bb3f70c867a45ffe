package mllp

import (
	"bytes"
	"cmp"

	"ebb/engine/connector"
	"ebb/engine/format/hl7"
)

// verdict is what became of a frame, as its code in each mode of acknowledgement.
type verdict struct {
	application, commit hl7.Code
	stored              bool
}

var (
	accepted = verdict{hl7.AA, hl7.CA, true}
	failed   = verdict{hl7.AE, hl7.CR, true} // it is kept, as a failed message
	invalid  = verdict{hl7.AE, hl7.CR, false}
	tooLarge = verdict{hl7.AR, hl7.CR, false}
	notNow   = verdict{hl7.AR, hl7.CE, false}
)

// enhancedCode is the one answer that MSH-15 and MSH-16 ask for, or "". Many senders that ask for
// both read only one, and would take the second for the next message's.
func (v verdict) enhancedCode(m *hl7.Message) hl7.Code {
	if m == nil {
		return v.commit
	}
	wants := func(when string) bool {
		return when != "NE" && (when != "ER" || v != accepted) && (when != "SU" || v == accepted)
	}
	commit, application := m.AcceptAckType(), m.ApplicationAckType()
	wantsApplication := application != "" && wants(application)
	switch {
	case commit == "" && application == "": // the original mode
		return v.application
	case v == failed && wantsApplication:
		return v.application
	case wants(commit):
		return v.commit
	case wantsApplication:
		return v.application
	}
	return ""
}

// commit gives the answer of release 2, which comes ahead of any other.
func (c *inbound) commit(stored bool) {
	switch {
	case !c.settings.Release2:
	case stored:
		c.answers = appendFrame(c.answers, []byte(commitAck))
	default:
		c.answers = appendFrame(c.answers, []byte(commitNak))
	}
}

func (c *inbound) answer(message []byte, v verdict, reason string) {
	c.commit(v.stored)
	code := v.application
	if c.settings.EnhancedAck {
		code = v.enhancedCode(connector.ParseHL7(c.options.Format, message))
	}
	if code != "" {
		c.answers = appendFrame(c.answers, connector.Acknowledge(c.options.Format, message, code, reason))
	}
}

// reply answers a message that is stored. r may be nil.
func (c *inbound) reply(message []byte, r *connector.Reply) {
	if r == nil {
		c.answer(message, accepted, "")
		return
	}
	body, passOn := r.Body, len(r.Body) > 0
	if c.hl7 {
		_, err := hl7.Parse(body, "")
		// A web server's answer that is not HL7, such as an error page, is not passed to a sender of HL7.
		passOn = passOn && (err == nil || r.Status == 0)
		body = hl7.WithCR(body)
	}
	switch {
	case passOn && bytes.Contains(body, frameEnd):
		c.answer(message, failed, "the reply holds the bytes 1C 0D, which would end its frame")
	case passOn:
		c.commit(true)
		c.answers = appendFrame(c.answers, body)
	case r.Code == "":
		c.answer(message, accepted, "")
	default:
		c.answer(message, failed, cmp.Or(r.Text, r.Code))
	}
}
