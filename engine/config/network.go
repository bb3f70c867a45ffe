package config

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ebb/engine/config/yamlfile"
)

const loopback = "127.0.0.1"

var (
	hostName   = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
	headerName = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
	// The HTTP client works these out itself, and would ignore them.
	framingHeaders = []string{"content-length", "transfer-encoding", "connection"}
)

// EndpointKeys are the keys that Listen and Dial read, and more.
func EndpointKeys(more ...string) []string {
	return append([]string{"host", "port", "tls", "plaintext"}, more...)
}

// port is a listener, and where it is set.
type port struct {
	Endpoint
	at Value
}

// Listen reads an address to listen on, which no other listener may have.
func (b Block) Listen() Endpoint {
	e := b.address()
	if v := b.Get("tls"); v.Present() {
		t := v.Block("cert", "key", "ca")
		t.Get("cert").Required("./server.pem")
		e.TLS = t.certificates()
	}
	b.RequireTLS(e.Host, e.TLS, "add `tls: { cert: FILE, key: FILE }`")
	at := b.Get("port")
	for _, other := range b.doc.ports[e.Port] {
		if overlap(e.Host, other.Host) {
			at.Fail("give each listener its own port", "is %d, which %s already listens on", e.Port, other.at.Origin())
		}
	}
	b.doc.ports[e.Port] = append(b.doc.ports[e.Port], port{e, at})
	return e
}

// Dial reads an address to connect to.
func (b Block) Dial() Endpoint {
	e := b.address()
	if hostAddress(e.Host).IsUnspecified() {
		b.Get("host").Warn("name the host that is to be reached",
			"is the address on which a server listens, which stands for this machine")
	}
	e.TLS = b.Get("tls").ClientTLS()
	b.RequireTLS(e.Host, e.TLS, "add `tls: { ca: FILE }`, or `tls: true` to trust the system's authorities")
	return e
}

// DialSecure is Dial for a server that has a usual port, and with which TLS is usual: off loopback, it is the default.
func (b Block) DialSecure(usualPort int) Endpoint {
	e := b.Address(usualPort)
	e.TLS = b.Get("tls").ClientTLS()
	if !b.Get("tls").Present() && !b.Get("plaintext").Boolean() && !hostAddress(e.Host).IsLoopback() {
		e.TLS = &TLS{}
	}
	b.RequireTLS(e.Host, e.TLS, "remove `tls`")
	return e
}

// Address reads the keys host and port of a server that has a usual port.
func (b Block) Address(usualPort int) Endpoint {
	return Endpoint{Host: b.host(), Port: b.Get("port").Integer(usualPort, 1, 65535)}
}

// Reaches reports whether a connection to e would arrive at a listener of this process.
func (e Endpoint) Reaches(listener Endpoint) bool {
	return e.Port == listener.Port && hostAddress(e.Host).IsLoopback() && overlap(listener.Host, e.Host)
}

func (b Block) address() Endpoint {
	port := b.Get("port").Required("2575").Integer(0, 1, 65535)
	b.Get("host").Doc("Default: " + loopback + ".")
	return Endpoint{Host: b.host(), Port: port}
}

func (b Block) host() string {
	at := b.Get("host")
	host := at.Text()
	if host == "" {
		return loopback
	}
	host = strings.TrimSuffix(strings.TrimPrefix(host, "["), "]")
	if _, err := netip.ParseAddr(host); err != nil && !hostName.MatchString(host) {
		at.Fail("give the name or address alone, with no scheme; the port goes in `port`", "is not a host name or an IP address")
	}
	return host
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
	same := strings.EqualFold(a, b) || (x.IsValid() && x == y)
	return same || x.IsUnspecified() || y.IsUnspecified()
}

// URL reads a URL of one of two schemes. It is never repeated in a fault, since it can hold a password.
// The parsed form is nil when it is at fault, or its variable is unset.
func (v Value) URL(plain, secure string) (string, *url.URL) {
	text := v.Secret()
	if text == "" {
		return "", nil
	}
	u, err := url.Parse(text)
	if err != nil || (u.Scheme != plain && u.Scheme != secure) || u.Hostname() == "" || strings.Contains(text, " ") {
		v.Fail("write it as "+secure+"://HOST:PORT, with any space as %20",
			"is not a URL that starts with %s:// or %s://", plain, secure)
		return "", nil
	}
	if n, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || n == 0) {
		v.Fail("use a port from 1 to 65535", "has a port that does not exist")
	}
	v.warnOfURL(text, u)
	return text, u
}

// HTTPTarget reads the keys url, tls and plaintext.
func (b Block) HTTPTarget() (string, *TLS) { return b.HTTPTargetAt("url") }

// HTTPTargetAt is HTTPTarget with another key for the URL.
func (b Block) HTTPTargetAt(key string) (string, *TLS) {
	text, u := b.Get(key).Required("https://HOST/PATH").URL("http", "https")
	t := b.Get("tls").ClientTLS()
	if u == nil {
		b.Get("plaintext").Boolean()
		return "", t
	}
	if u.Scheme == "http" && t != nil {
		b.Get("tls").Fail("start the url with https://, or remove `tls`", "is set, but the url starts with http://")
	}
	if u.Scheme == "https" && t == nil {
		t = &TLS{}
	}
	b.RequireTLS(u.Hostname(), t, "use an https:// url")
	return text, t
}

// Headers reads HTTP headers, whose values are secrets.
func (v Value) Headers() map[string]string {
	headers, taken := map[string]string{}, Names{}
	for _, e := range v.Entries() {
		switch {
		case !headerName.MatchString(e.Key) || yamlfile.IsNull(e.node): // The key may be the tail of a secret.
			v.line = e.line
			v.Fail("write `Name: value`, with quotes around a value that holds a comma",
				"has an entry that is not a header name with a value")
		case slices.Contains(framingHeaders, strings.ToLower(e.Key)):
			e.Fail("remove it", "is set by Ebb for each request")
		default:
			taken.Claim(e, e.Key)
			headers[e.Key] = e.Secret()
		}
	}
	return headers
}

var webhookKeys = []string{"url", "headers", "token", "tls", "plaintext"}

// Webhook reads a webhook, which may also have the keys format and timeout if they are given here.
func (v Value) Webhook(more ...string) *Webhook {
	b := v.Block(slices.Concat(webhookKeys, more)...)
	w := &Webhook{
		Headers: b.Get("headers").Headers(),
		Token:   b.Get("token").Secret(),
		Format:  b.Get("format").Choice("json", "hec"),
		Timeout: b.Get("timeout").Duration(defaultHookTimeout),
	}
	w.URL, w.TLS = b.HTTPTarget()
	for name := range w.Headers {
		if strings.EqualFold(name, "Authorization") {
			b.Get("token").Refuse("remove one of the two", "and the Authorization header are both set")
		}
	}
	return w
}
