package smtp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"html"
	"unicode/utf8"

	"ebb/engine/connection/smtp"
	"ebb/engine/connector"
	"ebb/engine/template"
)

// Destination sends one mail at a time, so a kill repeats at most one.
type Destination struct {
	settings DestinationSettings
	options  connector.DestinationOptions
	outage   connector.Outage
}

// Open connects to nothing yet.
func (s DestinationSettings) Open(o connector.DestinationOptions) (connector.Destination, error) {
	return &Destination{settings: s, options: o, outage: connector.Outage{Options: o}}, nil
}

// Window is one mail.
func (*Destination) Window() int { return 1 }

// Recover has nothing to do: what was not committed is sent again.
func (*Destination) Recover(func(uint64, int) bool) error { return nil }

// Send uses one connection for all of the deliveries.
func (d *Destination) Send(ctx context.Context, deliveries []connector.Delivery, commit func([]connector.Outcome) error) error {
	client := d.settings.Server.NewClient()
	defer client.Close()
	// A mail in flight may finish after ctx, since hanging up on it could send it twice.
	work, cancel := connector.Linger(ctx)
	defer cancel()
	return connector.ByWindow(ctx, 1, deliveries, commit, func(part []connector.Delivery, outcomes []connector.Outcome) {
		if outcome := d.send(work, client, part[0]); outcome.Settled() || ctx.Err() == nil {
			outcomes[0] = outcome
		}
	})
}

func (d *Destination) send(ctx context.Context, client *smtp.Client, v connector.Delivery) connector.Outcome {
	m, refusal := d.mailOf(v)
	if refusal != nil {
		return *refusal
	}
	err := client.Send(ctx, m)
	failure, explained := errors.AsType[*smtp.Error](err)
	switch {
	case err == nil:
		d.outage.End()
		return connector.Outcome{Status: connector.Delivered}
	case explained && failure.Rejected:
		if failure.Code != smtp.CodeAddress {
			d.outage.End()
		}
		return connector.Outcome{Status: connector.Rejected, Code: failure.Code, Text: failure.Detail}
	}
	d.outage.Raise(err)
	if explained && failure.Code != "" {
		return connector.Outcome{Status: connector.Failed, Code: failure.Code, Text: failure.Detail}
	}
	return connector.Unreachable(err)
}

// mailOf returns a refusal if a template cannot be filled in.
func (d *Destination) mailOf(v connector.Delivery) (m smtp.Mail, refusal *connector.Outcome) {
	s := d.settings
	fill := func(setting, text string, escape template.Escape) string {
		filled, err := v.Fill(template.Parse(text), escape, connector.Zone(d.options.Project))
		if err != nil && refusal == nil {
			refusal = new(connector.Unfilled(setting, err))
		}
		return filled
	}
	addresses := func(setting string, texts []string) (filled []string) {
		for _, text := range texts {
			filled = append(filled, fill(setting, text, inAddress))
		}
		return filled
	}
	inText := func(value string) (string, bool) {
		if s.IsHTML {
			value = html.EscapeString(value)
		}
		return value, true
	}
	id := sha256.Sum256(fmt.Appendln(nil, d.options.Channel, d.options.Name, v.Message, v.N, v.Generation, v.Received.UnixMilli()))
	m = smtp.Mail{
		ID: fmt.Sprintf("%x", id[:16]), IsHTML: s.IsHTML,
		To: addresses("to", s.To), Cc: addresses("cc", s.Cc), Bcc: addresses("bcc", s.Bcc),
		ReplyTo: fill("replyTo", s.ReplyTo, inAddress),
		Subject: fill("subject", s.Subject, inSubject),
	}
	// An output that is not text in UTF-8 keeps its bytes only as a file.
	if s.Attachment == "" && utf8.Valid(v.Body) && bytes.IndexByte(v.Body, 0) < 0 {
		m.Text = string(v.Body)
		return m, refusal
	}
	name := fill("attachment", cmp.Or(s.Attachment, "{id}-{n}"+d.options.Format.Extension), template.FileName)
	m.Text = fill("text", s.Text, inText)
	m.Attachment = &smtp.Attachment{Name: name, Body: v.Body}
	return m, refusal
}

// inSubject takes any value: a Mail makes one line of its subject.
func inSubject(value string) (string, bool) { return value, true }

// Close has nothing to free: each Send hangs up.
func (*Destination) Close() error { return nil }
