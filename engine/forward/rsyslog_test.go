package forward

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"ebb/engine/config"
	"ebb/eventlog/audit"
)

// recipe returns a fenced block of the manual, so that the test runs what users copy.
func recipe(language string) string {
	_, block, _ := strings.Cut(read("../../docs/audit.md"), "```"+language+"\n")
	block, _, _ = strings.Cut(block, "```")
	return block
}

// certificate writes httptest's certificate for rsyslogd, and returns a config that trusts it.
func certificate(t *testing.T, dir string) *config.TLS {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	must(t, err)
	cert := &pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}
	for name, block := range map[string]*pem.Block{"ca.pem": cert, "cert.pem": cert, "key.pem": {Type: "PRIVATE KEY", Bytes: key}} {
		must(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600))
	}
	return &config.TLS{CA: filepath.Join(dir, "ca.pem")}
}

func TestRsyslog(t *testing.T) {
	program, err := exec.LookPath("rsyslogd")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/rsyslogd"); err != nil {
			t.Skip("needs rsyslogd")
		}
	}
	t.Run("tcp", func(t *testing.T) {
		t.Parallel()
		restartRsyslog(t, program, t.TempDir(), recipe("rsyslog"), nil)
	})
	t.Run("tls", func(t *testing.T) {
		if found, _ := filepath.Glob("/usr/lib*/*/rsyslog/lmnsd_gtls.so"); found == nil {
			t.Skip("needs rsyslog-gnutls")
		}
		t.Parallel()
		dir := t.TempDir()
		restartRsyslog(t, program, dir, recipe("rsyslog-tls")+strings.SplitN(recipe("rsyslog"), "\n", 3)[2], certificate(t, dir))
	})
}

func restartRsyslog(t *testing.T, program, dir, settings string, secure *config.TLS) {
	free := listen(t)
	address := free.Addr().String()
	free.Close()
	_, port, _ := net.SplitHostPort(address)
	settings = strings.NewReplacer("6514", port, "/var/log", dir, "/etc/rsyslog.d", dir).Replace(settings)
	must(t, os.WriteFile(filepath.Join(dir, "conf"), []byte(settings), 0o600))
	start := func() (stop func(os.Signal)) {
		command := exec.Command(program, "-n", "-iNONE", "-f", filepath.Join(dir, "conf"))
		must(t, command.Start())
		stop = func(signal os.Signal) { _, _ = command.Process.Signal(signal), command.Wait() }
		t.Cleanup(func() { stop(syscall.SIGKILL) })
		return stop
	}

	s := newStore(batchLines + 20)
	s.add("long\nand Møller " + strings.Repeat("x", 100<<10))
	received := func() string { return read(filepath.Join(dir, "ebb-audit.jsonl")) }
	arrived := func() bool { return strings.HasSuffix(received(), string(s.lines[len(s.lines)-1])+"\n") }
	options := Options{MinBackoff: quick.MinBackoff, MaxBackoff: quick.MaxBackoff}
	f, stopForwarder := run(t, s, syslog(t, free, secure), options)
	eventually(t, "the failure to show", func() bool { return f.State().Code == CodeUnreachable })

	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		stop := start()
		eventually(t, "entries", arrived)
		if signal == syscall.SIGTERM {
			eventually(t, "the cursor", func() bool { return f.State().Cursor == s.head.ID })
		}
		stop(signal)
		s.add("while it was down")
	}
	start()
	eventually(t, "the entry after the kill", arrived)
	stopForwarder()
	f.Close()
	s.add("while the engine was down")
	must(t, drain(t, s, syslog(t, free, secure), options))
	eventually(t, "the drained entry", func() bool { return strings.Contains(received(), string(s.lines[len(s.lines)-1])+"\n") })

	whole := received()
	whole = whole[:strings.LastIndexByte(whole, '\n')]
	_, err := audit.VerifyFile(strings.NewReader(whole), testKey.Public().(ed25519.PublicKey), audit.VerifyOptions{AllowRepeats: true, Reaches: s.head})
	must(t, err)
}
