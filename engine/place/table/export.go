package table

import (
	"context"
	"io"
	"slices"

	"ebb/engine/connection/database"
	"ebb/engine/place"
	"ebb/engine/place/table/rows"
	"ebb/projections"
	"ebb/retention"
)

// CopyOut implements place.Exporter. It only reads, so it does not wait for consent.
func (t *Tables) CopyOut(ctx context.Context, x *place.Export) error {
	p, selector := t.Settings.Current(), projections.SelectorOf(x.Query.Selector)
	for _, s := range Section.Of(p.Project) {
		if !s.inReach(selector) {
			continue
		}
		answer := x.Answer(s.Name, Kind)
		if lack := s.lacks(selector); lack != "" {
			answer.Notes = append(answer.Notes, place.LacksNote+lack)
			continue
		}
		pass := t.newPass(s, p, x.Caller)
		pass.choice = s.pickedBy(selector, x.Caller.Sees)
		if err := pass.export(ctx, x, selector); err != nil {
			x.CannotSearch(s.Name, Kind, 1, err.Error())
		}
	}
	return nil
}

func (p *pass) export(ctx context.Context, x *place.Export, selector retention.Selector) error {
	w, err := p.connect(ctx)
	if err != nil {
		return err
	}
	defer w.table.Close()
	holds, err := p.Store.CurrentHolds()
	if err != nil {
		return err
	}
	var (
		s       = p.settings
		encoder = w.table.Encoder()
		files   []string
		left    tally
		after   database.Row
	)
	write := func(_ *candidate, f *rows.Family) error {
		if j, err := p.judge(w.reader, f.Values, holds); err != nil || j.Verdict == retention.NotDue {
			return err
		}
		if name := s.fileOf(f.Values); !isPlainPath(name) {
			left.fail(1, badFileName)
		} else if name != "" {
			files = append(files, name)
		}
		row := w.reader.compared(f.Values)
		x.NoteSubject(s.Name, row.tenant, row.fields)
		x.Found(s.Name, Kind)
		return x.AddLine("tables/"+s.Name+".ndjson", encoder.Append(nil, f))
	}
	for more := true; more; {
		var heads []rows.Head
		if heads, more, err = w.table.Scan(ctx, p.filters, after, batchRows); err != nil {
			return err
		}
		var picked []*candidate
		for _, head := range heads {
			after = head.Key
			if j, err := p.judge(w.reader, head.Values, holds); err != nil {
				return err
			} else if j.Verdict != retention.NotDue {
				picked = append(picked, &candidate{Head: head})
			}
		}
		if _, err := w.load(ctx, picked, true, &left, nil, write); err != nil {
			return err
		}
	}
	keyless, err := w.table.CountKeyless(ctx, p.filters)
	if err != nil {
		return err
	}
	left.fail(keyless, "a row's key is NULL")
	if left.failed > 0 {
		x.CannotSearch(s.Name, Kind, left.failed, left.cause)
	}
	return p.exportFiles(ctx, x, selector, files)
}

// exportFiles also takes the files that wait to be removed, of rows that are gone.
func (p *pass) exportFiles(ctx context.Context, x *place.Export, selector retention.Selector, names []string) error {
	s := p.settings
	owed, err := p.owedFiles(s.Name)
	for _, f := range owed {
		if s.Files != nil && f.Where == s.Files.Where && p.picksOwed(selector, f.Tenant, f.Fields) {
			names = append(names, f.Name)
		}
	}
	if err != nil || len(names) == 0 {
		return err
	}
	slices.Sort(names)
	names = slices.Compact(names)
	missing := len(names)
	err = s.Files.Read(ctx, names, func(name string, content io.Reader) error {
		missing--
		return x.AddFile("tables/"+s.Name, name, content)
	})
	if err != nil || missing == 0 {
		return err
	}
	// The files of a folder that is not mounted are unsearched, and not missing.
	if _, err := s.Files.Missing(ctx, nil); err != nil {
		return err
	}
	answer := x.Answer(s.Name, Kind)
	answer.Notes = append(answer.Notes, missingFilesNote(missing))
	return nil
}
