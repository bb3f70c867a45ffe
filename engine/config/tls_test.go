package config_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "ebb/engine/config"
)

// issue writes a new authority, and a certificate from it for 127.0.0.1 and ebb.example, over files.
func issue(t *testing.T, files TLS) TLS { return issueUntil(t, files, time.Now().Add(time.Hour)) }

func issueUntil(t *testing.T, files TLS, until time.Time) TLS {
	t.Helper()
	save := func(path, kind string, der []byte, err error) {
		must(t, err)
		put(t, path+".new", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
		must(t, os.Rename(path+".new", path))
	}
	caPublic, caKey, err := ed25519.GenerateKey(nil)
	must(t, err)
	public, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	ca := &x509.Certificate{NotAfter: until, IsCA: true, BasicConstraintsValid: true}
	ca.Subject.CommonName = "test authority"
	der, err := x509.CreateCertificate(rand.Reader, ca, ca, caPublic, caKey)
	save(files.CA, "CERTIFICATE", der, err)
	leaf := &x509.Certificate{NotAfter: until, DNSNames: []string{"ebb.example"}, IPAddresses: []net.IP{{127, 0, 0, 1}}}
	der, err = x509.CreateCertificate(rand.Reader, leaf, ca, public, caKey)
	save(files.Cert, "CERTIFICATE", der, err)
	der, err = x509.MarshalPKCS8PrivateKey(key)
	save(files.Key, "PRIVATE KEY", der, err)
	return files
}

func newFiles(t *testing.T) TLS {
	dir := t.TempDir()
	return issue(t, TLS{Cert: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "key.pem"), CA: filepath.Join(dir, "ca.pem")})
}

func handshake(t *testing.T, server, client *tls.Config) error {
	t.Helper()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	must(t, err)
	defer listener.Close()
	served := make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			defer conn.Close()
			err = conn.(*tls.Conn).Handshake()
		}
		served <- err
	}()
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err == nil {
		defer conn.Close()
	}
	return errors.Join(err, <-served)
}

func client(t *testing.T, files TLS, host string) *tls.Config {
	t.Helper()
	c, err := files.Client(host)
	must(t, err)
	return c
}

func TestTLSChecksBothEnds(t *testing.T) {
	ours, theirs := newFiles(t), newFiles(t)
	server, err := ours.Server()
	must(t, err)
	named := ours
	named.ServerName = "ebb.example"
	must(t, handshake(t, server, client(t, ours, loopback)))
	must(t, handshake(t, server, client(t, ours, "")))
	must(t, handshake(t, server, client(t, named, "other.example")))

	old := client(t, ours, loopback)
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	for why, c := range map[string]*tls.Config{
		"no client certificate":    client(t, TLS{CA: ours.CA}, loopback),
		"a stranger's certificate": client(t, TLS{Cert: theirs.Cert, Key: theirs.Key, CA: ours.CA}, loopback),
		"a server from another CA": client(t, TLS{Cert: ours.Cert, Key: ours.Key, CA: theirs.CA}, loopback),
		"the system's authorities": client(t, TLS{Cert: ours.Cert, Key: ours.Key}, loopback),
		"another name":             client(t, ours, "other.example"),
		"another address":          client(t, ours, "127.0.0.2"),
		"TLS 1.1":                  old,
	} {
		if handshake(t, server, c) == nil {
			t.Errorf("%s was accepted", why)
		}
	}
}

func TestTLSFollowsItsFiles(t *testing.T) {
	files := newFiles(t)
	server, err := files.Server()
	must(t, err)
	following := client(t, files, loopback)
	loaded, err := files.Read()
	must(t, err)
	fixed := &tls.Config{RootCAs: loaded.Roots, Certificates: []tls.Certificate{*loaded.Cert}}

	put(t, files.Key, "half a renewal")
	must(t, handshake(t, server, fixed))

	issue(t, files)
	must(t, handshake(t, server, following))
	must(t, handshake(t, server, client(t, files, loopback)))
	fixed.InsecureSkipVerify = true // so that it is the server that refuses
	if handshake(t, server, fixed) == nil {
		t.Error("a client of the replaced authority was accepted")
	}
}

func TestBadRenewalLeavesTheGoodCertificateAndIsReported(t *testing.T) {
	p := project("admin: { port: 1, tls: { cert: cert.pem, key: key.pem } }").load(t)
	files := *p.Admin.Listen.TLS
	files.CA = filepath.Join(t.TempDir(), "ca.pem")
	problems := func(after time.Duration) string { return fmt.Sprint(p.CertificateProblems(time.Now().Add(after))) }
	issueUntil(t, files, time.Now().Add(31*24*time.Hour))
	same(t, problems(0), "[] []")
	same(t, strings.HasPrefix(problems(48*time.Hour), "[] [the certificate of ebb.yaml:2 expires on"), true)
	server, err := p.Admin.Listen.TLS.Server()
	must(t, err)
	loaded, err := files.Read()
	must(t, err)

	issueUntil(t, files, time.Now().Add(-time.Hour))
	must(t, handshake(t, server, &tls.Config{RootCAs: loaded.Roots}))
	same(t, strings.Contains(problems(0), "is valid only from"), true)
	put(t, files.Key, "half a renewal")
	must(t, handshake(t, server, &tls.Config{RootCAs: loaded.Roots}))
	same(t, strings.Contains(problems(0), "do not load"), true)
}

func TestReadyLoadsCertificates(t *testing.T) {
	p := project("admin: { port: 1, tls: { cert: cert.pem, key: key.pem, ca: ca.pem } }").load(t)
	if err := p.Ready(); err == nil || !strings.HasPrefix(err.Error(), "ebb.yaml:2: admin.tls does not load") {
		t.Errorf("with empty files: %v", err)
	}
	issue(t, *p.Admin.Listen.TLS)
	must(t, p.Ready())
}
