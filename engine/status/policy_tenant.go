package status

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"ebb/engine/access"
	"ebb/engine/config"
	"ebb/engine/place/table"
	"ebb/engine/project"
	"ebb/engine/search"
	"ebb/eventlog/audit"
	"ebb/projections"
	"ebb/retention"
)

// narrowToTenant leaves in a policy only one tenant's periods and data, once that is audited.
func (r *Reporter) narrowToTenant(ctx context.Context, caller access.Caller, tenant string, result *PolicyResult) error {
	selector := search.Selector{Tenant: tenant}
	q, err := r.Finder.Everywhere(caller, selector.Stored())
	if err != nil {
		return r.Auditor.Refuse(r.Finder.RefusedEntry(caller, audit.Search, selector), err)
	}
	if err := r.Auditor.Record(q.Entry(caller, audit.Search, audit.Detail{"policy": audit.Bool(true)})); err != nil {
		return err
	}
	rules, err := r.Settings.Rules()
	if err != nil {
		return err
	}
	result.Tenant = tenant
	var own []ChannelPolicy
	for _, c := range result.Channels {
		if s := table.Named(rules.Project.Project, c.Name); s != nil && s.Tenant != "" {
			own = append(own, c) // it was counted for the tenant alone
		} else if r.Store.Defined(c.Name).Tenant == "" {
			result.Untied = append(result.Untied, c.Name)
		} else {
			own = append(own, r.tenantRule(c, tenant, rules.Project.Archive))
		}
	}
	result.Channels = own
	covering, err := r.countTenantRows(ctx, caller, q, rules, result)
	if err != nil {
		return err
	}
	archived, err := r.Archive.Count(ctx, q, caller.Progress)
	if err != nil {
		return err
	}
	maps.Copy(covering, archived.Holds)
	for _, id := range r.Tables.HoldsOn(ctx, caller, q) {
		covering[id] = true
	}
	result.Holds = len(covering) + result.HeldRecords
	for i := range result.Channels {
		result.Channels[i].Archived = archived.Messages[result.Channels[i].Name]
	}
	if a := result.Archive; a != nil {
		a.Files, a.Oldest = archived.Files, archived.Oldest
		a.Unsearched = len(archived.Gaps)
	}
	return surveyTenantFolders(ctx, rules.Project, result)
}

// tenantRule is a channel's policy as it applies to one tenant, with nothing counted yet.
func (r *Reporter) tenantRule(c ChannelPolicy, tenant string, archive *config.Archive) ChannelPolicy {
	rule := c.Rule
	own := cmp.Or(rule.Tenants[tenant], rule.Tenants[r.Store.TenantAlias(tenant)])
	rule.Tenants = nil
	switch {
	case own == 0:
		delete(c.SetIn, "tenants")
	case rule.Field != "":
		rule.After = own
	default:
		rule.Metadata = own
	}
	return ChannelPolicy{
		Name: c.Name, Removed: c.Removed, Rule: rule, Summary: inWords(rule, config.Storage(c.Storage)),
		Lifetime: lifetime(rule, archive),
		SetIn:    c.SetIn, Storage: c.Storage, ReferencedBy: c.ReferencedBy,
	}
}

// countTenantRows counts the tenant's stored messages, and returns the holds that name it or cover any of them.
func (r *Reporter) countTenantRows(
	ctx context.Context, caller access.Caller, q *search.Query, rules *project.Rules, result *PolicyResult,
) (map[uint64]bool, error) {
	holds, err := r.Store.CurrentHolds()
	if err != nil {
		return nil, err
	}
	covering := map[uint64]bool{}
	for id, s := range holds.Selectors() {
		if s.Tenant == result.Tenant {
			covering[id] = true
		}
	}
	reader := rules.Reader(r.Store)
	totals := make([]projections.Totals, len(result.Channels))
	q.Filter.Hidden = true
	result.HeldRecords = 0
	for row, err := range q.Rows(ctx, caller.Progress) {
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(result.Channels, func(c ChannelPolicy) bool { return c.Name == row.Channel })
		if i < 0 {
			continue
		}
		holding, err := holds.On(row)
		if err != nil {
			return nil, err
		}
		for _, id := range holding.IDs {
			covering[id] = true
		}
		if row.Hold && row.Superseded == 0 {
			result.HeldRecords++
		}
		if !row.Hidden() {
			totals[i].ByStatus[row.Status()]++
		}
		if err := countRow(&result.Channels[i], reader, row, holds, result.At); err != nil {
			return nil, err
		}
	}
	for i := range result.Channels {
		if result.Channels[i].Table == nil {
			result.Channels[i].Counts = counts(totals[i])
		}
	}
	return covering, nil
}

// countRow adds a row to what a channel's policy says is oldest, overdue and held.
func countRow(
	c *ChannelPolicy, reader *projections.Retention, row *projections.Row, holds *projections.Holds, now time.Time,
) error {
	c.Oldest = earlier(c.Oldest, projections.Time(row.Received))
	if row.Dropped == 0 {
		c.OldestContent = earlier(c.OldestContent, projections.Time(row.Received))
	}
	since := reader.Outlook(row, now).OverdueSince
	_, verdict, err := reader.Due(row, holds, now)
	switch {
	case since.IsZero() || verdict == retention.Referenced:
	case verdict == retention.Held:
		c.Overdue++
		c.Held++
	default:
		c.Overdue++
		c.OldestOverdue = earlier(c.OldestOverdue, since)
	}
	return err
}

// surveyTenantFolders counts the tenant's subfolder of each folder that has one for each tenant.
func surveyTenantFolders(ctx context.Context, p *project.Settings, result *PolicyResult) error {
	all, folders := result.Folders, p.LooseFolders()
	result.Folders = nil
	for _, f := range all {
		if slices.ContainsFunc(p.RemoteFolders, func(remote config.Folder) bool { return remote.Name == f.Name && remote.TenantDirs }) {
			result.Folders = append(result.Folders, f) // it was counted for the tenant alone
			continue
		}
		i := slices.IndexFunc(folders, func(folder retention.Folder) bool { return folder.Name == f.Name && folder.TenantDirs })
		if i < 0 {
			result.Untied = append(result.Untied, f.Name)
			continue
		}
		// The name is compared before it is joined to a path, so ".." finds nothing.
		var survey retention.FolderSurvey
		entries, err := os.ReadDir(folders[i].Dir)
		if slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.IsDir() && e.Name() == result.Tenant }) {
			survey, err = retention.Folder{
				Dir: filepath.Join(folders[i].Dir, result.Tenant), After: f.After,
			}.Survey(ctx, result.At)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		f.Files, f.Overdue = survey.Files, survey.Overdue
		f.Oldest = survey.Oldest
		result.Folders = append(result.Folders, f)
	}
	return nil
}
