package sql

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ebb/engine/connection/database"
)

var (
	errStillSelected = errors.New("`mark` ran, and the query still gives the same rows: make it change what the query tests")
	errNoMatch       = errors.New("`mark` matches no row, so the query still gives the same rows")
)

// readAndMark stores the query's rows, until it gives none.
//
//  1. Read a page.
//  2. Commit its rows, with their fingerprints.
//  3. Mark them.
//
// After a stop between 2 and 3 the query gives the same rows, which are then marked and not stored again.
func (s *Source) readAndMark(ctx context.Context, at position) error {
	var marked []uint64 // the last page's fingerprints
	for {
		page, err := s.readUnmarked(ctx)
		if err != nil {
			return err
		}
		if len(page.Rows) == 0 && len(at.Seen) == 0 {
			return nil
		}
		if len(page.Rows) == 0 {
			// From here on, a row that the application sets back is a new message.
			return s.store(ctx, nil, position{Basis: at.Basis})
		}
		batch, err := s.newMarkBatch(page, at.Seen, marked)
		if err != nil {
			return err
		}
		if len(batch.fresh) == 0 && slices.Equal(batch.fingerprints, marked) {
			return s.explainUnmarked(ctx, batch.marks[0])
		}
		at.Seen = batch.seen
		if len(batch.fresh) > 0 {
			if err := s.store(ctx, batch.fresh, at); err != nil {
				return err
			}
		}
		if s.options.DryRun {
			return nil
		}
		if err := s.mark(ctx, batch.marks); err != nil {
			return err
		}
		marked = batch.fingerprints
	}
}

func (s *Source) readUnmarked(ctx context.Context) (database.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, s.settings.Timeout)
	defer cancel()
	query := s.settings.Query
	// Without a limit, a server sends the whole backlog for each page. SQL Server's driver tells it to stop.
	if s.db.Dialect() != database.SQLServer && !query.Has("limit", "fetch", "offset", "for", "lock", "call") {
		query.Text += fmt.Sprintf(" limit %d", pageRows)
	}
	text, err := s.db.AsStored(ctx, query)
	if err != nil {
		return database.Result{}, err
	}
	return s.db.Read(ctx, database.Limit{Rows: pageRows, Bytes: pageBytes}, text)
}

// explainUnmarked runs `mark` once more for a row that stays in the query, to see whether it finds that row.
func (s *Source) explainUnmarked(ctx context.Context, args []database.Value) error {
	mark := s.settings.Mark
	if !mark.Has("where") {
		return errStillSelected // a procedure does not say what it matched
	}
	ctx, cancel := context.WithTimeout(ctx, s.settings.Timeout)
	defer cancel()
	matched, err := s.db.Exec(ctx, mark.Text, args...)
	null := slices.Index(args, database.Value{})
	switch {
	case err != nil:
		return fmt.Errorf("`mark` failed: %w", err)
	case matched > 0:
		return errStillSelected
	case null >= 0:
		return fmt.Errorf("%w: :%s is NULL, which `=` never matches; name the row by its key", errNoMatch, mark.Names[null])
	}
	return fmt.Errorf("%w: have its `where` name the row by its key, and by no computed or floating-point value", errNoMatch)
}

// markBatch is what is to be stored and marked of one page.
type markBatch struct {
	fresh        [][]byte           // the rows that are not stored yet
	marks        [][]database.Value // the arguments of `mark`, for every row
	fingerprints []uint64           // of every row, sorted
	seen         []uint64           // those, and the stored rows that may still come unmarked
}

func (s *Source) newMarkBatch(page database.Result, seen, marked []uint64) (batch markBatch, err error) {
	messages, err := s.encode(page)
	if err != nil {
		return batch, err
	}
	parameters, err := placesOf("mark", s.settings.Mark.Names, page.Columns)
	if err != nil {
		return batch, err
	}
	var rows fingerprinter
	if rows.places, err = placesOf("key", s.settings.Key, page.Columns); err != nil {
		return batch, err
	}
	stored := newTally(seen)
	for i, message := range messages {
		fingerprint := rows.of(page.Rows[i])
		if !stored.take(fingerprint) {
			batch.fresh = append(batch.fresh, message)
		}
		batch.marks = append(batch.marks, page.Rows[i].Pick(parameters))
		batch.fingerprints = append(batch.fingerprints, fingerprint)
	}
	slices.Sort(batch.fingerprints)
	batch.seen = slices.Clone(batch.fingerprints)
	gone := newTally(marked)
	for _, fingerprint := range seen {
		if stored.take(fingerprint) && !gone.take(fingerprint) {
			batch.seen = append(batch.seen, fingerprint)
		}
	}
	return batch, nil
}

// mark takes small steps, so that a slow statement still gets on, and the application never waits long for a row.
func (s *Source) mark(ctx context.Context, rows [][]database.Value) error {
	for part := range slices.Chunk(rows, window) {
		limited, cancel := context.WithTimeout(ctx, s.settings.Timeout)
		err := s.db.WriteAll(limited, s.settings.Mark.Text, part)
		cancel()
		if err != nil {
			return fmt.Errorf("`mark` failed: %w", err)
		}
	}
	return nil
}
