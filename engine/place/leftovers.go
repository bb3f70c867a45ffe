package place

import (
	"cmp"
	"context"
	"os"
	"path"
	"slices"
	"time"

	"ebb/engine/config"
	"ebb/engine/connector/file"
	"ebb/engine/deletion"
	"ebb/engine/project"
	"ebb/eventlog/audit"
	"ebb/projections"
	"ebb/retention"
)

// Leftovers is the files that sources have set aside in processed/ and refused/. They hold messages in the clear,
// so their channel's clocks, holds and purges apply to each message in them.
type Leftovers struct {
	Store    *projections.Store
	Settings *project.Tracker
	Deleter  *deletion.Deleter
}

// LeftoverRule is one such folder, with the clock that its files are on.
type LeftoverRule struct {
	file.Leftovers
	// Name is "CHANNEL/processed" or "CHANNEL/refused", unless an item of `folders:` names the folder.
	Name    string
	Channel string
	Rule    retention.Rule
	// Waits is set in a store that an earlier release wrote, until `ebb retention --accept`.
	Waits bool
}

// Period is how long the folder keeps a file, for a tenant with no period of its own.
func (r LeftoverRule) Period() retention.Period {
	if r.Refused {
		return cmp.Or(r.Rule.Failed, retention.Forever)
	}
	if row := cmp.Or(r.Rule.Metadata, r.Rule.After, retention.Forever); !r.Rule.Content.Finite() || row < r.Rule.Content {
		return row
	}
	return r.Rule.Content
}

func leftoversOf(c *config.Channel) []file.Leftovers {
	if c.Source == nil {
		return nil
	}
	if source, ok := c.Source.Settings.(file.SourceSettings); ok {
		return source.Leftovers()
	}
	return nil
}

// LeftoverRules returns the folders of every file source.
func LeftoverRules(p *project.Settings) (rules []LeftoverRule) {
	for _, c := range p.Channels {
		for _, folder := range leftoversOf(c) {
			r := LeftoverRule{Leftovers: folder, Name: c.Name + "/" + path.Base(folder.Dir), Channel: c.Name, Rule: c.Retention}
			r.Waits = slices.Contains(p.Waiting, leftoversWait(c.Name))
			for _, named := range p.Folders {
				if folder.Remote == nil && sameFolder(named.Dir, folder.Dir) {
					r.Name, r.Waits = named.Name, false
					r.Rule = retention.Rule{Metadata: named.After, Failed: named.After, Hold: c.Retention.Hold}
				}
			}
			rules = append(rules, r)
		}
	}
	return rules
}

func sameFolder(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return a == b || first != nil && second != nil && os.SameFile(first, second)
}

// looseFolders returns the items of `folders:` but those that only set the period of a source's leftovers.
func looseFolders(p *project.Settings) []retention.Folder {
	leftovers := LeftoverRules(p)
	return slices.DeleteFunc(p.LooseFolders(), func(f retention.Folder) bool {
		return slices.ContainsFunc(leftovers, func(r LeftoverRule) bool { return r.Name == f.Name })
	})
}

func init() { project.AddGuard(guardLeftovers) }

func leftoversWait(channel string) project.Waiting {
	return project.Waiting{Name: channel, Code: project.RuleWaiting, Change: "this release also deletes, on the channel's clocks, the files in processed/ and refused/"}
}

// guardLeftovers keeps an upgrade from deleting files that the earlier release kept for ever.
func guardLeftovers(p *config.Project, l *project.Ledger) {
	for _, c := range p.Channels {
		key, waits := "leftovers/"+c.Name, false
		if !l.Recorded(key, &waits) {
			if waits = l.Predates(c.Name) && slices.ContainsFunc(leftoversOf(c), func(f file.Leftovers) bool { return wouldExpire(c, f) }); !waits {
				continue
			}
		}
		waits = waits && !l.Accepted(c.Name)
		l.Record(key, waits)
		if waits {
			l.Wait(leftoversWait(c.Name))
		}
	}
}

func wouldExpire(c *config.Channel, folder file.Leftovers) bool {
	entries, _ := os.ReadDir(folder.Dir)
	inUse := folder.Kept || len(entries) > 0
	return inUse || folder.Refused && c.Retention.Failed.Finite()
}

// Describe implements Place. A folder on another machine cannot be seen to be empty, so it counts only if files are kept there.
func (*Leftovers) Describe(p *project.Settings) (infos []Info) {
	for _, r := range LeftoverRules(p) {
		info := Info{Name: r.Channel + "/" + path.Base(r.Dir), Kind: KindLeftovers, Where: p.Where(r.Dir)}
		if r.Remote != nil {
			info.Kind, info.Where = KindRemoteLeftovers, r.String()
		}
		if r.Remote == nil || r.Kept {
			infos = append(infos, info)
		}
	}
	return infos
}

// Find implements Place. A file says nothing about a stored message, so files are searched as they are changed.
func (*Leftovers) Find(context.Context, *Purge) error { return nil }

// Remove implements Place. It takes the matching messages out of each file, and must come before their rows go.
func (l *Leftovers) Remove(ctx context.Context, p *Purge) error {
	return l.search(ctx, p, func(taking *leftoverPurge) leftoverChooser { return taking })
}

// search takes a purge's selector through every folder in its reach.
func (l *Leftovers) search(ctx context.Context, p *Purge, chooser func(*leftoverPurge) leftoverChooser) error {
	settings := l.Settings.Current()
	reportSourceVersions(ctx, p, settings)
	for _, r := range LeftoverRules(settings) {
		if cmp.Or(p.Query.Channel, r.Channel) != r.Channel {
			continue
		}
		taking := &leftoverPurge{Purge: p, rule: r, now: l.Deleter.Now()}
		batch := deletion.Batch{Caller: p.Caller, Reason: deletion.ByPurge, Detail: p.BatchDetail()}
		pass := &leftoverPass{Leftovers: l, rule: r, schema: settings.Schema(r.Channel), batch: batch, dryRun: p.Preview, choose: chooser(taking)}
		err := pass.run(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			p.CannotSearch(r.Name, KindLeftovers, 1, "the folder could not be searched: "+err.Error())
			p.await("the folder " + r.Name)
		}
		if pass.listed > 0 || r.Kept {
			taking.answer(pass)
		}
		// A later run of the purge searches the folder again. That is safe, since it passes over newer files.
		if err := (Answers{Log: l.Deleter.Log, Store: l.Store}).addEarlier(p, r.Name, KindLeftovers); err != nil {
			return err
		}
	}
	return nil
}

// leftoverPurge chooses the messages that a purge picks.
type leftoverPurge struct {
	*Purge
	rule LeftoverRule
	now  time.Time
	// stored has the verdicts on the channel's stored messages, by the fingerprints of their bodies.
	stored                       map[uint64][]*verdict
	unsearched, untied, withheld int
}

// opens passes over a file that was set aside well after the purge began, as messages that came later are left too.
func (t *leftoverPurge) opens(modified time.Time) bool {
	began := projections.Time(t.Began.At)
	return began.IsZero() || modified.Before(began.Add(time.Minute)) || modified.After(t.now)
}

func (t *leftoverPurge) takes(m *leftoverMessage, _ time.Time) (bool, error) {
	q := t.Query
	same, err := t.storedAs(m)
	if err != nil {
		return false, err
	}
	for _, v := range same {
		if v.held {
			t.withheld++
			return false, nil
		}
	}
	wholeChannel := q.Message == 0 && q.Tenant == "" && len(q.Where) == 0
	switch {
	case len(same) > 0, wholeChannel, q.Picks(&m.row, &m.reading):
		return true, nil
	case q.CannotSearch(&m.row):
		t.unsearched++
	case q.Tenant != "" && m.reading.Secret.Tenant == "":
		t.untied++
	}
	return false, nil
}

// storedAs returns the verdicts on the stored messages that have the same bytes.
func (t *leftoverPurge) storedAs(m *leftoverMessage) ([]*verdict, error) {
	if t.stored == nil {
		t.stored = map[uint64][]*verdict{}
		for id, v := range t.verdicts {
			if !v.stored || v.group.Channel != t.rule.Channel {
				continue
			}
			if row, err := t.store.Row(id); err != nil {
				return nil, err
			} else if row != nil {
				t.stored[row.Print] = append(t.stored[row.Print], v)
			}
		}
	}
	return t.stored[t.store.Tags.Print(t.rule.Channel, m.hash[:])], nil
}

func (t *leftoverPurge) answer(pass *leftoverPass) {
	name := t.rule.Name
	answer := t.Answer(name, KindLeftovers)
	answer.Erased = pass.messages
	answer.Held = pass.held + t.withheld
	answer.Failed = pass.failed
	answer.Untied = t.untied
	t.KeptBy(pass.holds)
	if t.unsearched > 0 {
		t.CannotSearch(name, KindLeftovers, t.unsearched, "files or messages that were set aside do not parse, or their channel lacks the field")
	}
	if pass.unread > 0 {
		t.CannotSearch(name, KindLeftovers, pass.unread, "files that were set aside cannot be read: "+pass.cause.Error())
	} else if pass.failed > 0 {
		answer.Notes = append(answer.Notes, "files that were set aside cannot be changed: "+pass.cause.Error())
	}
}

// Expire implements Place. A file in processed/ goes with its messages' content, and one in refused/ as a failed message does.
func (l *Leftovers) Expire(ctx context.Context, s *Sweep) error {
	settings := s.Rules.Project
	for _, r := range LeftoverRules(settings) {
		expiry := leftoverExpiry{r, s.Report.At}
		if r.Waits || !expiry.opens(time.Unix(0, 0)) {
			continue
		}
		batch := deletion.Batch{Caller: s.Caller, Reason: deletion.ByRetention, Detail: audit.Detail{}}
		pass := &leftoverPass{Leftovers: l, rule: r, schema: settings.Schema(r.Channel), batch: batch, dryRun: s.Report.DryRun, choose: expiry}
		pass.archives = r.Refused && settings.Archive != nil
		pass.lock = l.Deleter.Maintain
		err := pass.run(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		report := retention.FolderReport{
			Name: r.Name, Files: pass.files, Bytes: pass.bytes, Held: pass.held, Failed: pass.failed + pass.unread, Before: r.Period().Cutoff(s.Report.At),
		}
		if err != nil {
			report.Skip = retention.Skip{Skipped: retention.CodeFolder, Cause: err.Error()}
		}
		if cause := cmp.Or(err, pass.cause); cause != nil {
			s.Logger.Warn("retention-failed", "folder", r.Name, "error", cause)
		}
		if pass.listed > 0 || err != nil {
			s.Report.Add(retention.Report{Folders: []retention.FolderReport{report}})
		}
	}
	return nil
}

// leftoverExpiry chooses the messages whose clocks have run out.
type leftoverExpiry struct {
	LeftoverRule
	now time.Time
}

// opens passes over a file that is too young for any tenant.
func (x leftoverExpiry) opens(modified time.Time) bool {
	steps := []retention.Step{retention.DropContent, retention.DeleteRow}
	if x.Refused {
		steps = []retention.Step{retention.DeleteFailed}
	} else if x.Rule.Field != "" {
		return true
	}
	return slices.ContainsFunc(steps, func(step retention.Step) bool { return modified.Before(x.Rule.Horizon(step, x.now)) })
}

func (x leftoverExpiry) takes(m *leftoverMessage, modified time.Time) (bool, error) {
	message := retention.Message{Status: retention.Delivered, LastActive: modified, Tenant: m.reading.Secret.Tenant}
	if clock := m.reading.Secret.Clock; clock != nil {
		message.Clock = time.UnixMilli(*clock)
	}
	if x.Refused {
		message.Status = retention.Failed
	}
	tenants := []string{message.Tenant}
	// It may be any tenant's if it does not parse, or if the rule knows some tenant only by a tag.
	for tenant := range x.Rule.Tenants {
		if m.row.Unparsed || projections.IsTenantAlias(tenant) {
			tenants = append(tenants, tenant)
		}
	}
	for _, message.Tenant = range tenants {
		if x.Rule.Due(message, x.now) == retention.Keep {
			return false, nil
		}
	}
	return true, nil
}
