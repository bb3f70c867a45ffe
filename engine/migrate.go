package engine

import (
	"context"
	"errors"

	"ebb/engine/admin"
	"ebb/eventlog"
	"ebb/eventlog/audit"
)

// A migration takes a locked data folder from one format to the next. The
// format is raised only after it, so it must be able to run twice.
type migration struct {
	from  int
	name  string
	apply func(ctx context.Context, dataDir string) error
}

// migrations has a step from each format before eventlog.Format, in order. Format 1 is the first.
var migrations []migration

// Migrate brings a store that no engine is using to this release's format.
func Migrate(ctx context.Context, dir string, dryRun bool, options Options) (admin.MigrateResult, error) {
	p, err := loadProject(dir)
	if err != nil {
		return admin.MigrateResult{}, err
	}
	result, err := migrate(ctx, logOptions(p, options.withDefaults()), migrations, dryRun)
	if err != nil || dryRun && len(result.Steps) > 0 {
		return result, explain(err) // an older store cannot take this release's entry
	}
	e, err := OpenContext(ctx, dir, options)
	if err != nil {
		return result, err
	}
	return result, errors.Join(e.auditMigration(system(), result), e.Close())
}

func migrate(ctx context.Context, options eventlog.Options, steps []migration, dryRun bool) (admin.MigrateResult, error) {
	result := admin.MigrateResult{DryRun: dryRun, From: eventlog.Format, To: eventlog.Format}
	log, _, err := eventlog.Inspect(options)
	if errors.Is(err, eventlog.ErrNoStore) {
		return result, nil
	} else if err != nil {
		return result, err
	}
	defer log.Close()
	if result.From, err = eventlog.ReadFormat(options.Dir); err != nil {
		return result, err
	}
	for _, step := range steps {
		if step.from < result.From {
			continue
		}
		if result.Steps, result.To = append(result.Steps, step.name), step.from+1; dryRun {
			continue
		}
		if err := step.apply(ctx, options.Dir); err != nil {
			return result, err
		}
		if err := eventlog.WriteFormat(options.Dir, step.from+1); err != nil {
			return result, err
		}
	}
	return result, nil
}

// Migrate implements admin.Service. A store that is open has this release's format.
func (e *Engine) Migrate(_ context.Context, caller admin.Caller, req admin.MigrateRequest) (admin.MigrateResult, error) {
	result := admin.MigrateResult{DryRun: req.DryRun, From: eventlog.Format, To: eventlog.Format}
	return result, e.auditMigration(caller, result)
}

func (e *Engine) auditMigration(caller admin.Caller, r admin.MigrateResult) error {
	return e.record(entry(caller, audit.Migrate, "", audit.Detail{
		"dryRun": audit.Bool(r.DryRun), "from": audit.Int(r.From), "to": audit.Int(r.To), "steps": audit.Int(len(r.Steps)),
	}))
}
