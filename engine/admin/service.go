// Package admin owns the way operators and applications reach an engine: the
// HTTP handler with its roles, and the Client.
//
// An operation is declared once, in routes.go. The handler and the OpenAPI
// document read that table. The Client's methods, the console's types and the
// manual's list of routes are generated from it.
package admin

import (
	"context"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/channel"
	"ebb/engine/deletion"
	"ebb/engine/deliver"
	"ebb/engine/export"
	"ebb/engine/maintain"
	"ebb/engine/place/inventory"
	"ebb/engine/purge"
	"ebb/engine/query"
	"ebb/engine/records"
	"ebb/engine/status"
	"ebb/engine/sweep"
)

// Service is the parts of an engine whose methods are the operations.
//
// Before a method is called, the handler has checked the caller's role, refused
// a narrowed token any project-wide operation or a channel outside its own, and
// checked the request: limits are filled in and no selector is empty. What is
// left to the engine is to narrow messages and records by Caller.Sees.
//
// An error is for work that was not done. Work that was done in part, such as a
// purge that left held messages or a check that found damage, gives its result
// and a nil error. Results may hold nil lists and local times.
type Service struct {
	*status.Reporter
	*maintain.Maintainer
	*sweep.Sweeper
	*purge.Purger
	*export.Exporter
	*inventory.Inventory
	*records.Keeper
	*query.Reader
	*channel.Set
	*deliver.Deliverer
	*deletion.Holder
	*auditlog.Auditor
}

// A Node is what a Handler serves: a Service, or with Options.Standby anything that has these methods.
type Node interface {
	// Ready is false while the engine starts, stands by or stops.
	Ready() bool
	// Denied writes the audit entry for refused callers.
	Denied(context.Context, access.Denial) error
	// SignedIn writes the audit entry for a person who signs in or out.
	SignedIn(context.Context, access.SignIn) error
	// Status also serves each scrape of /metrics, so it is cheap and not audited.
	Status(context.Context, access.Caller, access.None) (status.StatusResult, error)
}
