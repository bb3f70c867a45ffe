package mirth

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// pairs reads headers or parameters, of which a name may have several values since Mirth 3.2.
func pairs(e *element) (all [][2]string) {
	for _, entry := range e.entries() {
		if entry.value.name == "string" {
			all = append(all, [2]string{entry.key, entry.value.value})
		}
		for _, value := range entry.value.texts() {
			all = append(all, [2]string{entry.key, value})
		}
	}
	return all
}

func sendsBody(method string) bool {
	return slices.Contains([]string{"POST", "PUT", "PATCH"}, strings.ToUpper(method))
}

func (d *destination) httpSender() object {
	p := d.properties
	method := strings.ToUpper(cmp.Or(p.text("method"), "post"))
	hasBody := sendsBody(method)
	form := hasBody && strings.HasPrefix(p.text("contentType"), "application/x-www-form-urlencoded")
	d.unsupported(form, "a form made of parameters", "build the body in transform.js with encodeURIComponent")
	d.unsupported(p.is("multipart"), "multipart requests", "build the body in transform.js")
	d.unsupported(p.is("useProxyServer"), "a proxy for one destination", "set HTTPS_PROXY")
	d.unsupported(p.is("dataTypeBinary"), "binary data as Base64", "return Uint8Array.fromBase64 from a transform")
	d.unsupported(p.is("useHeadersVariable") || p.is("useParametersVariable"), "headers or parameters from a map",
		"write each with {name}")
	settings := d.url(form)
	if method != "POST" {
		settings.set("method", method)
	}
	var headers object
	seen := map[string]bool{}
	add := func(name string, value any) {
		unusable := seen[strings.ToLower(name)] || strings.Contains(name, "$")
		d.unsupported(unusable, "a repeated or computed header, "+name, "write it once")
		if !unusable {
			headers.set(name, value)
		}
		seen[strings.ToLower(name)] = true
	}
	for _, header := range pairs(p.find("headers")) {
		name, value := header[0], header[1]
		t, perMessage, unknown := d.resolve(value)
		secret := isSecret(name, value) || strings.HasSuffix(strings.ToLower(name), "key")
		if !perMessage && (unknown || secret) {
			add(name, d.secret(name, "the header "+name))
		} else {
			add(name, d.perMessage(t))
		}
	}
	if p.is("useAuthentication") {
		d.unsupported(p.text("authenticationType") == "Digest", "Digest authentication", "use Basic over TLS, or oauth2")
		login := fmt.Sprintf(`"Basic " and the Base64 of %s:PASSWORD, the login`, p.text("username"))
		add("Authorization", d.secret("authorization", login))
	}
	if hasBody {
		d.body(p.raw("content"))
	}
	if contentType := p.text("contentType"); hasBody && contentType != "" && !seen["content-type"] {
		if charset := p.text("charset"); charset != "NONE" && !strings.Contains(contentType, "charset") {
			contentType += "; charset=" + cmp.Or(strings.TrimSuffix(charset, "DEFAULT_ENCODING"), "UTF-8")
		}
		t, _, _ := d.resolve(contentType)
		add("Content-Type", d.perMessage(t))
	}
	if len(headers) > 0 {
		settings.set("headers", headers)
	}
	if wait := p.number("socketTimeout"); wait > 0 {
		settings.set("timeout", milliseconds(wait))
	}
	return settings
}

var origin = lazyRegexp(`^(https?)://(?:[^/@]*@)?(\[[^\]]+\]|[\w.-]+)(:\d+)?(/|\?|$)`)

func (d *destination) url(form bool) object {
	t, perMessage, unknown := d.resolve(d.properties.text("host"))
	for _, parameter := range pairs(d.properties.find("parameters")) {
		if form {
			break
		}
		separator := "?"
		if strings.Contains(t.String(), "?") {
			separator = "&"
		}
		value, valuePerMessage, valueUnknown := d.resolve(parameter[1])
		perMessage = perMessage || valuePerMessage
		unknown = unknown || valueUnknown
		for i, p := range value {
			if p.name == "" {
				value[i].text = url.QueryEscape(p.text)
			}
		}
		t = slices.Concat(t, template{{text: separator + url.QueryEscape(parameter[0]) + "="}}, value)
	}
	var settings object
	start := origin().FindStringSubmatch(t.String())
	secret := secretInURL().MatchString(t.String())
	switch {
	case start != nil && !unknown && !secret:
		settings.set("url", d.perMessage(t))
	case secret:
		settings.set("url", d.secret("url", "the URL, with its parameters and secrets,"))
	default:
		settings.set("url", d.secret("url", t.String()+", filled in, the URL"))
	}
	if _, written := settings[0].value.(string); perMessage && !written {
		d.todo(d.place, "its URL changes with the message, and has a secret or a host that the export lacks: "+
			"write `url`, with {name} from ctx.meta")
	}
	if start != nil && start[1] == "http" {
		d.allowPlaintext(&settings, strings.Trim(start[2], "[]"))
	}
	return settings
}
