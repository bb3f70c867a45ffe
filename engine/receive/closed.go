package receive

import (
	"context"
	"errors"
	"slices"

	"ebb/engine/connector"
	"ebb/engine/fault"
	"ebb/eventlog/event"
	"ebb/projections"
)

// A tenant that was purged with --close stays gone: its later messages are counted and refused, and never stored.

var errTenantClosed = fault.Errorf(fault.Unprocessable, connector.CodeTenantClosed, "the message's tenant is closed").
	WithHint("stop sending for that tenant, or run `ebb tenant reopen`; nothing was stored")

// closedTag returns the tag of a tenant that is closed, or "".
func (box *Inbox) closedTag(tenant string) string {
	if tenant == "" || !box.anyClosed() {
		return ""
	}
	tag := box.Auditor.TenantTag(tenant)
	return projections.Look(box.Store, func(s *event.Checkpoint) string { return s.Closed[tag].Tag })
}

func (box *Inbox) anyClosed() bool {
	return projections.Look(box.Store, func(s *event.Checkpoint) bool { return len(s.Closed) > 0 })
}

// receive stores the messages of open tenants, and returns once they are on disk. A closed
// tenant's refuses an intake that is stored all or none; in any other it is refused alone.
func (box *Inbox) receive(ctx context.Context, in intake) (receipt, error) {
	for {
		open, err := box.countClosed(in)
		var r receipt
		switch {
		case err != nil:
			return r, err
		case open == nil:
			r, err = box.receiveAll(ctx, in)
		case in.Strict:
			return r, errTenantClosed
		default:
			r, err = box.receiveOnly(ctx, in, open)
		}
		// A tenant may have been closed meanwhile.
		if !errors.Is(err, errTenantClosed) || len(r.ids) > 0 {
			return r, err
		}
	}
}

// countClosed counts an intake's messages of closed tenants. If there are any, it returns the places of the others.
func (box *Inbox) countClosed(in intake) (open []int, err error) {
	s := box.Settings.Current().Schema(box.name)
	// What another channel hands over was taken before.
	if s == nil || s.Settings.Tenant == "" || in.handOver != nil || !box.anyClosed() {
		return nil, nil
	}
	open = []int{}
	counts := map[string]int{}
	for i, body := range in.Messages {
		tenant := s.Read(body).Secret.Tenant
		// A token must not learn of a tenant that is not its own.
		if tag := box.closedTag(tenant); tag != "" && in.caller.Sees(box.name, tenant) {
			counts[tag]++
		} else {
			open = append(open, i)
		}
	}
	if len(counts) == 0 {
		return nil, nil
	}
	var refused []event.Event
	for tag, count := range counts {
		refused = append(refused, &event.TenantRefused{Tag: tag, Count: count})
	}
	return open, box.Log.Append(refused...)
}

// receiveOnly stores the messages at some places of an intake, and answers for all of it.
func (box *Inbox) receiveOnly(ctx context.Context, in intake, open []int) (receipt, error) {
	part := in
	part.Messages, part.Sources = nil, nil
	for _, i := range open {
		part.Messages = append(part.Messages, in.Messages[i])
		part.Sources = append(part.Sources, in.Source(i))
	}
	if in.CursorsAt != nil {
		// Each part of the intake takes in the refused messages that follow it, and the first those before it too.
		bounds := append(slices.Clone(open), len(in.Messages))
		bounds[0] = 0
		part.CursorsAt = func(from, to int) []connector.Cursor { return in.CursorsAt(bounds[from], bounds[to]) }
	}
	r, err := box.receiveAll(ctx, part)
	declined, partly := errors.AsType[*connector.Declined](err)
	if err != nil && !partly || r.repeated {
		return r, err
	}
	refused := arrival{tenantClosed: true, reply: &connector.Reply{Code: connector.CodeRejected, Text: errTenantClosed.Message}}
	whole := receipt{ids: spread(r.ids, open, len(in.Messages), 0), arrivals: spread(r.arrivals, open, len(in.Messages), refused)}
	if partly {
		err = &connector.Declined{Refusals: spread(declined.Refusals, open, len(in.Messages), nil)}
	}
	return whole, err
}

// spread puts items at some places of a longer list, and filler at the others.
func spread[T any](items []T, places []int, length int, filler T) []T {
	all := slices.Repeat([]T{filler}, length)
	for i, item := range items {
		all[places[i]] = item
	}
	return all
}
