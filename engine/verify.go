package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"ebb/engine/admin"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

const (
	maxDifferences = 1000
	// maxDiffed is the size above which outputs are only said to differ.
	maxDiffed = 256 << 10
)

// Verify implements admin.Service.
func (e *Engine) Verify(ctx context.Context, caller admin.Caller, req admin.VerifyRequest) (result admin.VerifyResult, err error) {
	q, err := e.searchQuery(ctx, caller, req.Filter, audit.Verify)
	if err != nil {
		return result, err
	}
	// The files on disk, not those that run: the point is to try an edit before it is reloaded.
	today, err := loadProject(e.opened.Dir)
	if err != nil {
		return result, err
	}
	named := action{e: e, caller: caller, targets: admin.Targets{IDs: req.IDs}, refused: map[refusal]audit.Ranges{}}
	rows, trials := named.named(), map[string]*trial{}
	if len(req.IDs) == 0 {
		rows = q.rows(ctx, caller.Progress)
	}
	err = inBatches(ctx, rows, func(rows []*projections.Row) error {
		if req.Limit > 0 {
			rows = rows[:min(len(rows), req.Limit-result.Checked-result.Skipped)]
		}
		if err := e.auditReading(caller, audit.Verify, rows); err != nil {
			return err
		}
		for _, row := range rows {
			if settings := today.Channel(row.Channel); settings != nil && trials[row.Channel] == nil {
				if trials[row.Channel], err = newTrial(today.Project, settings); err != nil {
					return err
				}
			}
			if err := e.verifyRow(trials[row.Channel], row, &result); err != nil {
				return err
			}
		}
		if caller.Progress("verifying", int64(result.Checked), 0); req.Limit > 0 && result.Checked+result.Skipped == req.Limit {
			return errEnough
		}
		return nil
	})
	if missing := named.result.Refused; err == nil && len(missing) > 0 {
		err = e.refuse(entry(caller, audit.Verify, "", nil), noSuchMessage(missing[0].ID))
	} else if errors.Is(err, errEnough) {
		err = nil
	}
	return result, explain(err)
}

// auditReading writes, before their content is read, an entry for each channel's rows.
func (e *Engine) auditReading(caller admin.Caller, action audit.Action, rows []*projections.Row) error {
	byChannel := map[string][]*projections.Row{}
	for _, row := range rows {
		byChannel[row.Channel] = append(byChannel[row.Channel], row)
	}
	for channel, rows := range byChannel {
		if err := e.recordSeen(entry(caller, action, channel, nil), rows); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) verifyRow(t *trial, row *projections.Row, result *admin.VerifyResult) error {
	content := e.store.Content(row)
	body, err := content.Body()
	var stored routing
	if err == nil {
		stored, err = storedRouting(row, content)
	}
	if t == nil || err != nil {
		result.Skipped++
		return unlessGone(err)
	}
	g := t.run(body, projections.Time(row.Received))
	today := t.routing(&g)
	before, now := stored.outcome(row.Code != "", row.Outcome == event.Filtered), today.outcome(g.outcome == event.Failed, g.outcome == event.Filtered)
	if result.Checked++; before == now && maps.EqualFunc(stored, today, func(a, b [][]byte) bool { return slices.EqualFunc(a, b, bytes.Equal) }) {
		result.Same++
		return nil
	}
	if result.Different++; len(result.Differences) < maxDifferences {
		d := admin.Difference{ID: row.ID, Channel: row.Channel, Summary: "the output differs"}
		if before != now {
			d.Summary = strings.TrimSuffix(fmt.Sprintf("was %s, would be %s: %s", before, now, g.failure.summary), ": ")
		}
		d.Diff = diff("stored", "today", stored.lines(t), today.lines(t))
		result.Differences = append(result.Differences, d)
	}
	return nil
}

// routing is a message's outputs by destination: under "" on a channel that has none.
type routing map[string][][]byte

func storedRouting(row *projections.Row, content *projections.Content) (routing, error) {
	r := routing{}
	for i := range row.Deliveries {
		if d := &row.Deliveries[i]; !d.Replaced && d.Part != event.NoPart {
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

func (t *trial) routing(g *generation) routing {
	r := routing{}
	for _, part := range t.pipeline.kept(g) {
		r[""] = append(r[""], g.parts[part])
	}
	for _, d := range g.deliveries {
		if d.Part != event.NoPart {
			r[d.Destination] = append(r[d.Destination], g.parts[d.Part])
		}
	}
	return r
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
		parts = append(parts, strings.TrimSuffix(counted(len(r[destination]), "output", "outputs")+" for "+destination, " for "))
	}
	return strings.Join(parts, " and ")
}

func (r routing) lines(t *trial) string {
	var b strings.Builder
	for _, destination := range slices.Sorted(maps.Keys(r)) {
		if destination != "" {
			b.WriteString("# for " + destination + "\n")
		}
		b.WriteString(t.lines(r[destination]))
	}
	return b.String()
}

func diff(oldName, newName, old, now string) string {
	if len(old)+len(now) > maxDiffed {
		return ""
	}
	return udiff.Unified(oldName, newName, old, now)
}
