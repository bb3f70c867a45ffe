package config

import (
	"cmp"
	"time"

	"ebb/engine/access"
)

// OIDC is the identity provider through which people sign in to the console.
type OIDC struct {
	Issuer       string
	TLS          *TLS // nil for the system's certificate authorities
	ClientID     string
	ClientSecret string            // "" for a public client
	Roles        map[string]string // the provider's group to role
	GroupsClaim  string
	Scopes       []string // asked for beside openid; nil for the usual ones
	MaxAge       time.Duration
	IdleTimeout  time.Duration
}

func (v Value) oidc() *OIDC {
	if !v.Present() {
		return nil
	}
	b := v.Doc("Sign-in to the console through an OpenID Connect provider.").Block(
		"issuer", "clientId", "clientSecret", "roles", "groupsClaim", "scopes", "maxAge", "idleTimeout", "tls", "plaintext")
	o := &OIDC{
		ClientID:     b.Get("clientId").Required("ebb").Text(),
		ClientSecret: b.Get("clientSecret").Secret(),
		Roles:        map[string]string{},
		GroupsClaim:  cmp.Or(b.Get("groupsClaim").Doc("The claim that lists a person's groups.").Text(), "groups"),
		MaxAge:       b.Get("maxAge").Doc("How long a sign-in lasts at most.").Duration(12 * time.Hour),
		IdleTimeout:  b.Get("idleTimeout").Doc("How long a sign-in lasts without use.").Duration(30 * time.Minute),
	}
	o.Issuer, o.TLS = b.HTTPTargetAt("issuer")
	for _, scope := range b.Get("scopes").Doc("The scopes to ask for beside openid.").Scalars() {
		o.Scopes = append(o.Scopes, scope.Text())
	}
	roles := b.Get("roles").Doc("The role of each of the provider's groups.").Required("{ ebb-admins: admin }")
	for _, group := range roles.Entries() {
		o.Roles[group.Key] = group.Choice(access.RoleNames()...)
	}
	if len(o.Roles) == 0 {
		roles.Refuse("name a group and its role, such as { ebb-admins: admin }", "is empty, so nobody could sign in")
	}
	return o
}
