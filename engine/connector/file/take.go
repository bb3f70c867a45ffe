package file

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"ebb/engine/connection/filesystem"
	"ebb/engine/connector"
	"ebb/eventlog/crash"
	"ebb/eventlog/disk"
)

const (
	batchMessages = 512
	batchBytes    = 4 << 20

	// Each try to remove a file that stayed reads it again, so the tries are a second apart for each megabyte.
	rereadPerSecond = 1 << 20

	processedFolder = "processed"
	refusedFolder   = "refused"
)

func full(messages, size int) bool { return messages >= batchMessages || size >= batchBytes }

// read adds a file's messages to the batch, from where its cursor left off. It returns only errors of
// the store or the server: a file that cannot be read must not hold up the others.
//
// A file that was read before is read again from its start, since only its content shows that it is the same file.
func (p *pass) read(e *entry) (err error) {
	identity := p.identity(e)
	if !e.stored && !p.options.DryRun {
		if e.progress, err = p.storedProgress(identity); err != nil {
			return err
		}
	}
	if err := p.readRest(e, identity); !errors.Is(err, errOtherContent) {
		return err
	}
	if !p.options.DryRun {
		if err := p.options.Receiver.Forget(cursorNames(identity)); err != nil {
			return err
		}
	}
	*e = entry{Info: e.Info, readyAt: e.readyAt}
	delete(p.ahead, e)
	return p.readRest(e, identity)
}

var errOtherContent = errors.New("the file does not start with the messages that were taken from it")

func (p *pass) readRest(e *entry, identity string) error {
	f, err := p.open(e)
	if err != nil {
		return p.cannotRead(err)
	}
	defer f.Close()
	if !e.declined {
		e.refusal = "" // reading finds it again, unless the content is another
	}
	var (
		held       [][]byte // read, but not yet known to come from an unchanged file
		digests    []digest // for each of held
		soFar      digest
		size, seen int
	)
	in := &faultReader{File: f}
	release := func() bool {
		now, err := f.Info()
		in.err = cmp.Or(in.err, err)
		if in.err != nil {
			return false
		}
		if !now.Same(e.Info) {
			p.wait(e.Name, time.Now())
			return false
		}
		if len(held) > 0 {
			p.batch.Messages = append(p.batch.Messages, held...)
			p.batch.Sources = append(p.batch.Sources, slices.Repeat([]string{e.Name}, len(held))...)
			p.digests = append(p.digests, digests...)
			p.size += size
			p.advances = append(p.advances, advance{e, identity, seen, len(p.batch.Messages)})
		}
		held, digests, size = held[:0], digests[:0], 0
		return true
	}
	note := func(text string) { p.options.Log.Warn("source file: "+text, "dir", p.where) }
	for message, err := range p.options.Format.Split(in, p.options.MaxMessage, note) {
		if in.err != nil {
			break
		}
		// A bad record comes with its bytes, and is kept as a failed message.
		if err != nil && len(message) == 0 {
			e.refusal = err.Error()
			continue
		}
		seen++
		soFar = soFar.with(message)
		if seen == e.taken && e.fingerprint != 0 && e.fingerprint != p.fingerprint(identity, soFar) {
			return errOtherContent
		}
		if seen <= e.taken {
			continue
		}
		held = append(held, message)
		digests = append(digests, soFar)
		size += len(message)
		if full(len(held), size) {
			if !release() {
				return p.cannotRead(in.err)
			}
			if err := p.flush(); err != nil {
				return err
			}
			if err := p.ctx.Err(); err != nil {
				return err
			}
		}
	}
	if in.err != nil || !release() {
		return p.cannotRead(in.err)
	}
	if seen < e.taken {
		return errOtherContent
	}
	p.finished = append(p.finished, e)
	return nil
}

// faultReader tells a file that cannot be read from one whose content is at fault.
type faultReader struct {
	File
	err error
}

func (r *faultReader) Read(p []byte) (int, error) {
	n, err := r.File.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

func (r *faultReader) Seek(offset int64, whence int) (int64, error) {
	at, err := r.File.Seek(offset, whence)
	r.err = cmp.Or(r.err, err)
	return at, err
}

// advance is how far a file will have been taken once the batch is stored.
type advance struct {
	file     *entry
	identity string
	taken    int
	end      int // where its messages end in the batch
}

// progressAt is how far an advance has come once the batch is stored up to an index.
func (p *pass) progressAt(a advance, to int) progress {
	end := min(a.end, to)
	return progress{a.taken - (a.end - end), p.fingerprint(a.identity, p.digests[end-1])}
}

// cursorsAt returns how far each file has been taken once the batch's messages from one index up to another are stored.
func (p *pass) cursorsAt(from, to int) (cursors []connector.Cursor) {
	start := 0
	for _, a := range p.advances {
		if start < to && a.end > from && !p.options.DryRun && !a.file.declined {
			cursors = append(cursors, p.progressAt(a, to).cursors(a.identity)...)
		}
		start = a.end
	}
	return cursors
}

// decline marks the files of the messages that did not go through, so that they are set aside.
func (p *pass) decline(refusals []*connector.Refusal) {
	start := 0
	for _, a := range p.advances {
		for _, r := range refusals[start:a.end] {
			if r != nil {
				a.file.refusal, a.file.declined = r.Message, true
			}
		}
		start = a.end
	}
}

// flush stores the batch with its cursors, removes the files that are finished, syncs the folder, and
// forgets their cursors. While a file can still be there after a stop, so is its cursor.
func (p *pass) flush() error {
	if len(p.batch.Messages) > 0 {
		p.batch.Cursors = p.cursorsAt(0, len(p.batch.Messages))
		p.batch.CursorsAt = p.cursorsAt
		_, err := p.options.Receiver.Receive(p.work, p.batch)
		if declined, ok := errors.AsType[*connector.Declined](err); ok {
			p.decline(declined.Refusals)
		} else if err != nil {
			return err
		}
		crash.At("source.committed")
		p.stored += len(p.batch.Messages)
	}
	for _, a := range p.advances {
		a.file.progress = p.progressAt(a, a.end)
	}
	for _, e := range p.finished {
		if !e.stored && e.refusal != "" {
			p.options.Log.Warn("a source file was refused, in whole or in part",
				"dir", p.where, "taken", e.taken, "cause", e.refusal)
		}
		e.stored = true
		p.lastRefusal = cmp.Or(e.refusal, p.lastRefusal)
	}
	finished := p.finished
	p.unstored = unstored{}
	if p.options.DryRun {
		return nil
	}
	p.removeAll(finished)
	return p.forget()
}

func (p *pass) removeAll(finished []*entry) {
	failures := make([]error, len(finished))
	p.atOnce(len(finished), func(i int) { failures[i] = p.remove(finished[i]) })
	for i, e := range finished {
		switch err := failures[i]; {
		case errors.Is(err, filesystem.ErrChanged):
			p.wait(e.Name, time.Now()) // it is taken in its turn
		case err != nil:
			e.unremovable = fmt.Errorf("cannot remove a file from %s: %w; its messages are stored and will not be "+
				"taken again; let Ebb write to the folder", p.where, disk.WithoutPath(err))
			e.retryAt = time.Now().Add(time.Duration(e.Size/rereadPerSecond) * time.Second)
			p.unremovable = e.unremovable
			continue
		case p.asideFolder(e) != "":
			p.unsynced[p.asideFolder(e)] = true
		}
		delete(p.known, e.Name)
		p.release(e)
	}
}

// asideFolder is where a finished file is moved to, or "" if it is removed.
func (p *pass) asideFolder(e *entry) string {
	switch {
	case e.refusal != "":
		return p.path(refusedFolder)
	case p.settings.KeepProcessed:
		return p.path(processedFolder)
	}
	return ""
}

// remove changes nothing in the pass, so that several can run at once.
func (p *pass) remove(e *entry) error {
	files := p.fs
	if conditional, ok := files.(filesystem.Conditional); ok {
		files = conditional.Only(e.Info)
	}
	now, err := p.fs.Stat(p.work, p.path(e.Name))
	dir := p.asideFolder(e)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !now.Same(e.Info):
		return filesystem.ErrChanged
	case dir == "":
		return files.Remove(p.work, p.path(e.Name))
	}
	if err := p.fs.MkdirAll(p.work, dir); err != nil {
		return err
	}
	moved, err := move(p.work, files, p.path(e.Name), dir, e.Name)
	if err != nil {
		return err
	}
	// Its retention clock starts now, however old the sender's file was.
	setModified(p.fs, moved, time.Now())
	return nil
}

func (p *pass) forget() error {
	// A moved file's new name is synced before the loss of its old one.
	for dir := range p.unsynced {
		if err := p.fs.Sync(p.work, dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		delete(p.unsynced, dir)
	}
	if len(p.gone) == 0 {
		return nil
	}
	if err := p.fs.Sync(p.work, p.settings.Dir); err != nil {
		return err
	}
	crash.At("source.removed")
	if err := p.options.Receiver.Forget(p.gone); err != nil {
		return err
	}
	p.gone = nil
	return nil
}

// checkRefused reads the folder itself, so the alarm outlasts a restart and ends when the files are dealt with.
func (p *pass) checkRefused() {
	dir := p.path(refusedFolder)
	files, err := p.fs.List(p.work, dir)
	if unlessAbsent(err) != nil {
		return // the files may still be there
	}
	files = slices.DeleteFunc(files, func(f Info) bool { return ignored(f.Name) })
	if len(files) == 0 {
		p.alarm(connector.AlarmRefused, nil)
		return
	}
	cause := "the log has each cause"
	if p.lastRefusal != "" {
		cause = "the last: " + p.lastRefusal
	}
	p.alarm(connector.AlarmRefused, fmt.Errorf("%d file(s) in %s could not be taken whole (%s); nothing of a batch that "+
		"is cut short was taken, and of any other file all but the messages at fault; send what is missing, then remove them",
		len(files), where(p.settings.Remote, dir), cause))
}
