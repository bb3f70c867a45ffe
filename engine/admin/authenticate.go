package admin

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"os"
	"os/user"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"ebb/engine/access"
	"ebb/engine/admin/signin"
	"ebb/engine/config"
	"ebb/engine/fault"
)

// An authenticator identifies callers under one version of the settings.
type authenticator struct {
	settings config.Admin
	digests  [][sha256.Size]byte // of settings.Tokens, so that comparing does not show a length either
	provider *signin.Provider    // nil without settings.OIDC
	sessions *signin.Sessions
	current  context.Context // ends when other settings take the place of these
	replace  context.CancelFunc
}

// SetAccess puts new tokens, groups and sign-in settings in force. If they differ from the old, open feeds end.
// Sessions go on, unless the identity provider or the client is another.
func (h *Handler) SetAccess(settings config.Admin) {
	settings.Listen = nil
	old := h.access.Load()
	if old != nil && reflect.DeepEqual(old.settings, settings) {
		return
	}
	a := &authenticator{settings: settings, sessions: &signin.Sessions{}}
	a.current, a.replace = context.WithCancel(context.Background())
	for _, t := range settings.Tokens {
		a.digests = append(a.digests, sha256.Sum256([]byte(t.Token)))
	}
	if settings.OIDC != nil {
		a.provider = signin.NewProvider(*settings.OIDC)
	}
	if old != nil && sameClient(old.settings.OIDC, settings.OIDC) {
		a.sessions = old.sessions
	}
	if old := h.access.Swap(a); old != nil {
		old.replace()
	}
}

func sameClient(a, b *config.OIDC) bool {
	return a != nil && b != nil && a.Issuer == b.Issuer && a.ClientID == b.ClientID
}

// A peer is the user at the other end of a local connection, as the kernel says.
type peer struct{ uid, gid int }

type peerKey struct{}

// unknownPeer stands for a peer whose user the kernel did not report.
var unknownPeer = peer{-1, -1}

// UnknownActor is the actor of a login that was refused.
const UnknownActor = "unknown"

func unauthorized(message string) *fault.Error {
	return fault.Errorf(fault.Unauthorized, fault.CodeUnauthorized, "%s", message)
}

// identify returns the caller, with no role yet, and the caller's roles. It names the actor even when it refuses.
func (a *authenticator) identify(r *http.Request, now time.Time) (access.Caller, []access.Role, error) {
	if p, local := r.Context().Value(peerKey{}).(peer); local {
		return a.identifyPeer(p)
	}
	token := bearerToken(r)
	if token == "" {
		return access.Caller{Actor: UnknownActor}, nil, unauthorized("a token is needed").
			WithHint("send Authorization: Bearer TOKEN, with one of admin.tokens")
	}
	if t := a.findToken(token); t != nil {
		caller := access.Caller{Actor: t.Name, Channels: t.Channels, Tenants: t.Tenants}
		return caller, []access.Role{access.Role(t.Role)}, nil
	}
	person, err := a.sessions.Find(token, a.settings.OIDC, now, r.Header.Get(headerBackground) != "true")
	if person == nil {
		return access.Caller{Actor: UnknownActor}, nil, unauthorized("the token is not known").
			WithHint("use one of admin.tokens")
	}
	var roles []access.Role
	if err == nil {
		roles, err = a.rolesOf(*person)
	}
	return access.Caller{Actor: person.Name}, roles, err
}

func bearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// findToken takes the same time whichever token matches.
func (a *authenticator) findToken(token string) *config.Token {
	digest := sha256.Sum256([]byte(token))
	found := -1
	for i := range a.digests {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], a.digests[i][:]), i, found)
	}
	if found < 0 {
		return nil
	}
	return &a.settings.Tokens[found]
}

func (a *authenticator) identifyPeer(p peer) (access.Caller, []access.Role, error) {
	c := access.Caller{Actor: "uid:" + strconv.Itoa(p.uid), Local: true}
	account, err := user.LookupId(strconv.Itoa(p.uid))
	if err == nil {
		c.Actor = account.Username
	}
	if p.uid == 0 || p.uid == os.Geteuid() {
		return c, []access.Role{access.Admin}, nil
	}
	gids := []string{strconv.Itoa(p.gid)}
	if err == nil {
		// Groups that cannot be read grant nothing.
		more, _ := account.GroupIds()
		gids = append(gids, more...)
	}
	var roles []access.Role
	for name, role := range a.settings.Groups {
		if group, err := user.LookupGroup(name); err == nil && slices.Contains(gids, group.Gid) {
			roles = append(roles, access.Role(role))
		}
	}
	if len(roles) == 0 {
		return c, nil, forbidden("the user %s is in none of admin.groups", c.Actor).
			WithHint("run as the engine's user, or name one of this user's groups under admin.groups")
	}
	return c, roles, nil
}

func peerName(r *http.Request) string {
	if _, local := r.Context().Value(peerKey{}).(peer); local {
		return "socket"
	}
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	return host
}
