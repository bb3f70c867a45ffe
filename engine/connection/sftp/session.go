package sftp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"ebb/engine/connection/dial"
	"ebb/engine/connection/filesystem"
)

// mostWriters is how many SFTP channels a session writes through. A server flushes one file at a time on each.
const mostWriters = 8

// session is one login.
type session struct {
	*sftp.Client
	settings Settings
	conn     *dial.Conn
	ssh      *ssh.Client
	ended    atomic.Bool
	// writers is Client and as many more as the server allows, opened on first use.
	writers func() []*sftp.Client
}

// acceptedKinds has, for each address, the type of the host key that last passed. Asking for that first spares a
// server the logins that are broken off, for which it may lock a client out.
var acceptedKinds sync.Map

// connect asks for each of the server's keys in turn if hostKey has a fingerprint, which does not tell its key's type.
func (s Settings) connect(ctx context.Context) (*session, error) {
	algorithms := s.hostKeyAlgorithms()
	hasFingerprint := slices.ContainsFunc(s.HostKeys, isFingerprint)
	var first error
	for len(algorithms) > 0 {
		c, err := s.logIn(ctx, algorithms)
		if _, noMoreKeys := errors.AsType[*ssh.AlgorithmNegotiationError](err); noMoreKeys && first != nil {
			break
		}
		unknown, isUnknown := errors.AsType[*unknownHost](err)
		if !isUnknown || !hasFingerprint {
			return c, err
		}
		first = cmp.Or(first, err)
		shown, before := algorithmsOf(unknown.key.Type()), len(algorithms)
		algorithms = slices.DeleteFunc(algorithms, func(a string) bool { return slices.Contains(shown, a) })
		if len(algorithms) == before {
			break // the server shows a key that was not asked for
		}
	}
	return nil, first
}

func (s Settings) logIn(ctx context.Context, hostKeyAlgorithms []string) (*session, error) {
	logins, err := s.logins()
	if err != nil {
		return nil, s.outage(filesystem.ErrLogin, err.Error())
	}
	conn, err := dial.TCP(ctx, s.Address, s.Timeout)
	if err != nil {
		return nil, filesystem.Unreachable(s.Name, err)
	}
	c := &session{settings: s, conn: conn}
	defer context.AfterFunc(ctx, c.close)()
	var keyShown atomic.Bool
	checkHostKey := func(_ string, _ net.Addr, key ssh.PublicKey) error {
		keyShown.Store(true)
		return s.checkHostKey(key)
	}
	shaken, channels, requests, err := ssh.NewClientConn(&batchingConn{Conn: conn}, s.Address, &ssh.ClientConfig{
		User: s.User, Auth: logins, HostKeyCallback: checkHostKey, HostKeyAlgorithms: hostKeyAlgorithms,
	})
	unknown, isUnknown := errors.AsType[*unknownHost](err)
	_, disagrees := errors.AsType[*ssh.AlgorithmNegotiationError](err)
	switch {
	case isUnknown:
		return nil, s.outage(unknown, unknown.Error())
	case err != nil && !keyShown.Load() && !disagrees:
		failure := filesystem.Unreachable(s.Name, err)
		failure.Text += "; no SSH server answered, so check that `port` is the one for SFTP, and not for FTP or FTPS"
		return nil, failure
	case err != nil && strings.Contains(err.Error(), "unable to authenticate"):
		return nil, s.outage(filesystem.ErrLogin,
			fmt.Sprintf("the server refused the login of %q: check its key or password", s.User))
	case err != nil:
		return nil, filesystem.Unreachable(s.Name, err)
	}
	c.ssh = ssh.NewClient(shaken, channels, requests)
	if c.Client, err = c.openChannel(); err != nil {
		c.close()
		return nil, s.outage(nil, "the login worked, but the server did not start SFTP: "+err.Error())
	}
	c.writers = sync.OnceValue(c.openWriters)
	go func() {
		_ = c.Wait() // the next call connects again, and reports what is still wrong
		c.close()
	}()
	return c, nil
}

func (c *session) openChannel() (*sftp.Client, error) {
	return sftp.NewClient(c.ssh, sftp.UseConcurrentWrites(true))
}

func (c *session) openWriters() []*sftp.Client {
	writers := []*sftp.Client{c.Client}
	// Some other servers hang up on a second channel.
	for c.isOpenSSH() && len(writers) < mostWriters {
		more, err := c.openChannel()
		if err != nil {
			break
		}
		writers = append(writers, more)
	}
	return writers
}

func (c *session) isOpenSSH() bool {
	return strings.HasPrefix(string(c.ssh.ServerVersion()), "SSH-2.0-OpenSSH")
}

// close ends every request in flight.
func (c *session) close() {
	c.ended.Store(true)
	_ = c.conn.Close() // it may be closed already
}

// usable is false a while before an idle connection times out, so that no request meets that moment.
func (c *session) usable() bool { return !c.ended.Load() && c.conn.Idle() < c.settings.Timeout*3/4 }

// explain says why a request failed. It never quotes the server's text, which can name a file.
func (c *session) explain(err error) error {
	if _, explained := errors.AsType[*filesystem.Error](err); err == nil || explained {
		return err
	}
	fault := func(matches error, text string) error {
		return &filesystem.Error{Connection: c.settings.Name, Text: text, Err: matches}
	}
	status, answered := errors.AsType[*sftp.StatusError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fault(fs.ErrNotExist, "there is no such file or folder")
	case errors.Is(err, fs.ErrPermission):
		return fault(fs.ErrPermission, fmt.Sprintf("permission is denied to %q", c.settings.User))
	case errors.Is(err, fs.ErrExist):
		return fault(fs.ErrExist, "the name is taken")
	case errors.Is(err, syscall.ENOTDIR):
		return fault(nil, "a file is where a folder should be")
	case errors.Is(err, syscall.ENOSPC), answered && (status.Code == noSpace || status.Code == quotaExceeded):
		return fault(syscall.ENOSPC, "the server's disk or the user's quota is full")
	case answered:
		return fault(nil, fmt.Sprintf("the server refused with SFTP status %d; its log may say why", status.Code))
	case c.conn.TimedOut():
		return c.settings.outage(os.ErrDeadlineExceeded, "the server was silent for "+c.settings.Timeout.String())
	}
	c.close()
	return c.settings.outage(syscall.ECONNRESET, "the connection to the server was lost")
}

func (s Settings) outage(matches error, text string) error {
	return &filesystem.Error{Connection: s.Name, Text: text, Err: matches, Outage: true}
}

// The statuses for a full disk in later versions of SFTP, which some servers send in any.
const (
	noSpace       = 14
	quotaExceeded = 15
)

// hostKeyAlgorithms puts first those of the known keys, since a server has several and shows only one.
func (s Settings) hostKeyAlgorithms() (algorithms []string) {
	for _, key := range s.HostKeys {
		if kind, _, whole := strings.Cut(key, " "); whole {
			algorithms = append(algorithms, algorithmsOf(kind)...)
		}
	}
	if kind, ok := acceptedKinds.Load(s.Address); ok {
		algorithms = append(algorithms, algorithmsOf(kind.(string))...)
	}
	return append(algorithms, ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
		ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA)
}

// algorithmsOf returns the algorithms by which a server shows a key of one type.
func algorithmsOf(kind string) []string {
	if kind == ssh.KeyAlgoRSA {
		return []string{ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA}
	}
	return []string{kind}
}

// checkHostKey runs before any password or signature is sent.
func (s Settings) checkHostKey(key ssh.PublicKey) error {
	if slices.Contains(s.HostKeys, keyText(key)) || slices.Contains(s.HostKeys, ssh.FingerprintSHA256(key)) {
		acceptedKinds.Store(s.Address, key.Type())
		return nil
	}
	return &unknownHost{key: key, changed: len(s.HostKeys) > 0}
}

type unknownHost struct {
	key     ssh.PublicKey
	changed bool
}

func (u *unknownHost) Error() string {
	problem := "it has no hostKey"
	if u.changed {
		problem = "the server's host key is not the one in hostKey, so this may be another server"
	}
	return fmt.Sprintf("%s; if its owner confirms the fingerprint %s, write in its settings: hostKey: %q",
		problem, ssh.FingerprintSHA256(u.key), keyText(u.key))
}
