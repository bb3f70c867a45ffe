package servertest

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"ebb/engine/connection/sftp"
)

// SFTP is an OpenSSH server that lets in the test's own user, by a key, to this machine's files.
type SFTP struct {
	ownProcess
	User    string
	Key     string // the path of the user's private key
	HostKey string
}

// NewSFTP starts a server.
func NewSFTP(t testing.TB) *SFTP {
	t.Helper()
	program := Program(t, "sshd")
	me, err := user.Current()
	must(t, err)
	s := &SFTP{ownProcess: newProcess(t), User: me.Username}
	s.Key = filepath.Join(s.Dir, "user")
	s.HostKey = WriteKey(t, filepath.Join(s.Dir, "host"))
	must(t, os.WriteFile(filepath.Join(s.Dir, "authorized"), []byte(WriteKey(t, s.Key)+"\n"), 0o600))
	if os.Getuid() == 0 {
		_ = os.Mkdir("/run/sshd", 0o755) // as root it needs the empty folder that its service makes
	}
	s.Command = []string{program, "-D", "-e", "-f", "/dev/null", "-h", filepath.Join(s.Dir, "host")}
	for _, option := range []string{
		"ListenAddress " + s.Address(), "AuthorizedKeysFile " + filepath.Join(s.Dir, "authorized"), "StrictModes no",
		"PidFile none", "UsePAM no", "PasswordAuthentication no", "KbdInteractiveAuthentication no",
		"Subsystem sftp internal-sftp", "ForceCommand internal-sftp", "DisableForwarding yes",
	} {
		s.Command = append(s.Command, "-o", option)
	}
	s.Ready = func() error { return s.Settings().Try(t.Context()) }
	s.Start()
	return s
}

// WriteKey writes a new private key, and returns its public key.
func WriteKey(t testing.TB, path string) string {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	must(t, err)
	must(t, os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
	key, err := ssh.NewPublicKey(public)
	must(t, err)
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

// YAML is the server as an entry under `connections`.
func (s *SFTP) YAML() string {
	return fmt.Sprintf("{ sftp: { host: 127.0.0.1, port: %d, user: %q, key: %q, hostKey: %q } }", s.Port, s.User, s.Key, s.HostKey)
}

// Settings is the server as a connection named partner.
func (s *SFTP) Settings() sftp.Settings {
	return sftp.Settings{Name: "partner", Address: s.Address(), User: s.User, Key: s.Key, HostKeys: []string{s.HostKey}, Timeout: 30 * time.Second}
}
