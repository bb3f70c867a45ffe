package smtp

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/mail"
	"slices"
	"strings"
	"unicode"

	compose "github.com/wneessen/go-mail"
)

// Mail is one message. Whatever its texts hold, each header stays one header.
type Mail struct {
	// ID is the part of Message-ID before the @. With the same one at each attempt, a reader can drop repeats.
	ID          string
	To, Cc, Bcc []string
	ReplyTo     string
	Subject     string
	Text        string
	IsHTML      bool
	Attachment  *Attachment
}

// Attachment is a file in a Mail.
type Attachment struct {
	Name string
	Body []byte
}

var lineEnds = strings.NewReplacer("\r\n", "\r\n", "\r", "\r\n", "\n", "\r\n")

// render returns the mail as it is sent, and the addresses of its envelope.
func (m Mail) render(from string) (text []byte, recipients []string, err error) {
	msg := compose.NewMsg(compose.WithNoDefaultUserAgent())
	err = errors.Join(msg.From(from), msg.To(m.To...))
	if len(m.Cc) > 0 {
		err = errors.Join(err, msg.Cc(m.Cc...))
	}
	if m.ReplyTo != "" {
		err = errors.Join(err, msg.ReplyTo(m.ReplyTo))
	}
	for _, address := range slices.Concat(m.To, m.Cc, m.Bcc) {
		recipient, failure := envelope(address)
		recipients = append(recipients, recipient)
		err = cmp.Or(err, failure)
	}
	if err != nil {
		return nil, nil, err
	}
	if sender, _ := envelope(from); m.ID != "" {
		msg.SetMessageIDWithValue(m.ID + strings.TrimSuffix(sender[strings.LastIndex(sender, "@"):], ">"))
	}
	msg.Subject(headerText(m.Subject))
	msg.SetGenHeader("Auto-Submitted", "auto-generated") // so that no absence notice comes back
	kind := compose.TypeTextPlain
	if m.IsHTML {
		kind = compose.TypeTextHTML
	}
	msg.SetBodyString(kind, lineEnds.Replace(m.Text))
	if a := m.Attachment; a != nil {
		msg.AttachReadSeeker(a.Name, bytes.NewReader(a.Body))
	}
	var out bytes.Buffer
	_, err = msg.WriteTo(&out)
	return out.Bytes(), recipients, err
}

// position names one of render's recipients without its address, which no log may have.
func (m Mail) position(i int) string {
	switch {
	case i < len(m.To):
		return fmt.Sprintf("%d of `to`", i+1)
	case i < len(m.To)+len(m.Cc):
		return fmt.Sprintf("%d of `cc`", i+1-len(m.To))
	}
	return fmt.Sprintf("%d of `bcc`", i+1-len(m.To)-len(m.Cc))
}

// envelope returns an address without its name, in angle brackets.
func envelope(address string) (string, error) {
	parsed, err := mail.ParseAddress(address)
	if err != nil {
		return "", err
	}
	return (&mail.Address{Address: parsed.Address}).String(), nil
}

// headerText makes one line of a text. It encodes, in pieces, what would pass for encoded or be too long for a line.
func headerText(text string) string {
	const (
		longestPlain = 200
		pieceRunes   = 11 // a piece is then at most 75 characters
	)
	text = strings.Join(strings.FieldsFunc(text, unicode.IsControl), " ")
	if len(text) <= longestPlain && !strings.Contains(text, "=?") {
		return text
	}
	var words []string
	for piece := range slices.Chunk([]rune(text), pieceRunes) {
		words = append(words, "=?UTF-8?b?"+base64.StdEncoding.EncodeToString([]byte(string(piece)))+"?=")
	}
	return strings.Join(words, " ")
}
