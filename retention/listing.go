package retention

import (
	"bytes"
	"context"
	"errors"
)

// listing gives what is due for one step, a batch at a time, and counts what is held.
type listing struct {
	store  Store
	query  Query
	report *ChannelReport
	// page is the last that was read, at the cursor before. Its Due has not been given yet.
	page   Page
	before Cursor
	begun  bool
}

// next returns nothing once the listing has ended.
func (l *listing) next(ctx context.Context) (refs []Ref, err error) {
	for len(l.page.Due) == 0 && (l.page.More || !l.begun) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if l.begun && bytes.Equal(l.page.Next, l.before) {
			return nil, errors.New("the store's cursor did not move")
		}
		l.before, l.begun = l.page.Next, true
		if l.page, err = l.store.ListExpiring(ctx, l.query, l.before, BatchSize); err != nil {
			return nil, err
		}
		l.report.add(l.query.Step, Applied{Held: l.page.Held})
	}
	refs, l.page.Due = l.page.Due, nil
	return refs, nil
}

// putBack makes the end of the last batch the next one.
func (l *listing) putBack(rest []Ref) { l.page.Due = rest }
