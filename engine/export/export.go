// Package export owns the answer to an access or discovery request: all that every place holds on a person or a
// tenant, as a zip with a signed manifest.
package export

import (
	"archive/zip"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"time"

	"github.com/klauspost/compress/flate"

	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/deletion"
	"ebb/engine/fault"
	"ebb/engine/place"
	"ebb/engine/project"
	"ebb/engine/search"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Request asks for an export.
type Request struct {
	search.Selector
	Reason string `json:"reason" doc:"Goes into the audit log, so it may not repeat a where value."`
}

// Check implements the API's check of a request.
func (r Request) Check() error { return cmp.Or(r.Selector.Check(), r.CheckReason(r.Reason)) }

// Exporter writes exports.
type Exporter struct {
	Log      *eventlog.Log
	Store    *projections.Store
	Settings *project.Tracker
	Auditor  *auditlog.Auditor
	Finder   *search.Finder
	Deleter  *deletion.Deleter
	Now      func() time.Time
	Places   []place.Place
}

// Export streams a zip. Sweeps and purges wait, so that nothing moves between two places while they are read.
func (e *Exporter) Export(ctx context.Context, caller access.Caller, req Request) (access.Stream, error) {
	e.Settings.AwaitEdit(ctx)
	var q *search.Query
	err := e.Settings.AwaitDerived(ctx, "")
	if err == nil {
		q, err = e.Finder.Everywhere(caller, req.Stored())
	}
	if err == nil {
		err = e.Finder.WasReceived(req.Message)
	}
	if err != nil {
		return nil, e.Auditor.Refuse(e.Finder.RefusedEntry(caller, audit.Export, req.Selector), fault.Explain(err))
	}
	return func(w io.Writer) error {
		err := e.Deleter.Exclusive(func() error { return e.write(ctx, caller, req, q, w) })
		if err != nil {
			return e.Auditor.Refuse(q.Entry(caller, audit.Export, nil), fault.Explain(err))
		}
		return nil
	}, nil
}

func (e *Exporter) write(ctx context.Context, caller access.Caller, req Request, q *search.Query, w io.Writer) error {
	out := &zipWriter{Writer: zip.NewWriter(w), at: e.Now()}
	out.RegisterCompressor(zip.Deflate, fastDeflate())
	x := &place.Export{Purge: place.NewPurge(e.Store, caller, q, event.PurgeBegan{}), Create: out.create, Auditor: e.Auditor}
	x.Preview = true
	for _, each := range e.Places {
		if err := each.Find(ctx, x.Purge); err != nil {
			return err
		}
	}
	if err := x.NoteFound(ctx); err != nil {
		return err
	}
	record := func(ids audit.Ranges, tags []string) error {
		entry := q.Entry(caller, audit.Export, audit.Detail{"reason": audit.Text(deletion.WithoutTenant(req.Reason, req.Tenant))})
		return e.Auditor.Record(auditlog.Tagged(auditlog.About(entry, ids), append(tags, entry.Detail.Tags()...)))
	}
	if err := record(x.IDs(), x.NewTags()); err != nil {
		return err
	}
	for _, each := range e.Places {
		exporter, ok := each.(place.Exporter)
		if !ok {
			return fmt.Errorf("the place %T cannot be exported", each)
		}
		err := cmp.Or(exporter.CopyOut(ctx, x), ctx.Err())
		// A table or a source's folder is searched only as it is copied, so it may show others whom the export is about.
		if tags := x.NewTags(); len(tags) > 0 {
			err = errors.Join(err, record(nil, tags))
		}
		if err != nil {
			return err
		}
	}
	key := e.Log.Root.Signing
	m := Manifest{
		Format: manifestFormat, Version: 1, At: out.at.UTC(), Actor: caller.Actor, Reason: req.Reason, Selector: req.Selector,
		Places: x.Exported(), Forgotten: x.Forgotten, Files: out.sums(), Key: audit.FormatKey(key.Public().(ed25519.PublicKey)),
	}
	m.Complete = !slices.ContainsFunc(m.Places, func(p place.ExportedPlace) bool { return p.Unsearched > 0 })
	return out.finish(m, key)
}

// zipWriter hashes each file as it is written.
type zipWriter struct {
	*zip.Writer
	at     time.Time
	names  []string
	hashes []hash.Hash
}

func (z *zipWriter) create(name string) (io.Writer, error) {
	file, err := z.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: z.at})
	sum := sha256.New()
	z.names = append(z.names, name)
	z.hashes = append(z.hashes, sum)
	return io.MultiWriter(file, sum), err
}

func (z *zipWriter) sums() []File {
	files := make([]File, len(z.names))
	for i, name := range z.names {
		files[i] = File{Name: name, SHA256: hex.EncodeToString(z.hashes[i].Sum(nil))}
	}
	return files
}

func (z *zipWriter) finish(m Manifest, key ed25519.PrivateKey) error {
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	signature := base64.StdEncoding.AppendEncode(nil, ed25519.Sign(key, signed(text)))
	for i, content := range [][]byte{text, signature} {
		file, err := z.create([]string{manifestName, signatureName}[i])
		if err != nil {
			return err
		}
		if _, err := file.Write(content); err != nil {
			return err
		}
	}
	return z.Close()
}

// fastDeflate takes a third of the time of archive/zip's own. It has one compressor, which each file uses in turn.
func fastDeflate() zip.Compressor {
	compressor, _ := flate.NewWriter(io.Discard, 3) // fails only for an unknown level
	return func(w io.Writer) (io.WriteCloser, error) {
		compressor.Reset(w)
		return compressor, nil
	}
}
