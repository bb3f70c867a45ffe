package admin

import (
	"slices"
	"strings"

	"ebb/engine/access"
	"ebb/engine/fault"
)

// A scope is how much of the project an operation touches, which decides what a narrowed token may do.
type scope int

const (
	wholeProject scope = iota // no narrowed token
	wholeChannel              // no token that is kept to some tenants
	perMessage                // any token: the engine narrows each message
)

// admit refuses a caller whose role or narrowing rules the route out, before the request is read.
func (r *route) admit(c access.Caller) error {
	if err := needRole(c, r.roles); err != nil {
		return err
	}
	if !r.scope.allows(c) {
		return forbidden("this reaches past the channels or tenants that the token is narrowed to").
			WithHint("use a token that is not narrowed")
	}
	return nil
}

func (s scope) allows(c access.Caller) bool {
	switch s {
	case wholeProject:
		return !c.Narrowed()
	case wholeChannel:
		return len(c.Tenants) == 0
	}
	return true
}

// checkRequest refuses a request that the caller may not make, or that makes no sense.
func checkRequest(c access.Caller, request any) error {
	if r, ok := request.(roleLimiter); ok && r.Roles() != nil {
		if err := needRole(c, r.Roles()); err != nil {
			return err
		}
	}
	if r, ok := request.(channelNamer); ok && r.ChannelName() != "" && !c.SeesChannel(r.ChannelName()) {
		return forbidden("the token is narrowed to other channels").
			WithHint("it may use " + strings.Join(c.Channels, ", "))
	}
	if r, ok := request.(checker); ok {
		return r.Check()
	}
	return nil
}

func needRole(c access.Caller, roles []access.Role) error {
	if c.Role == access.Admin || slices.Contains(roles, c.Role) {
		return nil
	}
	return forbidden("the role %s may not do this", c.Role).WithHint("it needs one of: " + roleNames(roles))
}

func forbidden(format string, args ...any) *fault.Error {
	return fault.Errorf(fault.Forbidden, fault.CodeForbidden, format, args...)
}

// roleNames lists roles, with admin last.
func roleNames(roles []access.Role) string {
	var names []string
	for _, role := range roles {
		if role != access.Admin {
			names = append(names, string(role))
		}
	}
	return strings.Join(append(names, string(access.Admin)), ", ")
}

// bestRole lets a user who is in several groups do what any of them may.
func bestRole(roles []access.Role, route *route) access.Role {
	for _, role := range everyRole {
		if slices.Contains(roles, role) && needRole(access.Caller{Role: role}, route.roles) == nil {
			return role
		}
	}
	return slices.Min(roles)
}
