package status

import (
	"context"
	"slices"

	"ebb/engine/place/leftovers"
	"ebb/engine/project"
	"ebb/retention"
)

// addInventory adds to a policy the archives, what sources have set aside, the records' own holds, and what is out of reach.
func (r *Reporter) addInventory(ctx context.Context, p *project.Settings, result *PolicyResult) error {
	l, err := r.Inventory.Archive.List(ctx)
	if err != nil {
		return err
	}
	result.OutOfSight = append(l.Problems(p), r.Inventory.Problems()...)
	if a := result.Archive; a != nil {
		a.Files, a.Missing = len(l.Files), len(l.Missing)
		a.Oldest = l.Oldest(ctx, p)
	}
	for _, rule := range leftovers.Rules(p) {
		if slices.ContainsFunc(result.Folders, func(f FolderPolicy) bool { return f.Name == rule.Name }) {
			continue
		}
		folder := FolderPolicy{
			Name: rule.Name, Dir: p.Where(rule.String()), After: rule.Period(), SetIn: "channel " + rule.Channel,
		}
		if rule.Waits {
			folder.After = retention.Forever
		}
		if rule.Remote == nil {
			survey, _ := retention.Folder{Dir: rule.Dir, After: folder.After}.Survey(ctx, result.At) // it counts what it can reach
			folder.Files = survey.Files
			folder.Oldest = survey.Oldest
			folder.Overdue = survey.Overdue
		}
		if rule.Kept || folder.Files > 0 {
			result.Folders = append(result.Folders, folder)
		}
	}
	totals, err := r.Store.Totals()
	for _, t := range totals {
		result.HeldRecords += int(t.HeldRecords)
	}
	result.Holds += result.HeldRecords
	return err
}
