package enginetest

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"filippo.io/age"
	"golang.org/x/crypto/chacha20"
	"golang.org/x/crypto/chacha20poly1305"

	"ebb/eventlog/event"
)

// Remains is all that someone who holds the master keys can get out of some
// folders, byte by byte. It shares no code with the engine: it knows the
// formats from their descriptions, and heeds no file name, checksum or index,
// so it finds what is stale as well as what is valid.
type Remains struct {
	// Content and Rows have, by message id, all that opened under a content key or a row key.
	Content, Rows map[uint64][]byte
	// Selectors has those of holds and purges that opened.
	Selectors [][]byte
	// Sealed has each message with a blob in the folders, whether it opened or not.
	Sealed map[uint64]bool
	// Keys counts the distinct keys that were unwrapped.
	Keys int

	files  map[string][]byte
	keys   map[keyPlace][]key
	closed []blob
}

// Carve reads every file under the folders, and opens each sealed blob with
// every key ever found at its own slot. The engine may be running.
func Carve(t testing.TB, masters []*age.X25519Identity, dirs ...string) *Remains {
	t.Helper()
	r := &Remains{Content: map[uint64][]byte{}, Rows: map[uint64][]byte{}, Sealed: map[uint64]bool{}, files: map[string][]byte{}}
	for _, dir := range dirs {
		err := filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
			if err == nil && d.Type().IsRegular() {
				r.files[path], err = os.ReadFile(path)
			}
			if errors.Is(err, fs.ErrNotExist) && path != dir {
				return nil
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	r.keys = carveKeys(r.files, masters)
	r.Keys = len(r.allKeys())
	blobs := carveBlobs(r.files)
	slots := map[uint64][]uint64{}
	for _, b := range blobs {
		if b.slot != 0 && !slices.Contains(slots[b.id], b.slot) {
			slots[b.id] = append(slots[b.id], b.slot)
		}
	}
	for _, b := range blobs {
		var own []key
		for _, slot := range append([]uint64{b.id}, slots[b.id]...) {
			own = slices.Concat(own, r.keys[keyPlace{slot, 0}], r.keys[keyPlace{slot, 1}])
		}
		if b.part != selectorPart {
			r.Sealed[b.id] = true
		}
		r.try(b, own)
	}
	return r
}

// Carve carves the project's data folder with its master key, and any others.
func (p *Project) Carve(others ...*age.X25519Identity) *Remains {
	p.t.Helper()
	return Carve(p.t, append(others, p.Key), p.Path(".ebb"))
}

// TryEveryKey tries each key, wherever it lay, on each blob that is still
// closed. It takes about a second for a hundred of them.
func (r *Remains) TryEveryKey() *Remains {
	all, closed := r.allKeys(), r.closed
	r.closed = nil
	for _, b := range closed {
		r.try(b, all)
	}
	return r
}

// Borrow adds the keys found in other remains, such as an earlier copy of the
// same folders, for TryEveryKey to try.
func (r *Remains) Borrow(other *Remains) *Remains {
	for place, keys := range other.keys {
		r.keys[place] = append(r.keys[place], keys...)
	}
	return r
}

// Closed counts the blobs that no key has opened.
func (r *Remains) Closed() int { return len(r.closed) }

func (r *Remains) allKeys() []key {
	distinct := map[key]bool{}
	for _, keys := range r.keys {
		for _, k := range keys {
			distinct[k] = true
		}
	}
	return slices.Collect(maps.Keys(distinct))
}

func (r *Remains) try(b blob, keys []key) {
	const n = chacha20poly1305.NonceSizeX
	id := binary.BigEndian.AppendUint64(nil, b.id)
	plain := make([]byte, 0, len(b.sealed))
	for _, k := range keys {
		if b.part == packedPart && len(b.sealed) > 4096 && !startsPacked(k, b.sealed) {
			continue
		}
		plain, err := Must(chacha20poly1305.NewX(k[:])).Open(plain, b.sealed[:n], b.sealed[n:], id)
		if err != nil {
			continue
		}
		switch b.part {
		case selectorPart:
			r.Selectors = append(r.Selectors, plain)
		case rowPart:
			r.Rows[b.id] = append(r.Rows[b.id], plain...)
		case packedPart:
			r.Content[b.id] = append(r.Content[b.id], slices.Concat(Must(event.Unpack(plain))...)...)
		default:
			r.Content[b.id] = append(r.Content[b.id], plain...)
		}
		return
	}
	r.closed = append(r.closed, b)
}

// startsPacked decrypts only the codec byte and the mark of zstd, which rules out most keys without reading a large body.
func startsPacked(k key, sealed []byte) bool {
	stream := Must(chacha20.NewUnauthenticatedCipher(k[:], sealed[:chacha20.NonceSizeX]))
	stream.SetCounter(1)
	var first [5]byte
	stream.XORKeyStream(first[:], sealed[chacha20.NonceSizeX:][:5])
	return string(first[:]) == "\x01\x28\xb5\x2f\xfd"
}

// Opens reports whether anything that opened has the text.
func (r *Remains) Opens(text string) bool {
	all := slices.Concat(slices.Collect(maps.Values(r.Content)), slices.Collect(maps.Values(r.Rows)), r.Selectors)
	return slices.ContainsFunc(all, func(plain []byte) bool { return bytes.Contains(plain, []byte(text)) })
}

// InClear returns the files that have the text as it is, in their bytes or their name.
func (r *Remains) InClear(text string) (paths []string) {
	for path, data := range r.files {
		if bytes.Contains(data, []byte(text)) || bytes.Contains([]byte(filepath.Base(path)), []byte(text)) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Tagged returns the files that have the index tag of ("field", NAME, VALUE),
// ("tenant", TENANT) or ("key", CHANNEL, KEY). It needs the root key file among the folders.
func (r *Remains) Tagged(parts ...string) []string {
	mac := hmac.New(sha256.New, r.keys[keyPlace{2 << 60, 0}][0][:])
	for _, part := range parts {
		mac.Write(append(binary.AppendUvarint(nil, uint64(len(part))), part...))
	}
	return r.InClear(string(mac.Sum(nil)[:12]))
}
