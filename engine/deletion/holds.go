package deletion

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/config"
	"ebb/engine/fault"
	"ebb/engine/search"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
)

// Holder places, lists and releases holds.
type Holder struct {
	*Deleter
	Finder *search.Finder
	// CountArchived reads the archives for what a query picks.
	CountArchived func(context.Context, *search.Query, access.ProgressFunc) (search.Archived, error)
	// CountRows counts what a selector picks in tables.
	CountRows func(context.Context, access.Caller, *search.Query) (int, []search.Unsearched)
	// TellErasers passes holds and releases on. What it cannot pass on now, it does later.
	TellErasers func(context.Context) error
}

// SealSelector seals a selector under a key of its own, which is destroyed when its hold or purge ends.
func SealSelector(tx eventlog.Tx, s event.Selector) (event.Sealed, error) {
	slot, pair, err := tx.NewSlot()
	return event.Sealed{Slot: slot, Selector: pair[keys.Row].Seal(nil, slot, event.Marshal(&s))}, err
}

// WithoutTenant takes a tenant's name out of a reason, which outlives the tenant in the audit log.
func WithoutTenant(reason, tenant string) string {
	if tenant == "" {
		return reason
	}
	name := regexp.MustCompile(`(?i)(^|[^\pL\pN\x00])` + regexp.QuoteMeta(strings.ToValidUTF8(tenant, "\ufffd")) + `($|[^\pL\pN\x00])`)
	// Twice, since two mentions can share the character between them.
	for range 2 {
		reason = name.ReplaceAllString(reason, "${1}\x00${2}")
	}
	return strings.ReplaceAll(reason, "\x00", "[tenant]")
}

// AddHold places a hold. It does not wait for a sweep or a purge: it wins over them.
func (h *Holder) AddHold(ctx context.Context, caller access.Caller, req HoldRequest) (result HoldResult, err error) {
	q, err := h.Finder.Everywhere(caller, req.Selector.Stored())
	if err != nil {
		_ = h.Settings.CatchUp(ctx) // its alarm says what went wrong
		q, err = h.Finder.Everywhere(caller, req.Selector.Stored())
	}
	if err == nil {
		err = h.Finder.WasReceived(req.Message)
	}
	if err != nil {
		return result, h.Auditor.Refuse(h.Finder.RefusedEntry(caller, audit.Hold, req.Selector), err)
	}
	held := event.Held{At: h.Now().UnixMilli(), Actor: caller.Actor, Reason: WithoutTenant(req.Reason, req.Tenant)}
	err = h.Decide(func() error {
		held.ID = projections.Look(h.Store, func(s *event.Checkpoint) uint64 { return s.NextHold })
		placed := q.Entry(caller, audit.Hold, audit.Detail{"hold": audit.Int(held.ID), "reason": audit.Text(held.Reason)})
		replaced := h.missingLike(auditlog.SelectorOf(placed))
		return h.Log.Commit(func(tx eventlog.Tx) (err error) {
			for _, id := range replaced {
				tx.Add(&event.Released{ID: id})
				tx.Audit(q.Entry(caller, audit.Release, audit.Detail{"hold": audit.Int(id), "reason": audit.Text("placed again")}))
			}
			held.Selector, err = SealSelector(tx, q.Selector)
			tx.Add(new(held))
			tx.Audit(placed)
			return err
		})
	})
	if err != nil {
		return result, err
	}
	if !h.destroying.TryLock() {
		caller.Progress("waiting for a deletion that began before the hold", 0, 0)
		h.destroying.Lock()
	}
	h.destroying.Unlock()

	result.Hold = describeHold(held, q.Selector)
	q.Filter.Hidden = true
	if err = h.Settings.AwaitDerived(ctx, req.Channel); err == nil {
		result.Matched, err = q.Count(ctx, caller.Progress)
	}
	if err == nil {
		result.Gaps, result.Unsearched, err = q.Gaps()
	}
	if err == nil {
		result.Untied, err = q.Untied()
	}
	if err == nil {
		err = h.addArchived(ctx, caller, q, &result)
	}
	result.NoContent = h.storingNoContent(q)
	result.Folders = h.foldersUnder(q)
	result.CoversNothing = err == nil && result.Matched+result.Archived+len(result.Folders) == 0
	if err != nil {
		result.Gaps = append(result.Gaps, search.Unsearched{
			Count: 1, Cause: "the hold is placed, but counting what it covers failed; see the log",
		})
		result.Unsearched++
		h.Logger.Warn("the hold is placed, but what it covers could not be counted", "hold", held.ID, "error", err)
	}
	h.reachOutside(ctx, caller, q, &result)
	return result, nil
}

// missingLike returns the holds that a restore knows only by tags, and that have a selector.
func (h *Holder) missingLike(s event.TaggedSelector) []uint64 {
	missing := projections.Look(h.Store, func(c *event.Checkpoint) map[uint64]event.TaggedSelector { return maps.Clone(c.MissingHolds) })
	return slices.DeleteFunc(slices.Sorted(maps.Keys(missing)), func(id uint64) bool { return !missing[id].Same(s) })
}

func (h *Holder) storingNoContent(q *search.Query) (channels []string) {
	for _, c := range h.Settings.Current().Channels {
		inReach := q.Filter.Channels == nil || slices.Contains(q.Filter.Channels, c.Name)
		if c.Storage == config.StorageNone && inReach && q.Message == 0 {
			channels = append(channels, c.Name)
		}
	}
	return channels
}

func (h *Holder) addArchived(ctx context.Context, caller access.Caller, q *search.Query, result *HoldResult) error {
	archived, err := h.CountArchived(ctx, q, caller.Progress)
	for _, n := range archived.Messages {
		result.Archived += n
	}
	result.ArchivedRows = archived.Rows
	result.Gaps = append(result.Gaps, archived.Gaps...)
	result.Unsearched += len(archived.Gaps)
	return err
}

// reachOutside tells the erasers of a new hold, and counts the rows that it covers in tables.
func (h *Holder) reachOutside(ctx context.Context, caller access.Caller, q *search.Query, result *HoldResult) {
	told := h.TellErasers(ctx)
	rows, gaps := h.CountRows(ctx, caller, q)
	if told != nil {
		gaps = append(gaps, search.Unsearched{Count: 1, Cause: told.Error()})
	}
	result.Matched += rows
	result.Rows = rows
	result.CoversNothing = result.CoversNothing && rows == 0 && len(gaps) == 0
	result.Gaps = append(result.Gaps, gaps...)
	result.Unsearched += len(gaps)
}

func describeHold(held event.Held, s event.Selector) Hold {
	hold := Hold{
		ID: held.ID, Reason: held.Reason, Actor: held.Actor, Placed: projections.Time(held.At),
		Selector: search.Selector{Message: s.Message, Channel: s.Channel, Tenant: s.Tenant},
	}
	for _, t := range s.Where {
		hold.Selector.Where = append(hold.Selector.Where, search.Match(t))
	}
	return hold
}

// Holds lists the holds in force.
func (h *Holder) Holds(context.Context, access.Caller, access.None) (result HoldsResult, err error) {
	// So that no hold's key is destroyed between the list and its selector.
	err = h.Decide(func() error {
		state := h.Store.State()
		holds := state.Holds
		result.ByTags = slices.Sorted(maps.Keys(state.MissingHolds))
		for _, id := range slices.Backward(slices.Sorted(maps.Keys(holds))) {
			selector, err := h.Store.Selector(holds[id].Selector)
			if err != nil && !keys.IsLost(err) {
				return err
			}
			result.Holds = append(result.Holds, describeHold(holds[id], selector))
		}
		return nil
	})
	return result, err
}

// ReleaseHold ends a hold.
func (h *Holder) ReleaseHold(ctx context.Context, caller access.Caller, req ReleaseRequest) (hold Hold, err error) {
	done := auditlog.Entry(caller, audit.Release, "", audit.Detail{"hold": audit.Int(req.ID)})
	err = h.Decide(func() error {
		state := h.Store.State()
		if missing, ok := state.MissingHolds[req.ID]; ok {
			hold = Hold{ID: req.ID, Selector: search.Selector{Message: missing.Message, Channel: missing.Channel}, Released: h.Now()}
			done.Channel = missing.Channel
			done.Detail["reason"] = audit.Text(req.Reason)
			tags := strings.FieldsFunc(strings.Join(missing.Tags, "|"), func(r rune) bool { return r == '|' })
			return h.Auditor.Record(auditlog.Tagged(done, tags), &event.Released{ID: req.ID})
		}
		held, ok := state.Holds[req.ID]
		if !ok {
			return h.Auditor.Refuse(done, fault.Errorf(fault.NotFound, fault.CodeNotFound, "there is no hold %d", req.ID).
				WithHint("`ebb hold list` lists those in force"))
		}
		// A hold whose key is damaged stops every deletion, so it must still be possible to end it.
		s, err := h.Store.Selector(held.Selector)
		if err != nil && !keys.IsLost(err) {
			return err
		}
		hold = describeHold(held, s)
		if err := hold.Selector.CheckReason(req.Reason); err != nil {
			return h.Auditor.Refuse(done, err)
		}
		hold.Released = h.Now()
		done.Channel = s.Channel
		done.Detail["reason"] = audit.Text(WithoutTenant(req.Reason, s.Tenant))
		return h.Auditor.Record(h.Auditor.Selecting(done, s), &event.Released{ID: req.ID})
	})
	if err != nil {
		return Hold{}, err
	}
	_ = h.TellErasers(ctx) // its alarm says which has not answered
	err = h.ApplyDeferredDrops(ctx, caller)
	if errors.Is(err, errDropRefused) {
		err = nil // the hold is released, and the next sweep asks the hook again
	}
	return hold, errors.Join(err, h.Store.Erase())
}
