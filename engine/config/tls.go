package config

import (
	"fmt"
	"time"

	"ebb/engine/config/tlsfiles"
)

// TLS names the PEM files of one end of a connection.
type TLS = tlsfiles.Files

// certificateUse is a tls setting, and the fault to report if its files do not load.
type certificateUse struct {
	files *TLS
	fault *Error
}

// ClientTLS reads `tls: true`, or the files of a client. It is nil for no TLS.
func (v Value) ClientTLS() *TLS {
	if !v.Present() {
		return nil
	}
	if !v.IsScalar() {
		return v.Block("cert", "key", "ca", "serverName").certificates()
	}
	if v.Boolean() {
		return &TLS{}
	}
	return nil
}

func (b Block) certificates() *TLS {
	cert, key := b.Get("cert"), b.Get("key")
	if cert.Present() || key.Present() {
		cert.Required("./cert.pem")
		key.Required("./key.pem")
	}
	t := &TLS{Cert: cert.File(), Key: key.File(), CA: b.Get("ca").File(), ServerName: b.Get("serverName").Text()}
	fault := b.fault("cert, key and ca are PEM files, and the key is the certificate's own, with no passphrase", "does not load")
	b.doc.project.certificates = append(b.doc.project.certificates, certificateUse{t, fault})
	return t
}

// RequireTLS refuses traffic in the clear off loopback, unless the block has `plaintext: true`.
func (b Block) RequireTLS(host string, t *TLS, fix string) {
	plaintext := b.Get("plaintext").Doc("Allows traffic without TLS off loopback.")
	switch allowed := plaintext.Boolean(); {
	case allowed && t != nil:
		plaintext.Fail("remove one of the two", "is true, but TLS is asked for too")
	case !allowed && t == nil && !hostAddress(host).IsLoopback():
		b.Fail(fix+"; or accept that with `plaintext: true`",
			"is not on loopback and has no tls, so its traffic would cross the network in the clear")
	}
}

// CertificateProblems reads the files of every tls setting. It says which cannot be used, and which soon cannot.
func (p *Project) CertificateProblems(now time.Time) (invalid, expiring []string) {
	for _, use := range p.certificates {
		place := fmt.Sprintf("%s:%d", use.fault.File, use.fault.Line)
		switch problem, usable := use.files.Problem(place, now); {
		case !usable:
			invalid = append(invalid, problem)
		case problem != "":
			expiring = append(expiring, problem)
		}
	}
	return invalid, expiring
}
