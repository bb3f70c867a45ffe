package engine

import (
	"errors"
	"slices"
	"sync"

	"ebb/engine/admin"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
)

// tagLocks lets one writer at a time decide about a record's key or a request's.
// Writers of other keys go on, and so still share a flush.
type tagLocks struct {
	mu    sync.Mutex
	taken map[keys.Tag]chan struct{}
}

// lock takes all the tags at once, so that two writers cannot each hold what the other needs.
func (l *tagLocks) lock(tags []keys.Tag) (unlock func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		i := slices.IndexFunc(tags, func(tag keys.Tag) bool { return l.taken[tag] != nil })
		if i < 0 {
			break
		}
		free := l.taken[tags[i]]
		l.mu.Unlock()
		<-free
		l.mu.Lock()
	}
	if len(l.taken) == 0 {
		l.taken = make(map[keys.Tag]chan struct{}, len(tags))
	}
	free := make(chan struct{})
	for _, tag := range tags {
		l.taken[tag] = free
	}
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, tag := range tags {
			delete(l.taken, tag)
		}
		close(free)
	}
}

// write is what a put or a patch expects of its record.
type write struct {
	key string
	// base, if not 0, is the version that a patch was applied to.
	base uint64
	// release is set by a patch that nulls the hold field, which leaves no trace in the result.
	release bool
}

// errMoved means that a record changed between being read and being patched.
var errMoved = errors.New("the record changed meanwhile")

func (w *write) check(a *arrival) error {
	if w == nil {
		return nil
	}
	if a.holdSaid = a.holdSaid || w.release; a.secret.Key != w.key {
		return admin.Errorf(admin.Usage, codeBadRecord, "the record's key field differs from the key in the path").WithHint("make them the same")
	}
	return nil
}

// commitLinked is commit for messages whose meaning depends on what is stored:
// a key, a reference, or an Idempotency-Key. For a repeated request it stores
// nothing, and returns the first answer.
func (c *channel) commitLinked(in intake, arrivals []arrival) (repeated []uint64, err error) {
	e := c.e
	var tags []keys.Tag
	for i := range arrivals {
		if a := &arrivals[i]; a.secret.Key != "" {
			a.key = e.store.Tags.Key(c.name, a.secret.Key)
			tags = append(tags, a.key)
		}
	}
	request := in.IdempotencyKey
	if request != "" && len(in.caller.Tenants) > 0 {
		request = in.caller.Actor + " " + request // one tenant's key must not answer for another's
	}
	if request != "" {
		tags = append(tags, e.store.Tags.Request(c.name, request))
	}
	if err := e.store.ExpectLookups(len(tags)); err != nil {
		return nil, err
	}
	defer e.keyed.lock(tags)()
	e.decision.RLock()
	defer e.decision.RUnlock()
	if err := e.store.Applied(); err != nil {
		return nil, err
	}

	if request != "" && len(arrivals) > 0 {
		if repeated, err = e.firstAnswer(tags[len(tags)-1]); repeated != nil || err != nil {
			return repeated, err
		}
		// A message that is not stored counts as taken only once it is sent, so its sender must be able to try again.
		if first := &arrivals[0]; !c.passesThrough() {
			first.secret.Request, first.secret.RequestSize = request, len(arrivals)
			first.sealRow = event.Marshal(&first.secret)
		}
	}
	if err := c.supersede(in, arrivals); err != nil {
		return nil, err
	}
	return nil, c.commit(in, arrivals)
}

func (e *Engine) firstAnswer(request keys.Tag) (ids []uint64, err error) {
	for row, err := range e.store.Linked(request) {
		if err != nil {
			return nil, err
		}
		secret, err := e.store.Secret(row)
		for i := range max(secret.RequestSize, 1) {
			ids = append(ids, row.ID+uint64(i))
		}
		return ids, err
	}
	return nil, nil
}

// supersede decides which version each arrival replaces, and carries the record's own hold over.
func (c *channel) supersede(in intake, arrivals []arrival) error {
	store, latest := c.e.store, make(map[keys.Tag]*arrival, len(arrivals))
	for i := range arrivals {
		a := &arrivals[i]
		if a.secret.Key == "" {
			continue
		}
		var moved, held bool
		if a.follows = latest[a.key]; a.follows != nil {
			moved, held = a.follows.secret.Tenant != a.secret.Tenant, a.follows.secret.Hold
		} else if current, err := store.Current(a.key); err != nil {
			return err
		} else if current != nil {
			a.message.Supersedes, moved, held = current.ID, current.Tenant != c.e.tenantTag(a.secret.Tenant), current.Hold
		}
		if in.write != nil && in.write.base != 0 && in.write.base != a.message.Supersedes {
			return errMoved
		}
		switch {
		case moved && in.Strict:
			return admin.Errorf(admin.Refused, "tenant-conflict", "record %d: its key belongs to another tenant", i+1).
				WithHint("use another key, or delete the record first")
		case moved:
			const cause = "its key belongs to another tenant"
			a.generation = failedGeneration(in.Messages[i], failure{codeBadRecord, cause, cause})
			a.secret.Key, a.follows, a.message.Supersedes = "", nil, 0
			a.sealRow = event.Marshal(&a.secret)
			continue
		case held && !a.holdSaid:
			a.secret.Hold = true
			a.sealRow = event.Marshal(&a.secret)
		}
		a.releases, latest[a.key] = held && !a.secret.Hold, a
	}
	return nil
}

// tenantTag is the zero tag for no tenant, as it is on a row.
func (e *Engine) tenantTag(tenant string) keys.Tag {
	if tenant == "" {
		return keys.Tag{}
	}
	return e.store.Tags.Tenant(tenant)
}

// auditReleases records, in the same commit, the versions that took a record's own hold off.
func (c *channel) auditReleases(tx eventlog.Tx, caller admin.Caller, arrivals []arrival) {
	var ids audit.Ranges
	var tags []string
	settings := c.schema.Load().settings
	for i := range arrivals {
		if a := &arrivals[i]; a.releases {
			ids.Add(a.id)
			tags = append(tags, c.e.fieldTags(c.name, settings.Key, []string{a.secret.Key})...)
		}
	}
	if len(ids) > 0 {
		addEntry(tx, tagged(about(entry(caller, audit.Release, c.name, audit.Detail{"field": audit.Text(settings.Retention.Hold)}), ids), tags))
	}
}
