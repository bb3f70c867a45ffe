package projections

import (
	"cmp"
	"context"
	"time"

	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/retention"
)

// judgePage reads and judges one page of the clock indexes.
func (v *Retention) judgePage(q retention.Query, after []byte, limit int, each func(*Row, Verdict)) (last []byte, err error) {
	if len(after) == 0 {
		if err := v.Flushed(); err != nil {
			return nil, err
		}
	}
	rows, last, err := v.clockPage(q.Channel, clockRanges(q), after, limit)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	holds, err := v.Holds()
	if err == nil && rows[0] != nil && rows[0].Key != (keys.Tag{}) {
		err = v.ExpectLookups(len(rows))
	}
	if err != nil {
		return nil, err
	}
	for _, r := range rows {
		verdict, err := v.Judge(q, r, holds)
		if err != nil {
			return nil, err
		}
		each(r, verdict)
	}
	return last, nil
}

// ListExpiring implements retention.Store.
func (v *Retention) ListExpiring(
	ctx context.Context, q retention.Query, after retention.Cursor, limit int,
) (page retention.Page, err error) {
	v.passed[q.Channel] = true
	page.Next, page.More = after, true
	for page.More && len(page.Due) < limit && err == nil {
		if err := ctx.Err(); err != nil {
			return page, err
		}
		page.Next, err = v.judgePage(q, page.Next, limit-len(page.Due), func(r *Row, verdict Verdict) {
			switch verdict {
			case Due:
				page.Due = append(page.Due, retention.Ref{ID: r.ID, Version: r.Version})
			case Held:
				page.Held++
			}
		})
		page.More = page.Next != nil
		if len(page.Due) > limit*9/10 {
			break // nearly full, so another read is not worth its cost
		}
	}
	return page, err
}

// Overdue is what is past its period for one step.
type Overdue struct {
	retention.Count
	// Since is when the longest overdue row that nothing keeps fell due.
	Since time.Time
}

// Overdue counts what is due. With firstOnly it reads only the start of the indexes.
func (v *Retention) Overdue(ctx context.Context, q retention.Query, firstOnly bool) (o Overdue, err error) {
	after := []byte{}
	for limit := 16; after != nil && err == nil; limit = min(4*limit, 1024) {
		if firstOnly && (o.Messages > 0 || limit > 256) {
			break
		}
		if err := ctx.Err(); err != nil {
			return o, err
		}
		after, err = v.judgePage(q, after, limit, func(r *Row, verdict Verdict) {
			switch verdict {
			case Held:
				o.Held++
			case Due:
				o.Messages++
				o.Deliveries += len(r.Deliveries)
				if since := v.dueSince(q, r); o.Since.IsZero() || since.Before(o.Since) {
					o.Since = since
				}
			}
		})
	}
	return o, err
}

// OverduePending counts the pending rows that would be due, had they been done on arrival.
func (v *Retention) OverduePending(
	ctx context.Context, channel string, rule retention.Rule, now time.Time,
) (o Overdue, err error) {
	pending := Filter{Channels: []string{channel}, Statuses: []event.Status{event.Pending}, OldestFirst: true}
	for r, err := range v.Rows(pending) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return o, err
		}
		if when := rule.Outlook(v.Message(r, rule, now), time.UnixMilli(r.Received), now).OverdueSince; !when.IsZero() {
			o.Messages++
			if o.Since.IsZero() || when.Before(o.Since) {
				o.Since = when
			}
		} else if rule.Field == "" && len(rule.Tenants) == 0 {
			break // the rest came later
		}
	}
	return o, nil
}

func (v *Retention) dueSince(q retention.Query, r *Row) time.Time {
	if r.Superseded != 0 {
		return time.UnixMilli(r.Superseded)
	}
	_, when, _ := q.Rule.Next(v.Message(r, q.Rule, q.Now))
	return when
}

// CountExpiring implements retention.Store.
func (v *Retention) CountExpiring(ctx context.Context, q retention.Query) (retention.Count, error) {
	o, err := v.Overdue(ctx, q, false)
	return o.Count, err
}
