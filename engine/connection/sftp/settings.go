// Package sftp owns SFTP servers, as file systems.
package sftp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"ebb/engine/config"
	"ebb/engine/connection/dial"
	"ebb/engine/connection/filesystem"
)

// Settings is one server, and the login to it.
type Settings struct {
	Name       string
	Address    string
	User       string
	Password   string
	Key        string // the path of a private key
	Passphrase string
	// HostKeys are the keys that the server may show, each as "TYPE BASE64" or as a fingerprint, "SHA256:…".
	HostKeys []string
	Timeout  time.Duration
}

// Read reads the settings under `sftp`.
func Read(name string, v config.Value) Settings {
	b := v.Block("host", "port", "user", "password", "key", "passphrase", "hostKey", "timeout")
	b.Get("host").Required("sftp.example.org")
	s := Settings{
		Name:       name,
		Address:    b.Address(22).Address(),
		User:       b.Get("user").Required("ebb").Text(),
		Password:   b.Get("password").Secret(),
		Key:        b.Get("key").Doc("The file of a private key.").File(),
		Passphrase: b.Get("passphrase").Doc("Opens the private key.").Secret(),
		Timeout:    dial.ReadTimeout(b),
	}
	if !b.Get("key").Present() && !b.Get("password").Present() {
		b.Fail("add `key: ./id_ed25519` or `password: { env: NAME }`", "has no key and no password")
	}
	hostKey := b.Get("hostKey").Doc("The server's public key, or several. `ebb validate --connect` prints it.")
	for _, item := range hostKey.Scalars() {
		s.HostKeys = append(s.HostKeys, readHostKey(item))
	}
	if len(s.HostKeys) == 0 {
		hostKey.Postpone("`ebb validate --connect` prints the line to paste", "is missing, so any server could pass for this one")
	}
	return s
}

// readHostKey also takes a line of known_hosts or of ssh-keyscan, which has the host before the key.
func readHostKey(v config.Value) string {
	text := v.Text()
	if text == "" || isFingerprint(text) {
		return strings.TrimRight(text, "=")
	}
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text))
	if err != nil {
		v.Fail("remove it, and `ebb validate --connect` prints the line to paste",
			`is not a public key such as "ssh-ed25519 AAAA…"`)
		return ""
	}
	return keyText(key)
}

func isFingerprint(hostKey string) bool { return strings.HasPrefix(hostKey, "SHA256:") }

func keyText(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

func (s Settings) String() string { return s.Name }

// Root implements filesystem.Remote.
func (s Settings) Root() string { return "sftp:" + s.User + "@" + s.Address }

// Open implements filesystem.Remote.
func (s Settings) Open() (filesystem.Server, error) { return &server{settings: s}, nil }

// Try implements connection.Settings.
func (s Settings) Try(ctx context.Context) error {
	session, err := s.connect(ctx)
	if err == nil {
		session.close()
	}
	return err
}

func (s Settings) logins() (methods []ssh.AuthMethod, err error) {
	if s.Key != "" {
		signer, err := s.signer()
		if err != nil {
			return nil, err
		}
		methods = append(methods, ssh.PublicKeys(signer))
	}
	if s.Password != "" {
		// Many servers take a password only as the answer to a question.
		answer := func(_, _ string, questions []string, _ []bool) ([]string, error) {
			answers := make([]string, len(questions))
			if len(answers) == 1 {
				answers[0] = s.Password
			}
			return answers, nil
		}
		methods = append(methods, ssh.Password(s.Password), ssh.KeyboardInteractive(answer))
	}
	return methods, nil
}

func (s Settings) signer() (ssh.Signer, error) {
	text, err := os.ReadFile(s.Key)
	if err != nil {
		return nil, fmt.Errorf("its key cannot be read: %w", err)
	}
	signer, err := ssh.ParsePrivateKey(text)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		if signer, err = ssh.ParsePrivateKeyWithPassphrase(text, []byte(s.Passphrase)); err != nil {
			return nil, fmt.Errorf("the key in %s needs a passphrase, and `passphrase` is missing or wrong", s.Key)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a private key in OpenSSH's or PEM form; `key` is not the .pub file, and "+
			"puttygen exports a .ppk file for OpenSSH", s.Key)
	}
	return signer, nil
}
