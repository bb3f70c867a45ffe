// Package httpclient owns how Ebb makes requests to an address in its settings.
package httpclient

import (
	"net/http"
	"time"

	"ebb/engine/config"
)

const maxResponseHeader = 64 << 10

// Options describe a client of one server.
type Options struct {
	// Host is the server's name or address, with no port.
	Host string
	TLS  *config.TLS
	// Timeout bounds a request, and IdleTimeout how long an unused connection is kept.
	Timeout, IdleTimeout time.Duration
	// Connections, unless 0, bounds those that are open at once.
	Connections int
}

// New returns a client that uses the proxy variables, and follows no redirect.
func New(o Options) (*http.Client, error) {
	secure, err := o.TLS.Client(o.Host)
	if err != nil {
		return nil, err
	}
	return &http.Client{
		Timeout: o.Timeout,
		// A redirect would send content where the settings do not say, or turn a POST into a GET that succeeds.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:                  http.ProxyFromEnvironment, // never used for loopback
			TLSClientConfig:        secure,
			IdleConnTimeout:        o.IdleTimeout,
			MaxConnsPerHost:        o.Connections,
			MaxIdleConnsPerHost:    o.Connections,
			MaxResponseHeaderBytes: maxResponseHeader,
			DisableCompression:     true,
		},
	}, nil
}

// SetHeader sets a header that the settings give. net/http takes Host from the request, and not from its headers.
func SetHeader(request *http.Request, name, value string) {
	request.Header.Set(name, value)
	if http.CanonicalHeaderKey(name) == "Host" && value != "" {
		request.Host = value
	}
}
