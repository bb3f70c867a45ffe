package table

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/connection/database"
	"ebb/engine/deletion"
	"ebb/engine/place/table/rows"
	"ebb/engine/project"
	"ebb/eventlog/audit"
	"ebb/projections"
	"ebb/retention"
)

// A batch has one archive, one intent and one audit entry, and is deleted in several transactions.
const (
	batchRows  = 10_800
	batchBytes = 64 << 20
)

// pass takes a choice through one table, in the order of its keys.
type pass struct {
	*Tables
	settings *Settings
	project  *project.Settings
	choice
	caller access.Caller
	reason deletion.Reason
	detail audit.Detail
	// dry only counts.
	dry bool
	// preview, if set, is shared by the dry passes over one database.
	preview *rows.Preview
	// forecast, if set, makes a dry pass count files.
	forecast *fileForecast
	// shared is set in a purge, whose passes have one between them.
	shared sharedFiles
	// seeGoing, if set, is shown each row that a dry pass would delete.
	seeGoing func(*reader, database.Row)
	// see, if set, is shown each row that the scan reads.
	see func(*reader, database.Row, judgement)
}

// previews has a dry run's rows.Preview for each connection.
type previews map[string]*rows.Preview

func (all previews) of(s *Settings) *rows.Preview {
	if all[s.Database.Name] == nil {
		all[s.Database.Name] = new(rows.Preview)
	}
	return all[s.Database.Name]
}

// worker is a pass with a connection of its own.
type worker struct {
	*pass
	table  *rows.Table
	reader *reader
}

func (p *pass) connect(ctx context.Context) (*worker, error) {
	table, err := rows.Open(ctx, p.settings.Database, p.settings.spec())
	if err != nil {
		return nil, err
	}
	r := newReader(p.settings, p.Store, table.Columns(), p.project.Zone)
	if p.settings == Named(p.Settings.Current().Project, p.settings.Name) { // not those of one tenant, or from before an edit
		p.remember(r.comparer)
	}
	return &worker{pass: p, table: table, reader: r}, nil
}

// run reads and archives one batch while the one before is being deleted. With an error, the tally says what was done.
func (p *pass) run(ctx context.Context) (total tally, err error) {
	if !p.dry {
		if err := p.settle(ctx, p.settings.Name); err != nil {
			return total, err
		}
	}
	if p.judge == nil { // the table is kept forever
		err = p.removeOwedFiles(ctx, &total)
		return total, err
	}
	reading, err := p.connectToDelete(ctx)
	if err != nil {
		return total, err
	}
	defer reading.table.Close()
	if total.keyless, err = reading.table.CountKeyless(ctx, p.filters); err != nil {
		return total, err
	}
	total.unreadable = total.keyless
	total.triggers = reading.table.TriggerWarnings()
	if p.dry {
		if p.reason != "" && reading.table.Cascade() != nil {
			return total, reading.table.Cascade()
		}
		err = reading.pretend(ctx, &total)
		return total, err
	}
	if err := reading.table.CheckDeletable(ctx); err != nil {
		return total, err
	}
	if err = reading.removeFiles(ctx, &total); err != nil {
		return total, err
	}
	if p.settings.Database.Dialect == database.SQLite { // where a reader can make the writer wait
		err = reading.gather(ctx, func(b *batch) error { return reading.delete(ctx, b, &total) })
		return total, err
	}
	deleting, err := p.connectToDelete(ctx)
	if err != nil {
		return total, err
	}
	defer deleting.table.Close()
	group, ctx := errgroup.WithContext(ctx)
	batches := make(chan *batch)
	group.Go(func() error {
		defer close(batches)
		return reading.gather(ctx, func(b *batch) error {
			select {
			case batches <- b:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	group.Go(func() error {
		for b := range batches {
			if err := deleting.delete(ctx, b, &total); err != nil {
				return err
			}
		}
		return nil
	})
	err = group.Wait()
	return total, err
}

// pretend counts what the pass would do.
func (w *worker) pretend(ctx context.Context, total *tally) error {
	if err := w.forecastOwedFiles(ctx, total); err != nil {
		return err
	}
	w.table.Pretend(w.preview)
	return w.gather(ctx, func(b *batch) error {
		w.table.PretendDeleted(keysOf(b.rows))
		if w.seeGoing != nil {
			for _, c := range b.rows {
				w.seeGoing(w.reader, c.Values)
			}
		}
		err := w.forecastBatchFiles(ctx, b)
		total.add(b.tally)
		return err
	})
}

// removeOwedFiles connects only if a purge has left files.
func (p *pass) removeOwedFiles(ctx context.Context, t *tally) error {
	owed, err := p.owedFiles(p.settings.Name)
	if err != nil || len(owed) == 0 {
		return err
	}
	w, err := p.connect(ctx)
	if err != nil {
		return err
	}
	defer w.table.Close()
	if p.dry {
		return w.forecastOwedFiles(ctx, t)
	}
	return w.removeFiles(ctx, t)
}

// gather hands on the rows that go, a batch at a time, each archived if it has to be.
func (w *worker) gather(ctx context.Context, take func(*batch) error) error {
	var (
		after   database.Row
		waiting []*candidate
	)
	for more := true; more || len(waiting) > 0; {
		holds, err := w.Store.CurrentHolds()
		if err != nil {
			return err
		}
		b := &batch{}
		for more && len(waiting) < batchRows {
			var heads []rows.Head
			if heads, more, err = w.table.Scan(ctx, w.filters, after, batchRows); err != nil {
				return err
			}
			var going []*candidate
			for _, head := range heads {
				after = head.Key
				c := &candidate{Head: head, judgedUnder: holds}
				if goes, err := w.judgeNew(c, &b.tally); err != nil {
					return err
				} else if goes {
					going = append(going, c)
				}
			}
			waiting = append(waiting, w.withoutFolders(ctx, going, &b.tally)...)
		}
		if waiting, err = w.prepare(ctx, b, waiting, holds); err != nil {
			return err
		}
		if err := take(b); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) judgeNew(c *candidate, t *tally) (bool, error) {
	j, err := w.judge(w.reader, c.Values, c.judgedUnder)
	if err != nil {
		return false, err
	}
	if w.see != nil {
		w.see(w.reader, c.Values, j)
	}
	return w.count(j, c.Values, t), nil
}

// count reports whether a row goes, and otherwise notes why not.
func (w *worker) count(j judgement, values database.Row, t *tally) bool {
	switch {
	case j.Verdict == retention.Held:
		t.held++
		t.keptBy(j.holds)
	case j.Verdict != retention.Goes:
		if j.unreadable {
			t.unreadable++
		}
	case !isPlainPath(w.settings.fileOf(values)):
		t.fail(1, badFileName)
	default:
		return true
	}
	return false
}

// stillGoes judges a row again, as it was just read. f is nil if it is gone or locked.
func (w *worker) stillGoes(c *candidate, f *rows.Family, holds *projections.Holds, t *tally) (bool, error) {
	if holds != c.judgedUnder || !slices.Equal(f.Values, c.Values) {
		j, err := w.judge(w.reader, f.Values, holds)
		if err != nil || !w.count(j, f.Values, t) {
			return false, err
		}
		c.Values, c.judgedUnder = slices.Clone(f.Values), holds
	}
	if f.Kept != "" {
		t.keep(1, f.Kept)
	}
	return f.Kept == "", nil
}

// prepare moves candidates into a batch, and returns those that did not fit.
func (w *worker) prepare(ctx context.Context, b *batch, waiting []*candidate, holds *projections.Holds) (rest []*candidate, err error) {
	archives := w.reason != "" && w.Deleter.ArchivesFirst(w.reason)
	switch {
	case len(waiting) == 0:
	case archives && !w.dry:
		rest, err = w.archive(ctx, b, waiting, holds)
	case w.table.HasKeepers() || (w.dry && w.table.HasChildren()):
		_, err = w.load(ctx, waiting, false, &b.tally, nil, func(c *candidate, f *rows.Family) error {
			goes, err := w.stillGoes(c, f, holds, &b.tally)
			if goes {
				b.rows = append(b.rows, c)
			}
			if goes && w.dry {
				b.children += f.Children()
			}
			return err
		})
	default:
		b.rows = waiting
	}
	if w.dry {
		b.countAsDone(archives)
	}
	return rest, err
}

// archive moves candidates into a batch as it writes them to the batch's archive, and returns those that did not fit.
func (w *worker) archive(ctx context.Context, b *batch, waiting []*candidate, holds *projections.Holds) (rest []*candidate, err error) {
	var size int64
	full := func() bool { return size >= batchBytes }
	encoder, row := w.table.Encoder(), &archive.TableRow{Table: w.settings.Name}
	fill := func(add func(*archive.TableRow) (int64, error)) (err error) {
		rest, err = w.load(ctx, waiting, true, &b.tally, full, func(c *candidate, f *rows.Family) error {
			goes, err := w.stillGoes(c, f, holds, &b.tally)
			if !goes {
				return err
			}
			c.Digest = new(f.Sum())
			b.rows = append(b.rows, c)
			row.Body = encoder.Append(row.Body[:0], f)
			row.Tenant = w.reader.tenantOf(f.Values)
			row.Fields = w.reader.fields(f.Values).Values
			size, err = add(row)
			return err
		})
		return err
	}
	b.archive, err = w.Deleter.ArchiveRows(ctx, w.caller, w.settings.Name, fill)
	b.archived = len(b.rows)
	if b.archived > 0 {
		b.archives = 1
	}
	return rest, err
}

// load shows visit the family of each candidate that is still there, until full, if it is set, says so. It reads as
// many at a time as fit in memory, and returns the candidates that it did not come to.
func (w *worker) load(
	ctx context.Context, waiting []*candidate, whole bool, t *tally, full func() bool, visit func(*candidate, *rows.Family) error,
) ([]*candidate, error) {
	for size := w.table.PartSize(); len(waiting) > 0 && (full == nil || !full()); {
		part := waiting[:min(size, len(waiting))]
		families, err := w.table.Load(ctx, keysOf(part), whole)
		switch {
		case errors.Is(err, rows.ErrTooMuch) && len(part) > 1:
			size = len(part) / 2
			continue
		case errors.Is(err, rows.ErrTooMuch):
			t.fail(1, err.Error())
			size = w.table.PartSize()
		case err != nil:
			return nil, err
		}
		for i, f := range families {
			if f == nil {
				continue
			}
			if err := visit(part[i], f); err != nil {
				return nil, err
			}
		}
		waiting = waiting[len(part):]
	}
	return waiting, nil
}
