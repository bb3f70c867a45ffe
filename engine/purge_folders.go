package engine

import (
	"context"
	"sync"

	"ebb/engine/admin"
	"ebb/projections"
	"ebb/retention"
)

// purgeFolders removes a tenant's loose files.
func (p *purge) purgeFolders(ctx context.Context) error {
	for _, folder := range p.e.project().folders() {
		if !folder.TenantDirs || !p.q.reachesFolders() {
			continue
		}
		// The purge holds the maintenance lock already.
		options := retention.Options{DryRun: p.preview, Lock: new(sync.Mutex), FileGate: p.e.fileGate(p.caller, byPurge), Log: p.e.Log}
		report, err := folder.PurgeTenant(ctx, p.q.Tenant, options)
		if err != nil {
			return err
		}
		if p.result.Failed += report.Failed; report.Files+report.Held > 0 {
			g := p.group(folder.Name, p.q.Tenant)
			g.Files, g.Held = g.Files+report.Files, g.Held+report.Held
		}
		if report.Held > 0 {
			holds, err := p.e.currentHolds()
			if err != nil {
				return err
			}
			ids, _ := holds.Matching(projections.Subject{Tenant: p.q.tenant}) // only reading fields can fail
			p.keep(new(verdict), projections.Holding{IDs: ids})
		}
		if report.Skipped != "" {
			p.gap(admin.Unsearched{Channel: folder.Name, Count: 1, Cause: report.Cause})
		}
	}
	return nil
}
