package servertest

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"ebb/engine/config"
	"ebb/engine/connection/smtp"
	"ebb/internal/testport"
)

// SMTP is a Mailpit server that wants a login, and takes mail only for example.org.
type SMTP struct {
	ownProcess
	api     string
	fetched map[string]string
}

// NewSMTP starts a server. Options go on its command line.
func NewSMTP(t testing.TB, options ...string) *SMTP {
	t.Helper()
	program := Program(t, "mailpit")
	api := fmt.Sprint("127.0.0.1:", testport.Free())
	s := &SMTP{ownProcess: newProcess(t), api: "http://" + api, fetched: map[string]string{}}
	s.Command = append([]string{
		program, "--smtp", s.Address(), "--listen", api, "--database", "mail.db", "--max", "0", "--disable-version-check",
		"--smtp-disable-rdns", "--smtp-allowed-recipients", `@example\.org$`,
	}, options...)
	if len(options) == 0 {
		s.Command = append(s.Command, "--smtp-auth-allow-insecure")
	}
	s.Env = []string{"MP_SMTP_AUTH=ebb:" + Secret}
	s.Ready = func() error {
		conn, err := net.Dial("tcp", s.Address())
		if err != nil {
			return err
		}
		conn.Close()
		return answers(s.api + "/readyz")()
	}
	s.Start()
	return s
}

// YAML is the server as an entry under `connections`.
func (s *SMTP) YAML() string {
	return fmt.Sprintf("{ smtp: { host: 127.0.0.1, port: %d, from: ebb@example.org, user: ebb, password: %s } }", s.Port, Secret)
}

// Settings is the server as a connection named mail.
func (s *SMTP) Settings() smtp.Settings {
	return smtp.Settings{
		Name: "mail", Endpoint: config.Endpoint{Host: "127.0.0.1", Port: s.Port},
		From: "Ebb <ebb@example.org>", User: "ebb", Password: Secret, Timeout: 30 * time.Second,
	}
}

// Get returns a page of Mailpit's API.
func (s *SMTP) Get(path string) []byte {
	s.t.Helper()
	response, err := http.Get(s.api + "/api/v1/" + path)
	must(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(s.t, err)
	return body
}

// Mails returns each mail as it arrived, oldest first.
func (s *SMTP) Mails() (mails []string) {
	s.t.Helper()
	var list struct{ Messages []struct{ ID string } }
	must(s.t, json.Unmarshal(s.Get("messages?limit=100000"), &list))
	for _, m := range slices.Backward(list.Messages) {
		if s.fetched[m.ID] == "" {
			s.fetched[m.ID] = string(s.Get("message/" + m.ID + "/raw"))
		}
		mails = append(mails, s.fetched[m.ID])
	}
	return mails
}
