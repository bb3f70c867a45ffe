package connection_test

import (
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"ebb/engine/connection"
	"ebb/engine/connection/servertest"
	"ebb/engine/connection/sftp"
	"ebb/engine/connection/smtp"
	ct "ebb/engine/connector/connectortest"
	"ebb/engine/connector/file"
	"ebb/engine/enginetest"
)

func TestAFingerprintMayBeOfAnyOfAServersKeys(t *testing.T) {
	t.Parallel()
	server, keygen := servertest.NewSFTP(t), servertest.Program(t, "ssh-keygen")
	server.Kill()
	fingerprint := func(line string) string {
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
		return ssh.FingerprintSHA256(ct.Must(key, err))
	}
	fingerprints := []string{fingerprint(server.HostKey)}
	for _, kind := range []string{"rsa", "ecdsa"} {
		path := filepath.Join(server.Dir, kind)
		ct.Must(exec.Command(keygen, "-q", "-t", kind, "-N", "", "-f", path).Output())
		server.Command = append(server.Command, "-h", path)
		fingerprints = append(fingerprints, fingerprint(string(ct.Must(os.ReadFile(path+".pub")))))
	}
	server.Start()
	settings := server.Settings()
	settings.HostKeys = []string{fingerprint(servertest.WriteKey(t, filepath.Join(server.Dir, "other")))}
	has(t, fmt.Sprint(settings.Try(t.Context())), "may be another server", fingerprints[0])
	for i, f := range fingerprints {
		settings.HostKeys = []string{f}
		if err := settings.Try(t.Context()); err != nil {
			t.Errorf("key %d: %v", i, err)
		}
	}
}

func TestAWrongPortOrSchemeHasAHint(t *testing.T) {
	t.Parallel()
	media := servertest.NewS3(t).NewBucket("media", servertest.Plain)
	silent := ct.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	for _, address := range []string{silent.Addr().String(), media.Address()} {
		settings := sftp.Settings{Address: address, Password: "p", Timeout: 100 * time.Millisecond}
		has(t, fmt.Sprint(settings.Try(t.Context())), "check that `port`")
	}
	settings := media.Settings()
	settings.UseTLS = true
	has(t, fmt.Sprint(settings.Try(t.Context())), "`endpoint` with http://")
	secure := httptest.NewTLSServer(nil)
	defer secure.Close()
	settings.UseTLS, settings.Host = false, secure.Listener.Addr().String()
	has(t, fmt.Sprint(settings.Try(t.Context())), "`endpoint` with https://")
}

func TestAnEmptyPrefixOfASourceIsWarnedOf(t *testing.T) {
	t.Parallel()
	media := servertest.NewS3(t).NewBucket("media", servertest.Plain)
	media.Put("in/a.hl7", "text")
	media.Put("done/processed/a.hl7", "text")
	for dir, warned := range map[string]bool{"in": false, "done": false, "ni": true} {
		trial := connection.Try(t.Context(), "adt", "source", file.SourceSettings{Remote: media.Settings(), Dir: dir}.Try)
		if !trial.OK || strings.Contains(fmt.Sprint(trial.Warnings), "nothing is under") != warned {
			t.Errorf("%s: %+v", dir, trial)
		}
	}
}

func TestARefusedRecipientIsNamedByItsPosition(t *testing.T) {
	t.Parallel()
	client := servertest.NewSMTP(t).Settings().NewClient()
	defer client.Close()
	const good, bad = "ops@example.org", "tern@example.net"
	for want, mail := range map[string]smtp.Mail{
		"recipient 2 of `to`":  {To: []string{good, bad}},
		"recipient 1 of `cc`":  {To: []string{good}, Cc: []string{bad}},
		"recipient 2 of `bcc`": {To: []string{good}, Cc: []string{good}, Bcc: []string{good, bad}},
	} {
		if said := fmt.Sprint(client.Send(t.Context(), mail)); !strings.Contains(said, want) || strings.Contains(said, "tern") {
			t.Errorf("want %s in: %s", want, said)
		}
	}
}

func TestAProjectWithNoHostKeyIsNotCalledValid(t *testing.T) {
	t.Parallel()
	partner := servertest.NewSFTP(t)
	line := fmt.Sprintf(", hostKey: %q", partner.HostKey)
	p := enginetest.New(t, "connections: { partner: "+strings.Replace(partner.YAML(), line, "", 1)+" }")
	said := enginetest.Build(t).Run(t, p.Dir, "validate", "--connect").Stdout
	has(t, said, "The project is not valid", "hostKey is missing", partner.HostKey)
}
