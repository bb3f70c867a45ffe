package leftovers

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"ebb/archive"
	"ebb/engine/connector/file"
	"ebb/engine/deletion"
	"ebb/engine/place"
	"ebb/engine/project"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
	"ebb/retention"
)

const (
	// maxFile is the largest file that is read. A larger one is kept, and reported.
	maxFile = 512 << 20
	// batchBytes is about how much is read for one audit entry.
	batchBytes = 16 << 20
)

// chooser is what a purge or a sweep wants taken out of a folder.
type chooser interface {
	// opens reports whether a file of that age need be read at all.
	opens(modified time.Time) bool
	takes(m *message, modified time.Time) (bool, error)
}

// folderPass takes messages out of the files of one folder, and removes each file that has none left.
type folderPass struct {
	*Leftovers
	rule   Rule
	schema *project.Schema
	choose chooser
	// only, if it is set, leaves out the files for which it is false.
	only   func(file.Info) bool
	batch  deletion.Batch
	dryRun bool
	// archives is set if what goes must be archived first.
	archives bool
	// lock runs a batch inside Maintain. It is nil if the caller is there already.
	lock func(func() error) error

	folder *file.LeftoverFolder
	// listed, files, shortened and unread count files; messages, held and failed count messages.
	// shortened is those of files that keep some messages.
	listed, files, shortened, unread int
	messages, held, failed           int
	bytes                            int64
	holds                            []uint64
	// cause is why the last file could not be read or changed.
	cause error
}

type leftoverFile struct {
	file.Info
	messages []*message
}

// message is one message of a file, or a whole file that cannot be told apart into messages.
type message struct {
	row     archive.Row
	reading project.Reading
	hash    [sha256.Size]byte
	goes    bool
}

func (p *folderPass) run(ctx context.Context) (err error) {
	if p.folder, err = p.rule.Open(); err != nil {
		return err
	}
	defer p.folder.Close()
	infos, err := p.folder.List(ctx)
	if err != nil {
		return err
	}
	p.listed = len(infos)
	var batch []*leftoverFile
	size := int64(0)
	for _, info := range infos {
		f, err := p.read(ctx, info)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		} else if f == nil {
			continue
		}
		batch = append(batch, f)
		size += f.Size
		if len(batch) == retention.BatchSize || size > batchBytes {
			if err := p.flush(ctx, batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	return p.flush(ctx, batch)
}

// read returns a file if any message of it is chosen.
func (p *folderPass) read(ctx context.Context, info file.Info) (*leftoverFile, error) {
	modified := time.Unix(0, info.Modified)
	if p.only != nil && !p.only(info) || !p.choose.opens(modified) {
		return nil, nil
	}
	if info.Size > maxFile {
		p.unread++
		p.cause = fmt.Errorf("a file is over %d MiB", maxFile>>20)
		return nil, nil
	}
	data, err := p.folder.Read(ctx, info)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // it has gone since the folder was listed
	}
	if err != nil {
		p.unread++
		p.cause = err
		return nil, nil
	}
	f := &leftoverFile{Info: info}
	bodies, whole := p.split(data)
	for _, body := range bodies {
		m := p.newMessage(body, whole, modified)
		if m.goes, err = p.choose.takes(m, modified); err != nil {
			return nil, err
		}
		f.messages = append(f.messages, m)
	}
	if len(f.going()) == 0 {
		return nil, nil
	}
	return f, nil
}

// split returns a file's messages, however large, or else the file itself and false.
func (p *folderPass) split(data []byte) (bodies [][]byte, whole bool) {
	for body, err := range p.schema.Format.Split(bytes.NewReader(data), 0, nil) {
		if err != nil && len(body) == 0 {
			return [][]byte{data}, false
		}
		bodies = append(bodies, body)
	}
	if len(bodies) == 0 {
		return [][]byte{data}, false
	}
	return bodies, true
}

func (p *folderPass) newMessage(body []byte, parse bool, modified time.Time) *message {
	m := &message{hash: sha256.Sum256(body)}
	if parse {
		m.reading = p.schema.Read(body)
		m.reading.Parsed = nil
	}
	m.row = archive.Row{
		Channel: p.rule.Channel, Format: p.schema.Format.Name, Status: event.Failed.String(),
		Outcome: event.Failed.String(), Code: "refused",
		Received: modified, LastActive: modified, Size: int64(len(body)), Generation: 1,
		Unparsed: !parse || m.reading.Unparsed != nil,
		Hash:     hex.EncodeToString(m.hash[:]), Tenant: m.reading.Secret.Tenant, Fields: map[string][]string{}, Body: body,
	}
	for _, field := range m.reading.Fields.Values {
		m.row.Fields[field.Name] = field.Values
	}
	return m
}

func (f *leftoverFile) going() []*message {
	return slices.DeleteFunc(slices.Clone(f.messages), func(m *message) bool { return !m.goes })
}

// spareHeld keeps the chosen messages that a hold covers, and reports whether there was none.
func (p *folderPass) spareHeld(files []*leftoverFile, holds *projections.Holds) (none bool, err error) {
	before := p.held
	for _, f := range files {
		for _, m := range f.going() {
			holding, err := p.holding(m, holds)
			if err != nil {
				return false, err
			}
			if holding.Any() {
				m.goes = false
				p.held++
				p.holds = append(p.holds, holding.IDs...)
			}
		}
	}
	return p.held == before, nil
}

func (p *folderPass) holding(m *message, holds *projections.Holds) (holding projections.Holding, err error) {
	if m.row.Unparsed {
		// It may be about anyone.
		holding.IDs = holds.Missing()
		for id, s := range holds.Selectors() {
			if s.Message == 0 && cmp.Or(s.Channel, m.row.Channel) == m.row.Channel {
				holding.IDs = append(holding.IDs, id)
			}
		}
		return holding, nil
	}
	return place.HoldsOnUnstored(p.Store, holds, m.row.Channel, m.reading)
}

func (p *folderPass) flush(ctx context.Context, files []*leftoverFile) error {
	if len(files) == 0 {
		return nil
	}
	if p.lock == nil {
		return p.remove(ctx, files)
	}
	return p.lock(func() error { return p.remove(ctx, files) })
}

// remove has Delete take the chosen messages. If a hold that is placed meanwhile covers one, it tries again without that one.
func (p *folderPass) remove(ctx context.Context, files []*leftoverFile) error {
	holds, err := p.Store.CurrentHolds()
	if err == nil {
		_, err = p.spareHeld(files, holds)
	}
	b := p.batch
	b.Channel = p.rule.Channel
	b.Detail = maps.Clone(b.Detail)
	for err == nil {
		files = slices.DeleteFunc(files, func(f *leftoverFile) bool { return len(f.going()) == 0 })
		if len(files) == 0 || p.dryRun {
			for _, f := range files {
				p.count(f)
			}
			return nil
		}
		if p.archives && b.Detail["archive"].Text() == "" {
			name, err := p.archive(ctx, files)
			if err != nil {
				return fmt.Errorf("the files stay, since they could not be archived: %w", err)
			}
			b.Detail["archive"] = audit.Text(name)
		}
		b.Detail["folder"] = audit.Text(p.rule.Name)
		b.Detail["files"] = audit.Int(len(files))
		b.Copies = &deletion.Copies{
			Action:  audit.RetentionDelete,
			Free:    func(holds *projections.Holds) (bool, error) { return p.spareHeld(files, holds) },
			Destroy: func() error { return p.shrink(context.WithoutCancel(ctx), files) },
		}
		var result deletion.Result
		if result, err = p.Deleter.Delete(ctx, b); !result.Kept {
			break
		}
	}
	return err
}

func (p *folderPass) count(f *leftoverFile) {
	p.files++
	if len(f.going()) < len(f.messages) {
		p.shortened++
	}
	for _, m := range f.going() {
		p.messages++
		p.bytes += m.row.Size
	}
}

func (p *folderPass) shrink(ctx context.Context, files []*leftoverFile) error {
	for _, f := range files {
		rest, err := p.rest(f)
		if err == nil {
			err = p.folder.Shrink(ctx, f.Info, rest, p.nameOfRest(f))
		}
		if err != nil {
			p.failed += len(f.going())
			p.cause = err
		} else {
			p.count(f)
		}
	}
	return p.folder.Sync(ctx)
}

// nameOfRest returns the name of a file after its chosen messages have gone. Senders name files after patients, so a
// purge replaces a name that has a field's value which only those messages had.
func (p *folderPass) nameOfRest(f *leftoverFile) string {
	const shortest = 3 // a shorter value is part of many names by chance
	if p.batch.Reason != deletion.ByPurge {
		return f.Name
	}
	name := strings.ToLower(f.Name)
	inName := func(messages []*message) map[string]bool {
		found := map[string]bool{}
		for _, m := range messages {
			for _, v := range place.ValuesOf(m.reading) {
				if value := strings.ToLower(v.Value); len(value) >= shortest && strings.Contains(name, value) {
					found[value] = true
				}
			}
		}
		return found
	}
	staying := inName(slices.DeleteFunc(slices.Clone(f.messages), func(m *message) bool { return m.goes }))
	for value := range inName(f.going()) {
		if !staying[value] {
			return "rest-" + strings.ToLower(rand.Text()) + "." + p.schema.Format.Name
		}
	}
	return f.Name
}

// rest returns a file of the messages that stay, once it has read them back from it.
func (p *folderPass) rest(f *leftoverFile) ([]byte, error) {
	var kept [][]byte
	for _, m := range f.messages {
		if !m.goes {
			kept = append(kept, m.row.Body)
		}
	}
	if len(kept) == 0 {
		return nil, nil
	}
	sameMessage := func(a, b []byte) bool { return bytes.Equal(bytes.TrimRight(a, "\r\n"), bytes.TrimRight(b, "\r\n")) }
	for _, rest := range [][]byte{bytes.Join(kept, nil), bytes.Join(kept, []byte("\n")), p.schema.Format.Fixture(kept)} {
		if again, whole := p.split(rest); whole && slices.EqualFunc(again, kept, sameMessage) {
			return rest, nil
		}
	}
	return nil, errors.New("the other messages of a file cannot be written back as they were")
}

// archive writes the messages that go to a new archive, as failed ones.
func (p *folderPass) archive(ctx context.Context, files []*leftoverFile) (name string, err error) {
	var rows []archive.Row
	for _, f := range files {
		for _, m := range f.going() {
			rows = append(rows, m.row)
		}
	}
	return p.Deleter.ArchiveUnstored(ctx, p.batch.Caller, rows)
}
