package hl7

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/text/encoding/ianaindex"
)

// Code is an acknowledgement code, MSA-1.
type Code string

// The codes of original mode (A) and of enhanced mode's commit level (C).
const (
	AA Code = "AA" // accepted
	AE Code = "AE" // error
	AR Code = "AR" // rejected
	CA Code = "CA"
	CE Code = "CE"
	CR Code = "CR"
)

// Accepted reports whether c is AA or CA.
func (c Code) Accepted() bool { return c == AA || c == CA }

// AcceptAckType returns MSH-15: when the sender wants a commit acknowledgement
// (AL, NE, ER or SU), or "".
func (m *Message) AcceptAckType() string { return m.value(m.headerField(15)) }

// ApplicationAckType returns MSH-16: when the sender wants an application acknowledgement.
func (m *Message) ApplicationAckType() string { return m.value(m.headerField(16)) }

// CharsetName is the character set of m's bytes, as a media type names it.
func (m *Message) CharsetName() string {
	if m.charset.encoding == nil {
		return "utf-8"
	}
	name, _ := ianaindex.MIME.Name(m.charset.encoding)
	return name
}

// Control ids are a random prefix for the process and a counter, within the 20
// characters that MSH-10 allows.
var (
	ackPrefix = rand.Text()[:10]
	ackCount  atomic.Uint64
)

// Ack returns the acknowledgement of raw, which need not be HL7. It is not framed.
func Ack(raw []byte, code Code, reason string) []byte {
	m, err := Parse(raw, "")
	if err != nil {
		m, _ = Parse([]byte(`MSH|^~\&|`), "")
	}
	return m.Ack(code, reason)
}

// Ack returns the acknowledgement of m in its own delimiters and character
// set, with reason, if any, in MSA-3. It is not framed.
func (m *Message) Ack(code Code, reason string) []byte {
	out := make([]byte, 0, len(m.header)+len(reason)+96)
	echo := func(text []byte, otherwise string) {
		if len(text) == 0 {
			out = append(out, otherwise...)
		}
		for _, c := range text {
			if c != StartBlock && c != EndBlock { // these would break the frame
				out = append(out, c)
			}
		}
	}
	field := func(n int, otherwise string) {
		out = append(out, m.field)
		echo(m.headerField(n), otherwise)
	}

	out = append(out, "MSH"...)
	for _, n := range [...]int{2, 5, 6, 3, 4} { // sender and receiver change places
		field(n, "")
	}
	out = time.Now().UTC().AppendFormat(append(out, m.field), "20060102150405")
	if m.field != '+' && m.component != '+' {
		out = append(out, "+0000"...)
	}
	out = append(out, m.field, m.field, 'A', 'C', 'K')
	trigger := piece(m.headerField(9), m.component, 1)
	structured := m.versionAtLeast("2.3.1") && m.component != unused
	if len(trigger) > 0 || structured {
		out = append(out, m.component)
		echo(trigger, "")
	}
	if structured {
		out = append(out, m.component, 'A', 'C', 'K')
	}
	out = append(append(out, m.field), ackPrefix...)
	out = strconv.AppendUint(out, ackCount.Add(1), 36)
	field(11, "P")
	field(12, "2.5")
	if len(m.headerField(18)) > 0 {
		out = append(out, m.field, m.field, m.field, m.field, m.field)
		field(18, "")
	}

	out = append(append(out, '\r', 'M', 'S', 'A', m.field), code...)
	field(10, "")
	if reason != "" {
		out = append(append(out, m.field), m.reasonText(reason)...)
	}
	if !code.Accepted() {
		out = m.appendError(out, reason)
	}
	return m.charset.toWire(append(out, '\r'))
}

// versionAtLeast takes a message with no MSH-12 for 2.5, as its ACK will say.
func (m *Message) versionAtLeast(version string) bool {
	own := strings.TrimSpace(string(piece(m.headerField(12), m.component, 0)))
	return cmp.Or(own, "2.5") >= version
}

// appendError adds an ERR segment with the catch-all code of table 0357. Version 2.5 moved the code from ERR-1 to ERR-3.
func (m *Message) appendError(out []byte, reason string) []byte {
	coded := []string{"207", "Application internal error", "HL70357"}
	out = append(out, '\r', 'E', 'R', 'R', m.field)
	joined := func(delimiter byte) string {
		if delimiter == unused {
			return coded[0]
		}
		return strings.Join(coded, string(delimiter))
	}
	if !m.versionAtLeast("2.5") && m.component != unused {
		out = append(out, m.component, m.component, m.component)
		return append(out, joined(m.subcomponent)...)
	}
	out = append(out, m.field, m.field)
	out = append(out, joined(m.component)...)
	out = append(out, m.field, 'E', m.field, m.field, m.field, m.field)
	return append(out, m.reasonText(reason)...)
}

// reasonText returns reason as a field of m. An answer must always be given, so
// what m cannot express is replaced.
func (m *Message) reasonText(reason string) []byte {
	if held, err := m.charset.hold([]byte(reason)); err == nil {
		if text, err := m.escaped(held); err == nil {
			return text
		}
	}
	delimiters := m.delimiters()
	return []byte(strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.ContainsRune(string(delimiters[:]), r) {
			return ' '
		}
		return r
	}, reason))
}

// Acknowledgement is a receiver's answer.
type Acknowledgement struct {
	Code      Code
	ControlID string // MSA-2: the control id of the message that it answers
	Text      string // MSA-3, or else what ERR says; it may quote the message
}

// ParseAck reads an acknowledgement.
func ParseAck(raw []byte) (Acknowledgement, error) {
	m, err := Parse(raw, "")
	if err != nil {
		return Acknowledgement{}, fmt.Errorf("the answer is %w", err)
	}
	msa := m.find(Path{Segment: "MSA"})
	if msa == nil {
		return Acknowledgement{}, errors.New("the answer has no MSA segment")
	}
	at := func(segment []byte, n int) string { return m.value(piece(segment, m.field, n)) }
	ack := Acknowledgement{
		Code:      Code(strings.ToUpper(strings.TrimSpace(at(msa, 1)))),
		ControlID: at(msa, 2),
		Text:      at(msa, 3),
	}
	switch ack.Code {
	case AA, CA:
	case AE, AR, CE, CR:
		detail := m.find(Path{Segment: "ERR"})
		ack.Text = cmp.Or(ack.Text, at(detail, 8), at(detail, 7), at(detail, 3), at(detail, 1))
	default:
		return Acknowledgement{}, errors.New("the answer's MSA-1 is none of AA, AE, AR, CA, CE and CR")
	}
	return ack, nil
}
