package http

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"ebb/engine/config"
	"ebb/engine/connector"
	"ebb/engine/template"
)

// Kind is the `http` source and destination.
var Kind = connector.Kind{Key: "http", ReadSource: readSource, ReadDestination: readDestination}

// SourceSettings is a source that listens for posted messages.
type SourceSettings struct {
	connector.Listener
}

func readSource(v config.Value) connector.SourceSettings {
	b := v.Doc("Takes a POST to any path.").Block(connector.ListenerKeys()...)
	return SourceSettings{connector.ReadListener(b)}
}

// DestinationSettings is a receiver of requests.
type DestinationSettings struct {
	URL         string // a template, which may hold a secret: never log it
	Method      string
	Headers     map[string]string // templates
	Timeout     time.Duration
	TLS         *config.TLS // set exactly when the URL is https
	OAuth2      *OAuth2
	Connections int // for queries
}

var methodName = regexp.MustCompile(`^[A-Z][A-Z-]*$`)

func readDestination(v config.Value) connector.DestinationSettings {
	return ReadRequest(v.Doc("Sends each message as a request."), http.MethodPost)
}

// ReadRequest reads where and how requests are sent.
func ReadRequest(v config.Value, defaultMethod string) DestinationSettings {
	b := v.Block("url", "method", "headers", "timeout", "tls", "plaintext", "oauth2", "connections")
	method := b.Get("method").Doc("Default: " + defaultMethod + ". GET and HEAD send no body.")
	d := DestinationSettings{
		Method:      cmp.Or(strings.ToUpper(method.Text()), defaultMethod),
		Headers:     b.Get("headers").Doc("A value may hold {name}.").Headers(),
		Timeout:     b.Get("timeout").Duration(connector.DefaultTimeout),
		Connections: connector.ReadConnections(b),
	}
	if !methodName.MatchString(d.Method) || d.Method == http.MethodConnect {
		method.Fail("write one such as POST, PUT, PATCH, DELETE or GET", "is %q, which is not a method for a request", d.Method)
	}
	b.Get("url").Doc("Its path and query may hold {name}.")
	d.URL, d.TLS = b.HTTPTarget()
	d.OAuth2 = readOAuth2(b.Get("oauth2"), d.TLS)
	for name := range d.Headers {
		if strings.EqualFold(name, "Authorization") {
			b.Get("oauth2").Refuse("remove one of the two", "and the Authorization header are both set")
		}
	}
	return d
}

// Traits describes the destination by its host alone.
func (d DestinationSettings) Traits() config.DestinationTraits {
	traits := config.DestinationTraits{Asks: true, Timeout: d.Timeout, UsesMeta: len(template.Parse(d.URL).Names()) > 0}
	for _, value := range d.Headers {
		traits.UsesMeta = traits.UsesMeta || len(template.Parse(value).Names()) > 0
	}
	if u, err := url.Parse(d.URL); err == nil {
		traits.Where = u.Host
	}
	return traits
}
