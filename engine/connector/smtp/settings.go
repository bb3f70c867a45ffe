// Package smtp owns the destination that sends each message as a mail.
package smtp

import (
	"cmp"
	"net/mail"
	"strings"
	"unicode"

	"ebb/engine/config"
	"ebb/engine/connection"
	"ebb/engine/connection/smtp"
	"ebb/engine/connector"
	"ebb/engine/template"
)

// Kind is the `smtp` destination.
var Kind = connector.Kind{Key: "smtp", ReadDestination: readDestination}

// DestinationSettings is a mail to send. Each text is a template.
type DestinationSettings struct {
	Server      smtp.Settings
	To, Cc, Bcc []string
	ReplyTo     string
	Subject     string
	// Attachment names the file that the output is attached as, beside Text. With "", the output is the mail's text.
	Attachment string
	Text       string
	IsHTML     bool
}

func readDestination(v config.Value) connector.DestinationSettings {
	b := v.Doc("Sends each message as a mail.").
		Block("connection", "to", "cc", "bcc", "replyTo", "subject", "attachment", "text", "html")
	d := DestinationSettings{
		Server:     connection.Mail(b.Get("connection")),
		To:         readAddresses(b.Get("to").Required("[lab@example.org]")),
		Cc:         readAddresses(b.Get("cc")),
		Bcc:        readAddresses(b.Get("bcc")),
		ReplyTo:    readAddress(b.Get("replyTo")),
		Subject:    cmp.Or(b.Get("subject").Doc("It may hold {name}. Default: Message {id}.").Text(), "Message {id}"),
		Attachment: b.Get("attachment").Doc("Attaches the output under this name, which may hold {name}.").Text(),
		Text:       b.Get("text").Doc("The mail's text beside an attachment. It may hold {name}.").Lines(),
		IsHTML:     b.Get("html").Doc("The mail's text is HTML.").Boolean(),
	}
	if len(d.To) == 0 {
		b.Get("to").Refuse("name at least one address", "is an empty list")
	}
	if d.Attachment == "" {
		b.Get("text").Refuse("add `attachment: NAME`, or remove it",
			"is set, but without an attachment the output is the mail's text")
	}
	if strings.ContainsAny(d.Attachment, `/\`) {
		b.Get("attachment").Fail(`write one such as "{id}.pdf"; the output is what is attached`,
			"is a path, where a name belongs")
	}
	return d
}

func readAddresses(v config.Value) (addresses []string) {
	for _, item := range v.Scalars() {
		addresses = append(addresses, readAddress(item))
	}
	return addresses
}

// readAddress passes a template that would be an address if its names stood for words, or for a whole address.
func readAddress(v config.Value) string {
	text := v.Text()
	for _, example := range []string{"word", "someone@example.org"} {
		filled, _ := template.Parse(text).Fill(func(string) string { return example }, inAddress) // both can stand there
		if _, err := mail.ParseAddress(filled); err == nil || text == "" {
			return text
		}
	}
	v.Fail(smtp.HintAddress, "is not one mail address")
	return ""
}

// inAddress refuses a value that could add an address, or hide the one that the settings give.
func inAddress(value string) (string, bool) {
	return value, !strings.ContainsFunc(value, unicode.IsControl) && !strings.ContainsAny(value, `<>(),;:"\`)
}

// Traits describes the destination.
func (d DestinationSettings) Traits() config.DestinationTraits {
	return config.DestinationTraits{Where: d.Server.Name, UsesMeta: true, HoldsBack: true, Timeout: d.Server.Timeout}
}
