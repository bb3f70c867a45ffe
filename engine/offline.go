package engine

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"

	"ebb/engine/access"
	"ebb/engine/config"
	"ebb/engine/fault"
	"ebb/engine/hooks"
	"ebb/engine/lookup"
	"ebb/engine/maintain"
	"ebb/engine/pipeline"
	"ebb/engine/project"
)

// Validate checks a project's settings, keys and scripts. It touches no data. A connection that lacks what only a
// trial can tell, such as a host key, passes, and is left in the project's Unset.
func Validate(dir string) (*config.Project, error) {
	p, err := project.Load(dir)
	if err != nil {
		return nil, err
	}
	rest := *p.Project
	rest.Unset = slices.DeleteFunc(slices.Clone(p.Unset), func(e *config.Error) bool { return e.Code == config.CodeUntried })
	if err := rest.Ready(); err != nil {
		return nil, err
	}
	all := slices.Clone(p.Hooks)
	lookups := new(lookup.Service)
	for _, c := range p.Channels {
		if _, err := pipeline.Load(p.Project, c, lookups); err != nil {
			return nil, err
		}
		all = append(all, c.Hooks...)
	}
	group := hooks.NewGroup(p.Project, all, slog.New(slog.DiscardHandler))
	defer group.Close()
	_, err = group.Hooks()
	return p.Project, err
}

func offline(dir string, options Options) (maintain.Offline, error) {
	p, err := project.Load(dir)
	options = options.withDefaults()
	return maintain.Offline{Settings: p, Logger: options.Log, Progress: options.Progress, Now: options.Now}, err
}

// Check reads a store that no engine is using, however damaged, and changes nothing.
func Check(ctx context.Context, dir string, options Options) (maintain.CheckResult, error) {
	stopped, err := offline(dir, options)
	if err != nil {
		return maintain.CheckResult{}, err
	}
	return stopped.Check(ctx)
}

// Restore fills an empty data folder from a backup. erasures, if not nil, is a newer audit export.
func Restore(ctx context.Context, dir string, backup, erasures io.Reader, options Options) (maintain.RestoreResult, error) {
	stopped, err := offline(dir, options)
	if err != nil {
		return maintain.RestoreResult{}, err
	}
	return stopped.Restore(ctx, backup, erasures)
}

// Salvage makes a new log from all that is whole in a damaged one, and opens it once.
func Salvage(ctx context.Context, dir string, options Options) (maintain.SalvageResult, error) {
	stopped, err := offline(dir, options)
	if err != nil {
		return maintain.SalvageResult{}, err
	}
	result, err := stopped.Salvage(ctx)
	if err != nil || result.SetAside == "" {
		return result, fault.Explain(err)
	}
	result.SetAside = project.Relative(stopped.Settings.Project, result.SetAside)
	e, err := Open(ctx, dir, options)
	if err != nil {
		return result, err
	}
	result.Messages, err = e.store.CountRows()
	return result, errors.Join(err, e.Close())
}

// Migrate brings a store that no engine is using to this release's format, and audits that.
func Migrate(ctx context.Context, dir string, dryRun bool, options Options) (maintain.MigrateResult, error) {
	stopped, err := offline(dir, options)
	if err != nil {
		return maintain.MigrateResult{}, err
	}
	result, err := stopped.Migrate(ctx, maintain.Migrations, dryRun)
	if err != nil || dryRun && len(result.Steps) > 0 {
		return result, fault.Explain(err) // an older store cannot take this release's entry
	}
	e, err := Open(ctx, dir, options)
	if err != nil {
		return result, err
	}
	return result, errors.Join(e.Service.RecordMigration(access.System(), result), e.Close())
}

// ForwardedAudit opens the project's own copy of the audit log, as the erasures of a restore that was given none.
func ForwardedAudit(dir string, options Options) (entries io.ReadCloser, path string, err error) {
	stopped, err := offline(dir, options)
	if err != nil {
		return nil, "", err
	}
	return stopped.Forwarded()
}
