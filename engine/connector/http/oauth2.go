package http

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"ebb/engine/config"
	"ebb/engine/connector"
)

// OAuth2 is the client credentials that a bearer token is fetched with.
type OAuth2 struct {
	TokenURL     string
	ClientID     string
	ClientSecret string
	Scopes       []string
	Audience     string
	TLS          *config.TLS
}

// readOAuth2 is nil when v is absent. A token server with no tls of its own is trusted as the service is.
func readOAuth2(v config.Value, service *config.TLS) *OAuth2 {
	if !v.Present() {
		return nil
	}
	b := v.Doc("Fetches a bearer token with client credentials.").
		Block("tokenUrl", "clientId", "clientSecret", "scopes", "audience", "tls", "plaintext")
	o := &OAuth2{
		ClientID:     b.Get("clientId").Required("ebb").Secret(),
		ClientSecret: b.Get("clientSecret").Required("{ env: CLIENT_SECRET }").Secret(),
		Audience:     b.Get("audience").Text(),
	}
	for _, scope := range b.Get("scopes").Scalars() {
		o.Scopes = append(o.Scopes, scope.Text())
	}
	o.TokenURL, o.TLS = b.HTTPTargetAt("tokenUrl")
	if o.TLS != nil && service != nil && !b.Get("tls").Present() {
		o.TLS = &config.TLS{CA: service.CA}
	}
	return o
}

// tokens keeps one bearer token, in memory only.
type tokens struct {
	credentials clientcredentials.Config
	client      *http.Client
	lock        chan struct{} // a lock whose wait can be given up
	token       *oauth2.Token
	renew       time.Time // zero if the token has no stated end
}

func newTokens(o *OAuth2, timeout time.Duration) (*tokens, error) {
	client, err := newClient(o.TokenURL, o.TLS, timeout, 1)
	t := &tokens{client: client, lock: make(chan struct{}, 1)}
	t.credentials = clientcredentials.Config{
		ClientID:     o.ClientID,
		ClientSecret: o.ClientSecret,
		TokenURL:     o.TokenURL,
		Scopes:       o.Scopes,
	}
	if o.Audience != "" {
		t.credentials.EndpointParams = url.Values{"audience": {o.Audience}}
	}
	return t, err
}

// get returns a token that is not about to end, and is not the refused one.
func (t *tokens) get(ctx context.Context, refused *oauth2.Token) (*oauth2.Token, error) {
	select {
	case t.lock <- struct{}{}:
		defer func() { <-t.lock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if t.token != nil && t.token != refused && (t.renew.IsZero() || time.Now().Before(t.renew)) {
		return t.token, nil
	}
	token, err := t.credentials.Token(context.WithValue(ctx, oauth2.HTTPClient, t.client))
	t.token, t.renew = token, time.Time{}
	if err == nil && !token.Expiry.IsZero() {
		t.renew = token.Expiry.Add(-min(time.Until(token.Expiry)/4, time.Minute))
	}
	return token, err
}

// noToken quotes only the error code of the token server, whose other text may repeat the credentials.
func noToken(err error) connector.Outcome {
	text := "cannot get a token: " + withoutURL(err).Error()
	if e, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		text = fmt.Sprintf("the token server answered %s %.64q; check tokenUrl, clientId, clientSecret and scopes",
			e.Response.Status, e.ErrorCode)
	}
	return connector.Outcome{Status: connector.Failed, Code: "oauth2", Text: text}
}
