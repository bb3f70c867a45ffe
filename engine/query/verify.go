package query

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/fault"
	"ebb/engine/pipeline"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/internal/plural"
	"ebb/projections"
)

const maxDifferences = 1000

// Verify runs stored messages through today's scripts.
func (r *Reader) Verify(ctx context.Context, caller access.Caller, req VerifyRequest) (result VerifyResult, err error) {
	q, err := r.Finder.AuditedFilter(ctx, caller, req.Filter, audit.Verify)
	if err != nil {
		return result, err
	}
	// The files on disk, not those that run: the point is to try an edit before it is reloaded.
	today, err := project.Load(r.Settings.Current().Dir)
	if err != nil {
		return result, err
	}
	var missing []uint64
	rows := r.Finder.Named(caller, req.IDs, func(id uint64) { missing = append(missing, id) })
	trials := map[string]*pipeline.Trial{}
	if len(req.IDs) == 0 {
		rows = q.Rows(ctx, caller.Progress)
	}
	err = projections.InBatches(ctx, rows, func(rows []*projections.Row) error {
		if req.Limit > 0 {
			rows = rows[:min(len(rows), req.Limit-result.Checked-result.Skipped)]
		}
		if err := r.auditReading(caller, audit.Verify, rows); err != nil {
			return err
		}
		for _, row := range rows {
			if settings := today.Channel(row.Channel); settings != nil && trials[row.Channel] == nil {
				if trials[row.Channel], err = pipeline.NewTrial(today.Project, settings, r.Lookups); err != nil {
					return err
				}
			}
			if err := r.verifyRow(ctx, trials[row.Channel], row, &result); err != nil {
				return err
			}
		}
		caller.Progress("verifying", int64(result.Checked), 0)
		if req.Limit > 0 && result.Checked+result.Skipped == req.Limit {
			return eventlog.ErrStop
		}
		return nil
	})
	if err == nil && len(missing) > 0 {
		err = r.Auditor.Refuse(auditlog.Entry(caller, audit.Verify, "", nil), fault.NoSuchMessage(missing[0]))
	} else if errors.Is(err, eventlog.ErrStop) {
		err = nil
	}
	return result, fault.Explain(err)
}

// auditReading writes, before their content is read, an entry for each channel's rows.
func (r *Reader) auditReading(caller access.Caller, action audit.Action, rows []*projections.Row) error {
	byChannel := map[string][]*projections.Row{}
	for _, row := range rows {
		byChannel[row.Channel] = append(byChannel[row.Channel], row)
	}
	for channel, rows := range byChannel {
		if err := r.Auditor.RecordSeen(auditlog.Entry(caller, action, channel, nil), rows); err != nil {
			return err
		}
	}
	return nil
}

func (r *Reader) verifyRow(ctx context.Context, t *pipeline.Trial, row *projections.Row, result *VerifyResult) error {
	content := r.Store.Content(row)
	body, err := content.Body()
	var stored routing
	if err == nil {
		stored, err = storedRouting(row, content)
	}
	var fields event.Fields
	if err == nil {
		fields, err = r.Store.Fields(row)
	}
	if t == nil || err != nil || row.AwaitsScripts() {
		result.Skipped++
		return projections.UnlessGone(err)
	}
	call := pipeline.Call{
		Body: body, ID: row.ID, Received: projections.Time(row.Received), Recorded: fields.Lookups, Offline: true,
	}
	g, err := t.Run(ctx, call, fields)
	if err != nil {
		return err
	}
	today := routing(t.Routing(&g))
	before := stored.outcome(row.Code != "", row.Outcome == event.Filtered)
	now := today.outcome(g.Outcome == event.Failed, g.Outcome == event.Filtered)
	result.Checked++
	if before == now && maps.EqualFunc(stored, today, func(a, b [][]byte) bool { return slices.EqualFunc(a, b, bytes.Equal) }) {
		result.Same++
		return nil
	}
	result.Different++
	if len(result.Differences) < maxDifferences {
		d := Difference{ID: row.ID, Channel: row.Channel, Summary: "the output differs"}
		if before != now {
			d.Summary = strings.TrimSuffix(fmt.Sprintf("was %s, would be %s: %s", before, now, g.Failure.Summary), ": ")
		}
		d.Diff = pipeline.Diff("stored", "today", stored.lines(t), today.lines(t))
		result.Differences = append(result.Differences, d)
	}
	return nil
}

// routing is a message's outputs by destination: under "" on a channel that has none.
type routing map[string][][]byte

func storedRouting(row *projections.Row, content *projections.Content) (routing, error) {
	r := routing{}
	for i := range row.Deliveries {
		if d := &row.Deliveries[i]; !d.Replaced && d.HasOutput() {
			output, err := content.Output(d)
			if err != nil {
				return nil, err
			}
			r[d.Destination] = append(r[d.Destination], output)
		}
	}
	if len(row.Outputs) == 0 {
		return r, nil
	}
	outputs, err := content.Outputs()
	return routing{"": outputs}, err
}

func (r routing) outcome(failed, filtered bool) string {
	switch {
	case failed:
		return "failed"
	case len(r) == 0 && filtered:
		return "filtered"
	case len(r) == 0:
		return "without outputs"
	}
	var parts []string
	for _, destination := range slices.Sorted(maps.Keys(r)) {
		parts = append(parts,
			strings.TrimSuffix(plural.Count(len(r[destination]), "output", "outputs")+" for "+destination, " for "))
	}
	return strings.Join(parts, " and ")
}

func (r routing) lines(t *pipeline.Trial) string {
	var b strings.Builder
	for _, destination := range slices.Sorted(maps.Keys(r)) {
		if destination != "" {
			b.WriteString("# for " + destination + "\n")
		}
		b.WriteString(t.Lines(destination, r[destination]))
	}
	return b.String()
}
