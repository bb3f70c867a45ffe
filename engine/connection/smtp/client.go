package smtp

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/wneessen/go-mail/smtp"

	"ebb/engine/connection/dial"
)

// Client hands mail to a server over one connection, which it makes when it must. One goroutine uses it at a time.
type Client struct {
	settings Settings
	conn     net.Conn
	session  *smtp.Client
}

// NewClient connects to nothing yet.
func (s Settings) NewClient() *Client { return &Client{settings: s} }

// Error is a mail that was not sent. Its text holds no secret, no recipient and no content.
type Error struct {
	Connection string
	Text       string
	Code       string // such as smtp-550; "" for a failure of the network, which Err then has
	Detail     string // may quote the server, and so the mail
	Rejected   bool   // this mail will never be taken, though others may
	Err        error
}

// CodeAddress is the Code of a mail that is Rejected before the server is asked.
const CodeAddress = "address"

func (e *Error) Error() string { return "connection " + e.Connection + ": " + e.Text }
func (e *Error) Unwrap() error { return e.Err }

// The steps of a session, as they read after "the server refused".
const (
	stepGreeting  = "the connection"
	stepLogin     = "the login; check `user` and `password`"
	stepSender    = "the sender; check `from`, and whether it needs a login or TLS"
	stepRecipient = "recipient" // followed by its position
	stepContent   = "the mail"
)

const (
	statusNeedsLogin = 530
	statusFull       = 552
)

var enhancedStatus = regexp.MustCompile(`^[245]\.\d{1,3}\.\d{1,3}\b`)

func (c *Client) explain(step string, err error) error {
	if err == nil {
		return nil
	}
	failure := &Error{Connection: c.settings.Name}
	answer, answered := errors.AsType[*textproto.Error](err)
	if !answered {
		failure = &Error{Connection: c.settings.Name, Text: err.Error(), Detail: err.Error(), Err: err}
		if _, garbled := errors.AsType[textproto.ProtocolError](err); garbled {
			failure.Text = "the server's answer is not SMTP; check `port`"
		} else if errors.Is(err, net.ErrClosed) || errors.Is(err, os.ErrDeadlineExceeded) {
			failure.Text = "the server did not answer in time; check `port` and `implicitTls`"
		} else if errors.Is(err, io.EOF) {
			failure.Text = "the server closed the connection"
		}
		return failure
	}
	status := strings.TrimSpace(strconv.Itoa(answer.Code) + " " + enhancedStatus.FindString(answer.Msg))
	failure.Code = "smtp-" + strconv.Itoa(answer.Code)
	failure.Text = fmt.Sprintf("with %s, the server refused %s", status, step)
	failure.Detail = failure.Text + ": " + answer.Msg
	if step == stepLogin {
		failure.Detail = failure.Text // a server may repeat what it was sent
	}
	// RFC 5321 has a client take 552 for a recipient as a passing fault.
	isRecipient := strings.HasPrefix(step, stepRecipient)
	passing := answer.Code < 500 || answer.Code == statusNeedsLogin || answer.Code == statusFull && isRecipient
	failure.Rejected = !passing && (isRecipient || step == stepContent)
	return failure
}

func (c *Client) lacks(code, text string) error {
	return &Error{Connection: c.settings.Name, Code: code, Text: text, Detail: text}
}

func (c *Client) connect(ctx context.Context) error {
	s := c.settings
	secure, err := s.TLS.Client(s.Host)
	if err != nil {
		return c.lacks("tls", err.Error())
	}
	plain, err := dial.TCP(ctx, s.Address(), s.Timeout)
	if err != nil {
		return c.explain(stepGreeting, err)
	}
	defer context.AfterFunc(ctx, func() { plain.Close() })()
	c.conn = plain
	if s.ImplicitTLS {
		c.conn = tls.Client(plain, secure)
	}
	if c.session, err = smtp.NewClient(c.conn, s.Host); err != nil {
		return c.explain(stepGreeting, err)
	}
	host, _ := os.Hostname()
	if err := c.session.Hello(cmp.Or(host, "localhost")); err != nil {
		return c.explain(stepGreeting, err)
	}
	if secure != nil && !s.ImplicitTLS {
		if offered, _ := c.session.Extension("STARTTLS"); !offered {
			return c.lacks("tls", "the server does not offer STARTTLS, so nothing was sent; check `port`")
		}
		if err := c.session.StartTLS(secure); err != nil {
			return c.explain(stepGreeting, err)
		}
	}
	return c.logIn()
}

// logIn may send a password without TLS: the settings allow that only on loopback, or with `plaintext: true`.
func (c *Client) logIn() error {
	s := c.settings
	if s.User == "" {
		return nil
	}
	_, offered := c.session.Extension("AUTH")
	switch mechanisms := strings.Fields(strings.ToUpper(offered)); {
	case slices.Contains(mechanisms, "PLAIN"):
		return c.explain(stepLogin, c.session.Auth(smtp.PlainAuth("", s.User, s.Password, s.Host, true)))
	case slices.Contains(mechanisms, "LOGIN"):
		return c.explain(stepLogin, c.session.Auth(smtp.LoginAuth(s.User, s.Password, s.Host, true)))
	case slices.Contains(mechanisms, "CRAM-MD5"):
		return c.explain(stepLogin, c.session.Auth(smtp.CRAMMD5Auth(s.User, s.Password)))
	}
	return c.lacks("login-refused", "the server offers no login by PLAIN, LOGIN or CRAM-MD5; add `tls: true`, or remove `user`")
}

// begin starts a mail. A server may have dropped a connection that was used before, so it then tries a new one.
func (c *Client) begin(ctx context.Context, recipients []string) error {
	sender, err := envelope(c.settings.From)
	if err != nil {
		return err
	}
	nameSender := func() error {
		// A mail that needlessly asks for SMTPUTF8 bounces at a later server which lacks it.
		addresses := sender + strings.Join(recipients, "")
		c.session.SkipSMTPUTF8(utf8.RuneCountInString(addresses) == len(addresses))
		return c.session.Mail(sender)
	}
	if c.session != nil && c.until(ctx, nameSender) == nil {
		return nil
	}
	c.hangUp()
	if err = c.connect(ctx); err == nil {
		err = c.explain(stepSender, c.until(ctx, nameSender))
	}
	if err != nil {
		c.hangUp()
	}
	return err
}

// until runs some commands, and hangs up on them if ctx ends.
func (c *Client) until(ctx context.Context, commands func() error) error {
	conn := c.conn
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	return commands()
}

// Send returns nil once the server has taken the mail for every recipient. If it refuses one, none is sent it.
func (c *Client) Send(ctx context.Context, m Mail) error {
	text, recipients, err := m.render(c.settings.From)
	if err != nil {
		return &Error{
			Connection: c.settings.Name, Code: CodeAddress, Rejected: true,
			Text: "an address is not valid", Detail: err.Error(),
		}
	}
	if err := c.begin(ctx, recipients); err != nil {
		return err
	}
	err = c.until(ctx, func() error { return c.transfer(m, recipients, text) })
	if err != nil {
		c.hangUp()
	}
	return err
}

func (c *Client) transfer(m Mail, recipients []string, text []byte) error {
	for i, recipient := range recipients {
		if err := c.session.Rcpt(recipient); err != nil {
			return c.explain(stepRecipient+" "+m.position(i), err)
		}
	}
	data, err := c.session.Data()
	if err == nil {
		_, err = data.Write(text)
	}
	if err == nil {
		err = data.Close()
	}
	return c.explain(stepContent, err)
}

func (c *Client) hangUp() {
	if c.conn != nil {
		c.conn.Close()
	}
	c.conn, c.session = nil, nil
}

// Close says goodbye, without waiting for the answer. A later Send connects again.
func (c *Client) Close() {
	if c.session != nil {
		_ = c.session.Text.PrintfLine("QUIT") // every mail has had its answer
	}
	c.hangUp()
}
