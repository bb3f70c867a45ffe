// Package signin owns how people sign in to the console: OpenID Connect's code flow with PKCE, and the sessions that
// it opens. Sessions are kept in memory only.
package signin

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"ebb/engine/config"
	"ebb/engine/fault"
)

const (
	attemptLifetime = 10 * time.Minute
	providerTimeout = 10 * time.Second
	maxName         = 200 // bytes
)

// A Provider signs people in through one identity provider.
//
// It stores nothing for a sign-in that has only begun, so strangers cannot fill it. The browser keeps an attempt,
// which is an expiry and a random text. The state, nonce and PKCE verifier are keyed hashes of that attempt.
type Provider struct {
	settings config.OIDC
	key      []byte

	mu         sync.Mutex
	discovered *discovery // nil until the provider has answered once
}

type discovery struct {
	*oidc.Provider
	client *http.Client
	scopes []string
}

// A Person is who the provider says has signed in.
type Person struct {
	Name    string // for the audit log
	Subject string // the provider's own id, which never changes
	Groups  []string
}

// NewProvider does not call the provider, so that the engine starts while that is down.
func NewProvider(settings config.OIDC) *Provider {
	return &Provider{settings: settings, key: []byte(rand.Text())}
}

// Start returns the address to send the browser to, and the attempt that the browser must bring to Finish.
func (p *Provider) Start(ctx context.Context, redirect string, now time.Time) (address, attempt string, err error) {
	d, err := p.discover(ctx)
	if err != nil {
		return "", "", err
	}
	attempt = fmt.Sprintf("%d.%s", now.Add(attemptLifetime).Unix(), rand.Text())
	address = p.oauth(d, redirect).AuthCodeURL(p.derive("state", attempt),
		oidc.Nonce(p.derive("nonce", attempt)), oauth2.S256ChallengeOption(p.derive("verifier", attempt)))
	return address, attempt, nil
}

// Finish exchanges the code that the provider gave the browser, and verifies the ID token.
func (p *Provider) Finish(ctx context.Context, redirect, attempt, state, code string, now time.Time) (Person, error) {
	if !hmac.Equal([]byte(state), []byte(p.derive("state", attempt))) {
		return Person{}, refused("this sign-in was not started in this tab, or the engine has restarted since")
	}
	expiry, _, _ := strings.Cut(attempt, ".")
	if seconds, err := strconv.ParseInt(expiry, 10, 64); err != nil || now.Unix() > seconds {
		return Person{}, refused("this sign-in took too long")
	}
	d, err := p.discover(ctx)
	if err != nil {
		return Person{}, err
	}
	ctx = oidc.ClientContext(ctx, d.client)
	token, err := p.oauth(d, redirect).Exchange(ctx, code, oauth2.VerifierOption(p.derive("verifier", attempt)))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return Person{}, refused("the identity provider refused the code (%.60s)",
			cmp.Or(refusal.ErrorCode, refusal.Response.Status))
	}
	if err != nil {
		return Person{}, unreachable(err)
	}
	text, _ := token.Extra("id_token").(string)
	verifier := d.Verifier(&oidc.Config{ClientID: p.settings.ClientID, Now: func() time.Time { return now }})
	id, err := verifier.Verify(ctx, text)
	if err != nil {
		return Person{}, refused("the identity provider's ID token is not valid: %v", err)
	}
	if id.Nonce != p.derive("nonce", attempt) {
		return Person{}, refused("the code belongs to another sign-in")
	}
	return p.identify(ctx, d, id, token)
}

// identify reads the ID token, and the user info too if the token has no groups, as some providers prefer.
func (p *Provider) identify(ctx context.Context, d *discovery, id *oidc.IDToken, token *oauth2.Token) (Person, error) {
	claims := map[string]any{}
	if err := id.Claims(&claims); err != nil {
		return Person{}, refused("the identity provider's ID token cannot be read")
	}
	if claims[p.settings.GroupsClaim] == nil && d.UserInfoEndpoint() != "" {
		info, err := d.UserInfo(ctx, oauth2.StaticTokenSource(token))
		if err != nil {
			return Person{}, unreachable(err)
		}
		if info.Subject != id.Subject || info.Claims(&claims) != nil {
			return Person{}, refused("the identity provider's user info does not match its ID token")
		}
	}
	person := Person{Name: name(claims), Subject: id.Subject, Groups: texts(claims[p.settings.GroupsClaim])}
	if person.Name == "" {
		return Person{}, refused("the identity provider gave no name that the audit log can hold")
	}
	return person, nil
}

// name passes over an address that the provider says is unverified, since anyone could have typed it.
func name(claims map[string]any) string {
	candidates := []string{"email", "preferred_username", "sub"}
	if verified := claims["email_verified"]; verified == false || verified == "false" {
		candidates = candidates[1:]
	}
	for _, claim := range candidates {
		text, _ := claims[claim].(string)
		printable := !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
		if text != "" && len(text) <= maxName && printable {
			return text
		}
	}
	return ""
}

// texts reads a claim that is one string or a list of them.
func texts(claim any) []string {
	items, isList := claim.([]any)
	if !isList {
		items = []any{claim}
	}
	var found []string
	for _, item := range items {
		if text, ok := item.(string); ok {
			found = append(found, text)
		}
	}
	return found
}

func (p *Provider) derive(purpose, attempt string) string {
	mac := hmac.New(sha256.New, p.key)
	mac.Write([]byte(purpose + " " + attempt))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (p *Provider) oauth(d *discovery, redirect string) *oauth2.Config {
	return &oauth2.Config{
		ClientID: p.settings.ClientID, ClientSecret: p.settings.ClientSecret,
		Endpoint: d.Endpoint(), RedirectURL: redirect, Scopes: d.scopes,
	}
}

// discover reads the provider's description of itself, once.
func (p *Provider) discover(ctx context.Context) (*discovery, error) {
	p.mu.Lock()
	known := p.discovered
	p.mu.Unlock()
	if known != nil {
		return known, nil
	}
	secure, err := p.settings.TLS.Client("")
	if err != nil {
		return nil, fault.Errorf(fault.Config, config.CodeInvalid, "admin.oidc.tls: %v", err)
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, DisableKeepAlives: true}
	d := &discovery{client: &http.Client{Transport: transport, Timeout: providerTimeout}}
	d.Provider, err = oidc.NewProvider(oidc.ClientContext(ctx, d.client), p.settings.Issuer)
	if err != nil {
		return nil, unreachable(err)
	}
	d.scopes = append([]string{oidc.ScopeOpenID}, p.scopes(d.Provider)...)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.discovered = d
	return d, nil
}

// scopes asks for groups only where the provider offers that scope, since others refuse one they do not know.
func (p *Provider) scopes(provider *oidc.Provider) []string {
	if p.settings.Scopes != nil {
		return p.settings.Scopes
	}
	var offered struct {
		Scopes []string `json:"scopes_supported"`
	}
	if provider.Claims(&offered) == nil && slices.Contains(offered.Scopes, "groups") {
		return []string{"profile", "email", "groups"}
	}
	return []string{"profile", "email"}
}

func refused(format string, args ...any) error {
	return fault.Errorf(fault.Unauthorized, fault.CodeUnauthorized, format, args...).WithHint("sign in again")
}

func unreachable(err error) error {
	return fault.Errorf(fault.Unavailable, "provider-unreachable",
		"the identity provider gave no usable answer: %.300v", err).
		WithHint("try again; if it goes on, check the issuer in the project's settings")
}
