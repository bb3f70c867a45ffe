package sql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"ebb/engine/connection/database"
)

// recentRows is how many of the last rows a source remembers.
const recentRows = 256

var errRenumbered = errors.New("the rows at the cursor have gone or changed, and Ebb cannot tell whether those below it " +
	"are new, as in a table that was emptied or made anew: change `from` to the id after which Ebb should read, " +
	"or to -1 for every row, and reload the channel")

// history is what a source with an integer cursor keeps in order to notice ids that are given a second time.
type history struct {
	Generation string   `msgpack:"g,omitempty"` // of the cursor's table: see database.Numbering
	Columns    []string `msgpack:"c,omitempty"` // that the fingerprints are made of
	// Recent is the last rows stored, oldest first. Forgotten is the highest id of any stored before them, or NULL.
	Recent    []recentRow    `msgpack:"r,omitempty"`
	Forgotten database.Value `msgpack:"f"`
}

type recentRow struct {
	_msgpack    struct{} `msgpack:",as_array"` //nolint:unused // msgpack reads the tag.
	ID          int64
	Fingerprint uint64
}

func idOf(v database.Value) int64 {
	id, _ := strconv.ParseInt(v.Text, 10, 64) // the text of an Integer
	return id
}

// remember adds rows that are about to be stored.
func (p *plan) remember(h history, rows []database.Row) history {
	if rows[0][p.place].Kind != database.Integer {
		return h
	}
	// One more than is kept, whose id becomes Forgotten.
	for _, row := range rows[max(0, len(rows)-recentRows-1):] {
		h.Recent = append(h.Recent, recentRow{ID: idOf(row[p.place]), Fingerprint: p.identity.of(row)})
	}
	if excess := len(h.Recent) - recentRows; excess > 0 {
		h.Forgotten = database.IntegerValue(h.Recent[excess-1].ID)
		h.Recent = h.Recent[excess:]
	}
	return h
}

// rewind returns the position from which no row is skipped. That is lower than at if ids up to the cursor were given
// again. A new row always gets an id above every row that remains, so the rows below an unchanged one are old.
func (p *plan) rewind(ctx context.Context, at position) (position, error) {
	if at.Top.Kind != database.Null && at.Top.Kind != database.Integer {
		return at, nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	var top database.Row
	var err error
	if at.Top.Kind == database.Integer {
		top, err = p.highestIn(ctx, database.IntegerValue(idOf(at.Top)-1), at.Top, nil)
	}
	if err != nil {
		return at, err
	}
	numbering, err := p.db.Numbering(ctx, p.column)
	if err != nil {
		return at, err
	}
	h := &at.History
	if at.Top.Kind == database.Null {
		*h = history{Generation: numbering.Generation, Columns: p.identifying}
		if at.Floor != p.origin {
			*h, err = p.readHistory(ctx, numbering, at.Floor) // the ids that `from` passes over may be given again too
		}
		return at, err
	}

	sameTable := h.Generation == numbering.Generation || h.Generation == ""
	places, err := placesOf("", h.Columns, p.names)
	canCompare := err == nil && places != nil
	if !canCompare && !sameTable {
		return at, errRenumbered
	}
	rows := fingerprinter{places: places}
	known := func(row database.Row) bool {
		return slices.Contains(h.Recent, recentRow{ID: idOf(row[p.place]), Fingerprint: rows.of(row)})
	}
	unchanged := top != nil && known(top)
	if !unchanged && canCompare && (!sameTable || p.mayHaveReused(numbering, at.Top, top != nil)) {
		return p.searchBack(ctx, at, numbering, known)
	}

	h.Generation = numbering.Generation
	if !slices.Equal(h.Columns, p.identifying) {
		*h, err = p.readHistory(ctx, numbering, at.Top)
		return at, err
	}
	if top != nil && !unchanged {
		*h = p.remember(*h, []database.Row{top})
	}
	return at, nil
}

// readHistory remembers the rows up to an id as they are now.
func (p *plan) readHistory(ctx context.Context, n database.Numbering, top database.Value) (history, error) {
	h := history{Generation: n.Generation, Columns: p.identifying}
	query, args := p.upTo(position{Floor: p.origin}, top)
	query += fmt.Sprint(" desc limit ", recentRows)
	last, err := p.db.Read(ctx, database.Limit{Rows: recentRows, Bytes: pageBytes}, query, args...)
	if len(last.Rows) == 0 {
		return h, err
	}
	slices.Reverse(last.Rows)
	if last.Cut {
		h.Forgotten = database.IntegerValue(idOf(last.Rows[0][p.place]) - 1)
	}
	return p.remember(h, last.Rows), nil
}

// mayHaveReused is asked of a table that is still the same, when its row at the cursor has changed or gone.
func (p *plan) mayHaveReused(n database.Numbering, top database.Value, rowRemains bool) bool {
	sequenceIsPast := n.Last.Kind == database.Integer && idOf(n.Last) >= idOf(top)
	return n.Reuses || (p.column.Unique && !rowRemains && !sequenceIsPast)
}

// searchBack finds the highest row that is as it was stored. The rows between that and the cursor are new.
func (p *plan) searchBack(ctx context.Context, at position, n database.Numbering, known func(database.Row) bool) (position, error) {
	h := &at.History
	floor := h.Forgotten
	if floor.Kind == database.Null {
		floor = p.origin
	}
	anyNew := false
	unchanged, err := p.highestIn(ctx, floor, at.Top, func(row database.Row) bool {
		isNew := !known(row)
		anyNew = anyNew || isNew
		return isNew
	})
	if err != nil {
		return at, err
	}
	if unchanged != nil {
		id := unchanged[p.place]
		if id == at.Top {
			return at, nil // one of several rows with that value, which Seen tells apart
		}
		// The rows that have gone make room, so that those which remain are remembered for longer.
		h.Recent = slices.DeleteFunc(slices.Clone(h.Recent), func(r recentRow) bool { return r.ID > idOf(id) })
		if anyNew {
			return position{Basis: at.Basis, Floor: id, Top: id, History: *h}, nil
		}
		return at, nil
	}
	if h.Forgotten.Kind != database.Null {
		older, err := p.highestIn(ctx, p.origin, h.Forgotten, nil)
		if err != nil {
			return at, err
		}
		if older != nil {
			return at, errRenumbered
		}
	}
	// Any other empty table may be about to get its rows back from a backup.
	if anyNew || (n.Reuses && n.Generation == h.Generation) {
		return position{Basis: at.Basis, Floor: p.origin}, nil
	}
	return at, nil
}

// highestIn returns the highest of the query's rows from floor up to high, but for those to skip. It is nil for none.
func (p *plan) highestIn(ctx context.Context, floor, high database.Value, skip func(database.Row) bool) (database.Row, error) {
	query, args := p.upTo(position{Floor: floor}, high)
	query += " desc"
	if skip == nil {
		query += " limit 1"
	}
	result, err := p.db.Read(ctx, database.Limit{Rows: 1, Skip: skip}, query, args...)
	if len(result.Rows) == 0 {
		return nil, err
	}
	return result.Rows[0], nil
}
