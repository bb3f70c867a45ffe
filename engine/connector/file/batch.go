package file

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"path"
	"time"

	"ebb/engine/connector"
	"ebb/engine/format"
)

// A batch waits in the queue, sealed, until its time. It then leaves in these steps:
//
//  1. Each window is staged as one part, and committed.
//  2. The parts are joined, in the format's envelope, under a scratch name.
//  3. That is renamed as part 0, which says that all parts are in it.
//  4. The other parts are removed.
//  5. Part 0 gets its name.
//
// After a stop, a start deletes a part that was not committed, and goes on from step 2, or from step 4 if there is a part 0.

const scratchName = "joining"

// batch is the one that is being written.
type batch struct {
	name  string
	check format.Batch // says whether a message can join those before it
	parts int
}

func (d *Destination) admitToBatch(v connector.Delivery) connector.Outcome {
	if d.batch.name == "" {
		v.Received = time.Now()
		name, err := d.nameFor(v)
		if err != nil {
			return connector.Unfilled("name", err)
		}
		d.batch = batch{name: name, check: d.options.Format.NewBatch(v.Received)}
	}
	if _, err := d.batch.check.Add(v.Body); err != nil {
		return connector.Outcome{Status: connector.Rejected, Code: "unbatchable", Text: err.Error()}
	}
	return connector.Outcome{Status: connector.Delivered}
}

// EndBatch makes one file of what has been delivered since the last. If it cannot, it keeps trying by itself.
func (d *Destination) EndBatch(ctx context.Context) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.endBatch()
	_ = d.settle(ctx) // it raises the alarm
}

func (d *Destination) endBatch() {
	d.joining = d.joining || d.batch.parts > 0
	d.batch = batch{}
}

// record comes before each body in a part.
type record struct {
	Message uint64
	N, Size uint32
}

func appendRecord(part []byte, v connector.Delivery) []byte {
	part, _ = binary.Append(part, binary.BigEndian, record{v.Message, uint32(v.N), uint32(len(v.Body))}) // its size is fixed
	return append(part, v.Body...)
}

func (d *Destination) readPart(ctx context.Context, s stage, each func(r record, body []byte) error) error {
	f, err := d.fs.Open(ctx, d.path(s))
	if err != nil {
		return err
	}
	defer f.Close()
	for in := bufio.NewReaderSize(f, 64<<10); ; {
		var r record
		if err := binary.Read(in, binary.BigEndian, &r); err != nil {
			if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		body, err := io.ReadAll(io.LimitReader(in, int64(r.Size)))
		if err == nil && len(body) < int(r.Size) {
			err = io.ErrUnexpectedEOF
		}
		if err == nil {
			err = each(r, body)
		}
		if err != nil {
			return err
		}
	}
}

// isCommitted asks after each delivery of a part: they were committed together, but some may have been purged since.
func (d *Destination) isCommitted(ctx context.Context, s stage) (found bool, err error) {
	if s.message != 0 {
		return d.committed(s.message, s.n), nil
	}
	if s.n == 0 {
		return true, nil
	}
	err = d.readPart(ctx, s, func(r record, _ []byte) error {
		found = found || d.committed(r.Message, int(r.N))
		return nil
	})
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return found, nil // a stop cut it short
	}
	return found, err
}

// join takes steps 2 to 5, from wherever they were left.
func (d *Destination) join(ctx context.Context) error {
	found, err := d.stages(ctx)
	if err != nil {
		return err
	}
	var parts []stage
	for _, s := range found {
		if s.message == 0 {
			parts = append(parts, s)
		}
	}
	if len(parts) == 0 {
		return d.fs.Sync(ctx, d.settings.Dir)
	}
	whole := stage{name: parts[0].name}
	if parts[0] == whole {
		parts = parts[1:]
	} else if err := d.writeWhole(ctx, whole, parts); err != nil {
		return err
	}
	if err := d.fs.Sync(ctx, d.settings.Dir); err != nil {
		return err
	}
	for _, s := range parts {
		if err := d.fs.Remove(ctx, d.path(s)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := d.fs.Sync(ctx, d.settings.Dir); err != nil {
		return err
	}
	return d.rename(ctx, []stage{whole})
}

func (d *Destination) writeWhole(ctx context.Context, whole stage, parts []stage) error {
	in, out := io.Pipe()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		now := time.Now().In(connector.Zone(d.options.Project))
		out.CloseWithError(d.copyParts(ctx, out, parts, d.options.Format.NewBatch(now)))
	}()
	err := d.fs.Write(ctx, d.settings.Dir, []NewFile{{Name: d.prefix + scratchName, Size: -1, Body: in}})
	in.Close()
	<-copied
	if err != nil {
		return err
	}
	return d.fs.Rename(ctx, path.Join(d.settings.Dir, d.prefix+scratchName), d.path(whole))
}

func (d *Destination) copyParts(ctx context.Context, to io.Writer, parts []stage, envelope format.Batch) error {
	out := bufio.NewWriterSize(to, 256<<10)
	for _, s := range parts {
		err := d.readPart(ctx, s, func(_ record, body []byte) error {
			text, err := envelope.Add(body)
			if err != nil {
				text = body // it was admitted under another format, and counts as delivered
			}
			_, err = out.Write(text)
			return err
		})
		if err != nil {
			return err
		}
	}
	_, _ = out.Write(envelope.End()) // Flush returns the first error
	return out.Flush()
}
