package archive

import (
	"bytes"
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
	"github.com/klauspost/compress/gzip"

	"ebb/eventlog/crash"
)

// Writer streams rows into one new archive. Call Add for each, then Finish,
// then Verify; after any error, call Remove.
type Writer struct {
	disk filesystem
	key  Key
	path string
	// onDisk is where the bytes are now: the partial file, then path, or "" once removed.
	onDisk string

	file   file
	sealed io.WriteCloser
	zipped *gzip.Writer
	mac    hash.Hash
	line   bytes.Buffer
	count  int
	size   int64
	// err is the first failure. A file that missed a row must never be finished.
	err error
}

// Create starts an archive under dir/channel, making the folders it needs.
// Names sort by time and say nothing of the messages.
func Create(dir, channel, step string, key Key) (*Writer, error) {
	return create(localDisk{}, dir, channel, step, key)
}

func create(disk filesystem, dir, channel, step string, key Key) (*Writer, error) {
	for _, name := range [...]string{channel, step} {
		if !filepath.IsLocal(name) || name == "." || strings.ContainsRune(name, filepath.Separator) {
			return nil, fmt.Errorf("%q cannot be part of an archive's path: use a plain name", name)
		}
	}
	folder := filepath.Join(dir, channel)
	if err := disk.MkdirAll(folder); err != nil {
		return nil, err
	}
	now := time.Now().UTC()
	name := fmt.Sprintf("%s-%s-%x%s", now.Format(nameTime), step, random(6), Extension)
	return start(disk, filepath.Join(folder, name), Header{Channel: channel, Step: step, Created: now.Truncate(time.Millisecond)}, key)
}

// start opens the partial file for path and writes the header.
func start(disk filesystem, path string, header Header, key Key) (*Writer, error) {
	if key.Identity == nil {
		return nil, errors.New("an archive needs a master key: set encryption.keys")
	}
	macKey, wrapped, err := key.newMACKey()
	if err != nil {
		return nil, err
	}
	header.Format, header.Version, header.KeyID, header.MAC = Format, Version, key.ID, wrapped
	w := &Writer{disk: disk, key: key, path: path, onDisk: path + partialSuffix, mac: hmac.New(sha256.New, macKey)}
	if w.file, err = disk.Create(w.onDisk); err != nil {
		return nil, err
	}
	if w.sealed, err = age.Encrypt(w.file, key.Identity.Recipient()); err == nil {
		w.zipped, err = gzip.NewWriterLevel(w.sealed, gzip.BestSpeed)
	}
	if err == nil {
		err = w.encode(header)
	}
	if err == nil {
		err = w.flushLine()
	}
	if err != nil {
		return nil, errors.Join(err, w.Remove())
	}
	return w, nil
}

// Add appends a row. It keeps no reference to it.
func (w *Writer) Add(row Row) error {
	if w.encode(row.uniform()) != nil {
		// The encoder's own error can quote content.
		return w.fail(fmt.Errorf("message %d cannot be archived: its meta is not JSON, or a time is out of range", row.ID))
	}
	w.count++
	return w.flushLine()
}

// AddLine appends one JSON object as it is, without its line end.
func (w *Writer) AddLine(line []byte) error {
	if !bytes.HasPrefix(line, []byte("{")) || bytes.HasPrefix(line, []byte(trailerPrefix)) || bytes.IndexByte(line, '\n') >= 0 {
		return w.fail(errors.New(`an archive's line must be a JSON object on one line whose first key is not "count"`))
	}
	w.line.Reset()
	w.line.Write(line)
	w.line.WriteByte('\n')
	w.count++
	return w.flushLine()
}

func (w *Writer) encode(value any) error {
	w.line.Reset()
	encoder := json.NewEncoder(&w.line)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func (w *Writer) flushLine() error {
	if w.size += int64(w.line.Len()); int64(w.line.Len()) > maxLine || w.size > maxSize {
		return w.fail(ErrTooLarge)
	}
	if w.err != nil {
		return w.err
	}
	w.mac.Write(w.line.Bytes())
	_, err := w.zipped.Write(w.line.Bytes())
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

// Path is where the archive lies once it is finished.
func (w *Writer) Path() string { return w.path }

// Name is Path within the archive folder: "<channel>/<name>.ndjson.gz.age".
func (w *Writer) Name() string {
	return filepath.Base(filepath.Dir(w.path)) + "/" + filepath.Base(w.path)
}

// Finish writes the trailer and flushes the file, then gives it its name and
// flushes the folder.
func (w *Writer) Finish() error {
	if err := w.seal(); err != nil {
		return err
	}
	crash.At("archive.2")
	if err := w.publish(); err != nil {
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
	err = errors.Join(err, w.zipped.Close(), w.sealed.Close(), w.file.Sync(), w.file.Close())
	w.file, w.line = nil, bytes.Buffer{}
	if err != nil {
		return w.fail(err)
	}
	w.err = fs.ErrClosed
	return nil
}

func (w *Writer) trailer() trailer {
	return trailer{Count: w.count, HMAC: hex.EncodeToString(w.mac.Sum(nil))}
}

func (w *Writer) publish() error {
	if err := w.disk.Rename(w.onDisk, w.path); err != nil {
		return err
	}
	w.onDisk = w.path
	return w.disk.SyncDir(filepath.Dir(w.path))
}

// Verify reads the file back. Its HMAC must be the one just written, which
// shows that it holds those rows, byte for byte.
func (w *Writer) Verify() error {
	r, err := open(w.disk, w.onDisk, []Key{w.key})
	if err != nil {
		return err
	}
	defer r.Close()
	if err := r.drain(); err != nil {
		return err
	}
	if r.trailer != w.trailer() {
		return ErrBadHMAC
	}
	return nil
}

// Remove deletes what was written, finished or not.
func (w *Writer) Remove() error {
	_ = w.fail(fs.ErrClosed)
	if w.file != nil {
		_ = w.file.Close()
		w.file = nil
	}
	if w.onDisk == "" {
		return nil
	}
	if err := remove(w.disk, w.onDisk); err != nil {
		return err
	}
	w.onDisk = ""
	return nil
}

// Remove deletes an archive and flushes its folder, so that it cannot come back.
func Remove(path string) error { return remove(localDisk{}, path) }

func remove(disk filesystem, path string) error {
	if err := disk.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return disk.SyncDir(filepath.Dir(path))
}
