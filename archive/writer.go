package archive

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"filippo.io/age"

	"ebb/eventlog/crash"
)

// Writer streams rows into one new archive. Call Add for each, then Finish,
// then Verify; after any error, call Remove.
type Writer struct {
	ctx   context.Context
	file  File
	draft Draft
	key   Key
	// named is set once the file may have its name.
	named bool

	follower *follower

	sealed io.WriteCloser
	zipped *zipper
	mac    hash.Hash
	line   bytes.Buffer
	chunk  []byte
	count  int
	size   int64
	// err is the first failure. A file that missed a row must never be finished.
	err error
}

// NewWriter starts an archive in a channel's folder. Names sort by time and say nothing of the messages.
func NewWriter(ctx context.Context, store Store, channel, step string, key Key) (*Writer, error) {
	for _, name := range [...]string{channel, step} {
		if !filepath.IsLocal(name) || name == "." || strings.ContainsAny(name, `/\`) {
			return nil, fmt.Errorf("%q cannot be part of an archive's path: use a plain name", name)
		}
	}
	now := time.Now().UTC()
	file := File{store, fmt.Sprintf("%s/%s-%s-%x%s", channel, now.Format(nameTime), step, random(6), Extension)}
	draft, err := store.Put(ctx, file.Name)
	if err != nil {
		return nil, err
	}
	return start(ctx, file, draft, Header{Channel: channel, Step: step, Created: now.Truncate(time.Millisecond)}, key)
}

// start writes the header to a draft, which it discards if it fails.
func start(ctx context.Context, file File, draft Draft, header Header, key Key) (*Writer, error) {
	if key.Identity == nil {
		return nil, errors.Join(errors.New("an archive needs a master key: set encryption.keys"), draft.Discard())
	}
	macKey := random(sha256.Size)
	wrapped, err := key.seal(macPurpose, macKey)
	if err != nil {
		return nil, errors.Join(err, draft.Discard())
	}
	header.Format = Format
	header.Version = Version
	header.KeyID = key.ID
	header.MAC = wrapped
	w := &Writer{ctx: ctx, file: file, draft: draft, key: key, mac: hmac.New(sha256.New, macKey)}
	w.follower = follow(key)
	w.sealed, err = age.Encrypt(io.MultiWriter(draft, w.follower), key.Identity.Recipient())
	if err != nil {
		w.follower.end()
		return nil, errors.Join(err, draft.Discard())
	}
	w.zipped = newZipper(w.sealed)
	err = encodeJSON(&w.line, header)
	if err == nil {
		err = w.write(w.line.Bytes())
	}
	if err != nil {
		return nil, errors.Join(err, w.Remove())
	}
	return w, nil
}

// A RowError is a fault of one message. The archive is not harmed, and can take the others.
type RowError struct {
	ID  uint64
	Err error
}

func (e *RowError) Error() string {
	return fmt.Sprintf("message %d cannot be archived: %v", e.ID, e.Err)
}

func (e *RowError) Unwrap() error { return e.Err }

// Add appends a row, and keeps no reference to it. After any error the file cannot be finished.
func (w *Writer) Add(row Row) error { return w.fail(w.TryAdd(row)) }

// TryAdd is Add for a caller that notes which rows were left out: after a *RowError the file is as it was.
func (w *Writer) TryAdd(row Row) error {
	line, err := planLine(&w.line, row.uniform())
	if err != nil {
		// The encoder's own error can quote content.
		return &RowError{row.ID, errors.New("its meta is not JSON, or a time is out of range")}
	}
	if line.size() > maxLine {
		return &RowError{row.ID, ErrTooLarge}
	}
	w.count++
	return line.writeTo(w.write, &w.chunk)
}

// AddLine appends one JSON object as it is, without its line end.
func (w *Writer) AddLine(line []byte) error {
	oneObject := bytes.HasPrefix(line, []byte("{")) && bytes.IndexByte(line, '\n') < 0
	if !oneObject || bytes.HasPrefix(line, []byte(trailerPrefix)) {
		return w.fail(errors.New(`an archive's line must be a JSON object on one line whose first key is not "count"`))
	}
	if int64(len(line)) >= maxLine {
		return w.fail(ErrTooLarge)
	}
	w.count++
	return cmp.Or(w.write(line), w.write([]byte("\n")))
}

// write adds text to the file, and to what the trailer vouches for.
func (w *Writer) write(text []byte) error {
	w.size += int64(len(text))
	if w.size > maxSize {
		return w.fail(ErrTooLarge)
	}
	if w.err != nil {
		return w.err
	}
	w.mac.Write(text)
	_, err := w.zipped.Write(text)
	return w.fail(err)
}

func (w *Writer) fail(err error) error {
	if w.err == nil {
		w.err = err
	}
	return w.err
}

// Count is the number of rows so far.
func (w *Writer) Count() int { return w.count }

// Size is the bytes of NDJSON so far, before compression.
func (w *Writer) Size() int64 { return w.size }

// File is where the archive lies once it is finished.
func (w *Writer) File() File { return w.file }

// Name is the archive's name in its store: "<channel>/<name>.ndjson.gz.age".
func (w *Writer) Name() string { return w.file.Name }

// Finish writes the trailer and flushes the file, and then gives it its name.
func (w *Writer) Finish() error {
	if err := w.seal(); err != nil {
		return err
	}
	crash.At("archive.2")
	w.named = true
	if err := w.draft.Publish(); err != nil {
		return err
	}
	crash.At("archive.3")
	return nil
}

func (w *Writer) seal() error {
	if w.err != nil {
		return w.err
	}
	if w.size+maxHeader > maxSize {
		return w.fail(ErrTooLarge)
	}
	err := json.NewEncoder(w.zipped).Encode(w.trailer())
	err = errors.Join(err, w.zipped.Close(), w.sealed.Close(), w.draft.Close())
	w.follower.end()
	w.line = bytes.Buffer{}
	if err != nil {
		return w.fail(err)
	}
	w.err = fs.ErrClosed
	return nil
}

func (w *Writer) trailer() trailer {
	return trailer{Count: w.count, HMAC: hex.EncodeToString(w.mac.Sum(nil))}
}

// Remove deletes what was written, finished or not.
func (w *Writer) Remove() error {
	err := w.discard()
	if w.named {
		err = errors.Join(err, w.file.Delete(context.WithoutCancel(w.ctx)))
	}
	return err
}

// discard ends the writing, and removes the draft unless it has its name already.
func (w *Writer) discard() error {
	_ = w.fail(fs.ErrClosed)
	_ = w.zipped.Close() // nothing will read it
	w.follower.end()
	return w.draft.Discard()
}
