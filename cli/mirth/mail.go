package mirth

import (
	"cmp"
	"strconv"
	"strings"
)

func (d *destination) smtpSender() object {
	p := d.properties
	attachments := len(p.find("attachments").all()) > 0 || p.is("isUseAttachmentsVariable")
	d.unsupported(attachments, "importing attachments", "send the output as an attachment of an smtp destination")
	d.unsupported(len(p.find("headers").all()) > 0 || p.is("isUseHeadersVariable"), "headers on a mail", "leave them out")
	host := d.fixed("host", p.text("smtpHost"))
	server := object{
		{"host", host},
		{"port", d.port(cmp.Or(p.text("smtpPort"), "25"))},
		{"from", d.fixed("from", p.text("from"))},
	}
	if p.is("authentication") {
		server.set("user", d.fixed("user", p.text("username")))
		server.set("password", d.secret("password", "the password"))
	}
	if strings.EqualFold(cmp.Or(p.text("encryption"), "none"), "none") {
		d.allowPlaintext(&server, host)
	} else {
		server.set("tls", true)
	}
	if strings.EqualFold(p.text("encryption"), "ssl") {
		server.set("implicitTls", true)
	}
	settings := object{{"connection", d.connection("smtp", server)}}
	for _, key := range []string{"to", "cc", "bcc", "replyTo"} {
		addresses := d.addresses(key)
		switch {
		case len(addresses) == 1:
			settings.set(key, addresses[0])
		case len(addresses) > 1:
			d.unsupported(key == "replyTo", "several Reply-To addresses", "keep one")
			settings.set(key, addresses)
		case key == "to":
			settings.set(key, d.secret(key, "the recipient"))
		}
	}
	if p.is("html") {
		settings.set("html", true)
	}
	if subject, _, _ := d.resolve(p.text("subject")); len(subject) > 0 {
		settings.set("subject", d.perMessage(subject))
	}
	d.body(p.raw("body"))
	d.format = "raw"
	return settings
}

func (d *destination) addresses(key string) (addresses list) {
	all, _, _ := d.resolve(d.properties.text(key))
	for text := range strings.SplitSeq(all.String(), ",") {
		switch t, perMessage, unknown := d.resolve(strings.TrimSpace(text)); {
		case unknown && !perMessage:
			addresses = append(addresses, d.fixed(key+" "+strconv.Itoa(len(addresses)+1), t.String()))
		case len(t) > 0:
			addresses = append(addresses, d.perMessage(t))
		}
	}
	return addresses
}
