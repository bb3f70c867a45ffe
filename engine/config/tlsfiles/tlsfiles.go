// Package tlsfiles makes TLS settings from PEM files, and follows the files when they are renewed.
package tlsfiles

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"
)

// Files names the PEM files of one end of a connection. Each may be "".
type Files struct {
	Cert       string
	Key        string
	CA         string // a listener demands client certificates from it; a client trusts it in place of the system's
	ServerName string // the name a client expects, when that is not the host
}

// Server returns the settings for a listener, or nil when t is nil. Each handshake uses the files as
// they are then. Callers may set NextProtos and the like on the result or on a clone.
func (t *Files) Server() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	if t.Cert == "" {
		return nil, errors.New("a TLS listener needs a cert and a key")
	}
	w, err := t.watch()
	if err != nil {
		return nil, err
	}
	c := &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return w.current().Cert, nil },
	}
	if t.CA != "" {
		// ClientCAs is fixed once a listener has the config, so the chain is verified here instead.
		// VerifyConnection also runs on resumed sessions.
		c.ClientAuth = tls.RequireAnyClientCert
		c.VerifyConnection = func(s tls.ConnectionState) error {
			return verify(s, w.current().Roots, "", x509.ExtKeyUsageClientAuth)
		}
	}
	return c, nil
}

// Client returns the settings for connecting to host (a name or address, with no port), or nil when t
// is nil. Each handshake uses the files as they are then. With an empty host, the name that the caller
// later puts in ServerName is checked; that cannot be an IP address.
func (t *Files) Client(host string) (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	w, err := t.watch()
	if err != nil {
		return nil, err
	}
	if t.ServerName != "" {
		host = t.ServerName
	}
	c := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: host}
	if t.Cert != "" {
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return w.current().Cert, nil }
	}
	switch {
	case t.CA == "":
	case host == "":
		c.RootCAs = w.current().Roots
	default:
		// RootCAs is fixed once a transport has the config, so the same checks are made here instead.
		c.InsecureSkipVerify = true //nolint:gosec // VerifyConnection checks the chain and the name.
		c.VerifyConnection = func(s tls.ConnectionState) error {
			return verify(s, w.current().Roots, host, x509.ExtKeyUsageServerAuth)
		}
	}
	return c, nil
}

func verify(s tls.ConnectionState, roots *x509.CertPool, name string, usage x509.ExtKeyUsage) error {
	if len(s.PeerCertificates) == 0 {
		return errors.New("tls: the peer sent no certificate")
	}
	options := x509.VerifyOptions{
		Roots:         roots,
		DNSName:       name,
		Intermediates: x509.NewCertPool(),
		KeyUsages:     []x509.ExtKeyUsage{usage},
	}
	for _, c := range s.PeerCertificates[1:] {
		options.Intermediates.AddCert(c)
	}
	if _, err := s.PeerCertificates[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: s.PeerCertificates, Err: err}
	}
	return nil
}

// Certificates is what the files held. Each part is nil if its file is not named.
type Certificates struct {
	Cert  *tls.Certificate
	Roots *x509.CertPool
}

// Read loads the files as they are now.
func (t *Files) Read() (Certificates, error) {
	var c Certificates
	if t.Cert != "" {
		pair, err := tls.LoadX509KeyPair(t.Cert, t.Key)
		if err != nil {
			return c, fmt.Errorf("certificate %s with key %s: %w", t.Cert, t.Key, err)
		}
		c.Cert = &pair
	}
	if t.CA != "" {
		pem, err := os.ReadFile(t.CA)
		if err != nil {
			return c, err
		}
		c.Roots = x509.NewCertPool()
		if !c.Roots.AppendCertsFromPEM(pem) {
			return c, fmt.Errorf("%s holds no PEM certificate", t.CA)
		}
	}
	return c, nil
}

// ValidAt reports whether the certificate, if there is one, can be used at now.
func (c Certificates) ValidAt(now time.Time) bool {
	if c.Cert == nil {
		return true
	}
	return !now.Before(c.Cert.Leaf.NotBefore) && !now.After(c.Cert.Leaf.NotAfter)
}

// expiryWarning is how long before a certificate expires that it is reported.
const expiryWarning = 30 * 24 * time.Hour

// Problem reads the files, and says why they cannot be used at now, or soon cannot. It is "" if all is well.
// place says where they are set.
func (t *Files) Problem(place string, now time.Time) (problem string, usable bool) {
	c, err := t.Read()
	if err != nil {
		return fmt.Sprintf("the tls files of %s do not load (%v)", place, err), false
	}
	if c.Cert == nil {
		return "", true
	}
	from, to := c.Cert.Leaf.NotBefore.Format(time.DateOnly), c.Cert.Leaf.NotAfter.Format(time.DateOnly)
	switch {
	case !c.ValidAt(now):
		return fmt.Sprintf("the certificate of %s is valid only from %s to %s", place, from, to), false
	case c.Cert.Leaf.NotAfter.Sub(now) < expiryWarning:
		return fmt.Sprintf("the certificate of %s expires on %s", place, to), true
	}
	return "", true
}

// watched holds the last certificates that loaded, and what their files looked like.
type watched struct {
	files Files
	mu    sync.Mutex
	seen  []os.FileInfo
	good  Certificates
}

func (t *Files) watch() (*watched, error) {
	w := &watched{files: *t, seen: t.stat()}
	var err error
	w.good, err = t.Read()
	return w, err
}

func (t *Files) stat() []os.FileInfo {
	var infos []os.FileInfo
	for _, path := range []string{t.Cert, t.Key, t.CA} {
		if info, err := os.Stat(path); err == nil {
			infos = append(infos, info)
		}
	}
	return infos
}

// current reads the files again if they have changed. It keeps the old certificates if only those are valid, or if the
// new ones do not load, as when a renewal has written the certificate and not yet its key.
func (w *watched) current() Certificates {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now := w.files.stat(); !slices.EqualFunc(now, w.seen, unchanged) {
		if c, err := w.files.Read(); err == nil && (c.ValidAt(time.Now()) || !w.good.ValidAt(time.Now())) {
			w.good, w.seen = c, now
		}
	}
	return w.good
}

func unchanged(a, b os.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
