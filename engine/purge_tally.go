package engine

import (
	"maps"
	"slices"

	"ebb/engine/admin"
	"ebb/eventlog/audit"
	"ebb/projections"
)

// unreachable is what neither a sweep nor a purge can remove.
var unreachable = []string{
	"files that a file destination wrote",
	"files that a file source keeps in processed/ or refused/",
	"backups, snapshots and copies of the data folder or of archives",
	"downstream systems that were sent the messages",
	"the audit log's keyed tags of the values that were searched for, viewed, held or purged",
}

// verdict is what a purge makes of one message.
type verdict struct {
	group                       *admin.PurgeGroup
	stored, held, pending, gone bool
	// version is set if it matches only as an older version of a record that does.
	version bool
}

func (v *verdict) goes() bool { return !v.held && !v.pending }

func (p *purge) keep(v *verdict, holding projections.Holding) {
	v.held = v.held || holding.Any()
	for _, id := range holding.IDs {
		p.holds[id] = true
	}
}

func (p *purge) group(channel, tenant string) *admin.PurgeGroup {
	key := [2]string{channel, tenant}
	if p.groups[key] == nil {
		p.groups[key] = &admin.PurgeGroup{Channel: channel, Tenant: tenant}
	}
	return p.groups[key]
}

func (p *purge) gap(gap admin.Unsearched) {
	p.result.Gaps, p.result.Unsearched = append(p.result.Gaps, gap), p.result.Unsearched+gap.Count
}

func (p *purge) tally() {
	r := &p.result
	for _, id := range slices.Sorted(maps.Keys(p.verdicts)) {
		switch v := p.verdicts[id]; {
		case v.held:
			v.group.Held++
			p.held.Add(id)
		case v.pending:
			v.group.Pending++
		case v.gone || p.preview:
			v.group.Deleted++
			p.deleted.Add(id)
		default:
			r.Failed++
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(p.groups), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		g := p.groups[key]
		r.Groups, r.Deleted, r.Held, r.Pending, r.Files = append(r.Groups, *g), r.Deleted+g.Deleted, r.Held+g.Held, r.Pending+g.Pending, r.Files+g.Files
	}
	r.Holds = slices.Sorted(maps.Keys(p.holds))
}

// conclude makes the purge's audit entry, and its receipt but for the entry's id and the signature.
func (p *purge) conclude() audit.Entry {
	r := &p.result
	done := p.q.entry(p.caller, audit.Purge, audit.Detail{
		"reason": audit.Text(p.began.Reason), "before": audit.Int(p.began.Before), "includePending": audit.Bool(p.began.IncludePending),
		"deleted": audit.Int(r.Deleted), "held": audit.Int(r.Held), "pending": audit.Int(r.Pending), "failed": audit.Int(r.Failed),
		"unsearched": audit.Int(r.Unsearched), "archivesRewritten": audit.Int(r.ArchivesRewritten), "files": audit.Int(r.Files),
	})
	maps.Copy(done.Detail, p.batchDetail())
	if r.Held > 0 && r.Deleted+r.Files == 0 {
		done.Outcome, done.Detail["code"] = audit.Refused, audit.Text(codeHeld)
	}
	r.Receipt = &audit.Receipt{
		At: p.e.Now().UTC(), Actor: done.Actor, Reason: p.began.Reason,
		Selector: audit.Selector{Channel: p.q.Channel, Message: p.q.Message, Tags: done.Detail.Tags()},
		Deleted:  audit.Messages{IDs: p.deleted}, Held: audit.Held{Count: r.Held, IDs: p.held, Holds: r.Holds},
		Pending: r.Pending, Failed: r.Failed, Unsearched: r.Unsearched, ArchivesRewritten: r.ArchivesRewritten, Files: r.Files, Unreachable: unreachable,
	}
	return done
}
