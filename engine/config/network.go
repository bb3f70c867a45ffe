package config

import (
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const loopback = "127.0.0.1"

var (
	hostName   = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
	headerName = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
	// The HTTP client works these out itself, and would ignore them.
	framingHeaders = []string{"content-length", "transfer-encoding", "connection"}
)

// endpointKeys are the keys that listen and dial read, and more.
func endpointKeys(more ...string) []string {
	return append([]string{"host", "port", "tls", "plaintext"}, more...)
}

// port is a listener, and where it is set.
type port struct {
	Endpoint
	at value
}

// listen reads an address to listen on, which no other listener may have.
func (b block) listen() Endpoint {
	e := b.address()
	if v := b.get("tls"); v.present() {
		t := v.block("cert", "key", "ca")
		t.get("cert").required("./server.pem")
		e.TLS = t.certificates()
	}
	b.requireTLS(e.Host, e.TLS, "add `tls: { cert: FILE, key: FILE }`")
	at := b.get("port")
	for _, other := range b.doc.ports[e.Port] {
		if overlap(e.Host, other.Host) {
			at.fail("give each listener its own port", "is %d, which %s already listens on", e.Port, other.at.origin())
		}
	}
	b.doc.ports[e.Port] = append(b.doc.ports[e.Port], port{e, at})
	return e
}

// dial reads an address to connect to.
func (b block) dial() Endpoint {
	e := b.address()
	e.TLS = b.get("tls").clientTLS()
	b.requireTLS(e.Host, e.TLS, "add `tls: { ca: FILE }`, or `tls: true` to trust the system's authorities")
	return e
}

func (b block) address() Endpoint {
	e := Endpoint{Host: loopback, Port: b.get("port").required("2575").integer(0, 1, 65535)}
	at := b.get("host")
	if host := at.text(); host != "" {
		e.Host = strings.TrimSuffix(strings.TrimPrefix(host, "["), "]")
		if _, err := netip.ParseAddr(e.Host); err != nil && !hostName.MatchString(e.Host) {
			at.fail("give the name or address alone, with no scheme; the port goes in `port`", "is not a host name or an IP address")
		}
	}
	return e
}

func (b block) requireTLS(host string, t *TLS, fix string) {
	plaintext := b.get("plaintext")
	switch allowed := plaintext.boolean(); {
	case allowed && t != nil:
		plaintext.fail("remove one of the two", "is true, but TLS is asked for too")
	case !allowed && t == nil && !hostAddress(host).IsLoopback():
		b.fail(fix+"; or accept that with `plaintext: true`", "is not on loopback and has no tls, so its traffic would cross the network in the clear")
	}
}

// hostAddress is the zero address for any name but localhost. Nothing is looked up.
func hostAddress(host string) netip.Addr {
	if strings.EqualFold(host, "localhost") {
		host = loopback
	}
	address, _ := netip.ParseAddr(host)
	return address.Unmap()
}

// overlap reports whether listeners on the two hosts would compete for a port.
func overlap(a, b string) bool {
	x, y := hostAddress(a), hostAddress(b)
	return strings.EqualFold(a, b) || x.IsUnspecified() || y.IsUnspecified() || x.IsValid() && x == y
}

func (v value) clientTLS() *TLS {
	if !v.present() {
		return nil
	}
	if !v.isScalar() {
		return v.block("cert", "key", "ca", "serverName").certificates()
	}
	if v.boolean() {
		return &TLS{}
	}
	return nil
}

func (b block) certificates() *TLS {
	cert, key := b.get("cert"), b.get("key")
	if cert.present() || key.present() {
		cert.required("./cert.pem")
		key.required("./key.pem")
	}
	t := &TLS{Cert: cert.file(), Key: key.file(), CA: b.get("ca").file(), ServerName: b.get("serverName").text()}
	b.doc.project.certificates = append(b.doc.project.certificates, certificateUse{t, b.fault("cert, key and ca are PEM files, and the key is the certificate's own, with no passphrase", "does not load")})
	return t
}

// url reads a URL of one of two schemes. It is never repeated in a fault, since it can hold a password.
// The parsed form is nil when it is at fault, or its variable is unset.
func (v value) url(plain, secure string) (string, *url.URL) {
	text := v.secret()
	if text == "" {
		return "", nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != plain && u.Scheme != secure || u.Hostname() == "" || strings.Contains(text, " ") {
		v.fail("write it as "+secure+"://HOST:PORT, with any space as %20", "is not a URL that starts with %s:// or %s://", plain, secure)
		return "", nil
	}
	if n, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || n == 0) {
		v.fail("use a port from 1 to 65535", "has a port that does not exist")
	}
	return text, u
}

// httpTarget reads the keys url, tls and plaintext.
func (b block) httpTarget() (string, *TLS) {
	text, u := b.get("url").required("https://HOST/PATH").url("http", "https")
	t := b.get("tls").clientTLS()
	if u == nil {
		b.get("plaintext").boolean()
		return "", t
	}
	if u.Scheme == "http" && t != nil {
		b.get("tls").fail("start the url with https://, or remove `tls`", "is set, but the url starts with http://")
	}
	if u.Scheme == "https" && t == nil {
		t = &TLS{}
	}
	b.requireTLS(u.Hostname(), t, "use an https:// url")
	return text, t
}

func (v value) headers() map[string]string {
	headers, taken := map[string]string{}, names{}
	for _, e := range v.entries() {
		switch {
		case !headerName.MatchString(e.key) || isNull(e.node): // The key may be the tail of a secret.
			v.line = e.line
			v.fail("write `Name: value`, with quotes around a value that holds a comma", "has an entry that is not a header name with a value")
		case slices.Contains(framingHeaders, strings.ToLower(e.key)):
			e.fail("remove it", "is set by Ebb for each request")
		default:
			taken.claim(e, e.key)
			headers[e.key] = e.secret()
		}
	}
	return headers
}

func (v value) webhook(more ...string) *Webhook {
	b := v.block(append([]string{"url", "headers", "token", "tls", "plaintext"}, more...)...)
	w := &Webhook{
		Headers: b.get("headers").headers(),
		Token:   b.get("token").secret(),
		Format:  b.get("format").choice("json", "hec"),
		Timeout: b.get("timeout").duration(defaultHookTimeout),
	}
	w.URL, w.TLS = b.httpTarget()
	for name := range maps.Keys(w.Headers) {
		if strings.EqualFold(name, "Authorization") {
			b.get("token").refuse("remove one of the two", "and the Authorization header are both set")
		}
	}
	return w
}
