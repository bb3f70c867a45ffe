package enginetest

import (
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"io"
	"iter"
	"slices"

	"filippo.io/age"
	"github.com/vmihailenco/msgpack/v5"
)

type key [32]byte

// keyPlace is a slot, and 0 for its content key or 1 for its row key.
type keyPlace struct{ slot, kind uint64 }

// offsets yields each place in data where a marker starts.
func offsets(data []byte, marker string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for at := 0; ; at++ {
			i := bytes.Index(data[at:], []byte(marker))
			at += i
			if i < 0 || !yield(at) {
				return
			}
		}
	}
}

// carveKeys unwraps the slots after every key file header, wherever in a file it lies.
func carveKeys(files map[string][]byte, masters []*age.X25519Identity) map[keyPlace][]key {
	const marker, headerSize, keySize, slots = "EBBKEYS1", 1024, 56, 4096
	found := map[keyPlace][]key{}
	for _, data := range files {
		for at := range offsets(data, marker) {
			var header struct {
				File    uint64
				Wrapped []byte
			}
			file := data[at:]
			if len(file) < headerSize {
				continue
			}
			if json.NewDecoder(bytes.NewReader(file[len(marker)+2:headerSize])).Decode(&header) != nil {
				continue
			}
			gcm := Must(cipher.NewGCM(Must(aes.NewCipher(fileKey(header.Wrapped, masters)))))
			rest, packed := bytes.CutPrefix(file[headerSize:], []byte("EBBPACK1"))
			var n uint64 // the key's number in the file
			for i := 0; i < 2*slots && len(rest) >= keySize; i++ {
				// In a packed file each slot follows its index.
				if packed && i%2 == 0 && len(rest) >= 2+keySize {
					n, rest = 2*uint64(binary.BigEndian.Uint16(rest)), rest[2:]
				}
				nonce := binary.BigEndian.AppendUint32(slices.Clone(rest[:8]), uint32(n))
				plain, err := gcm.Open(nil, nonce, rest[8:keySize], nil)
				place := keyPlace{header.File*slots + n/2, n % 2}
				if err == nil && !slices.Contains(found[place], key(plain)) {
					found[place] = append(found[place], key(plain))
				}
				n++
				rest = rest[keySize:]
			}
		}
	}
	return found
}

// fileKey is all zeros under `encryption: none`, which is also the guess when no master key fits.
func fileKey(wrapped []byte, masters []*age.X25519Identity) []byte {
	for _, master := range masters {
		if plain, err := age.Decrypt(bytes.NewReader(wrapped), master); err == nil {
			return Must(io.ReadAll(plain))
		}
	}
	return make([]byte, 32)
}

type blobPart int

const (
	contentPart blobPart = iota
	packedPart
	rowPart
	selectorPart
)

// blobParts names the entries of an event that point at sealed bytes.
var blobParts = map[string]blobPart{
	"R": rowPart,
	"F": contentPart,
	"E": contentPart,
	"A": contentPart,
	"P": packedPart,
	"Q": packedPart,
}

// blob is sealed bytes and the id that they are bound to. Its slot is set if its event names one.
type blob struct {
	id, slot uint64
	part     blobPart
	sealed   []byte
}

// carveBlobs finds the records in every file by the subject in their frames,
// joins them by their hash chain, and returns the distinct blobs of their events.
func carveBlobs(files map[string][]byte) (blobs []blob) {
	const recordHeader, first, last = 34, 1, 2
	var starts [][]byte
	after := map[[32]byte][]byte{}
	for _, data := range files {
		for at := range offsets(data, "ebb.") {
			switch record := framed(data, at); {
			case len(record) < recordHeader || record[0] != 1:
			case record[1]&first != 0:
				starts = append(starts, record)
			default:
				after[[32]byte(record[2:])] = record
			}
		}
	}
	seen := map[[24]byte]bool{}
	for _, record := range starts {
		payload := slices.Clip(record[recordHeader:])
		for record[1]&last == 0 {
			if record = after[sha256.Sum256(record)]; record == nil {
				break
			}
			payload = append(payload, record[recordHeader:]...)
		}
		for _, b := range payloadBlobs(payload) {
			if len(b.sealed) > 24 && !seen[[24]byte(b.sealed)] {
				seen[[24]byte(b.sealed)] = true
				blobs = append(blobs, b)
			}
		}
	}
	return blobs
}

// framed returns the data of the JetStream frame whose subject starts at an offset, or nil.
func framed(data []byte, subject int) []byte {
	const before, checksum, hasHeaders = 22, 8, 1 << 31
	if subject < before {
		return nil
	}
	frame := data[subject-before:]
	length := binary.LittleEndian.Uint32(frame)
	at := before + int(binary.LittleEndian.Uint16(frame[before-2:]))
	if length&hasHeaders != 0 && at+4 <= len(frame) {
		at += 4 + int(binary.LittleEndian.Uint32(frame[at:]))
	}
	if end := int(length&^hasHeaders) - checksum; at <= end && end <= len(frame) {
		return frame[at:end]
	}
	return nil
}

// payloadBlobs reads events as plain maps, so that it also finds the blobs of kinds added later.
func payloadBlobs(payload []byte) (blobs []blob) {
	end := len(payload) - 12
	if end < 0 || int(binary.BigEndian.Uint32(payload[end:])) > end {
		return nil
	}
	var walk func(value any, owner blob)
	walk = func(value any, owner blob) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				walk(item, owner)
			}
		case map[any]any:
			owner.id = cmp.Or(unsigned(value["i"]), owner.id)
			owner.slot = cmp.Or(unsigned(value["k"]), owner.slot)
			if sealed, ok := value["s"].([]byte); ok {
				blobs = append(blobs, blob{id: owner.slot, part: selectorPart, sealed: sealed})
			}
			for name, entry := range value {
				text, _ := name.(string)
				part, points := blobParts[text]
				from, size := unsigned(entry)>>32, unsigned(entry)&(1<<32-1)
				if points && from+size <= uint64(end) {
					blobs = append(blobs, blob{owner.id, owner.slot, part, payload[from:][:size]})
				}
				walk(entry, owner)
			}
		}
	}
	in := bytes.NewReader(payload[end-int(binary.BigEndian.Uint32(payload[end:])) : end])
	decoder := msgpack.NewDecoder(in)
	decoder.SetMapDecoder(func(d *msgpack.Decoder) (any, error) { return d.DecodeUntypedMap() })
	for in.Len() > 2 {
		_, _ = in.Seek(2, io.SeekCurrent) // past the kind and the version
		event, err := decoder.DecodeInterface()
		if err != nil {
			break
		}
		walk(event, blob{})
	}
	return blobs
}

// unsigned gives 0 for what is not a whole number.
func unsigned(value any) uint64 {
	switch n := value.(type) {
	case int8:
		return uint64(n)
	case uint8:
		return uint64(n)
	case uint16:
		return uint64(n)
	case uint32:
		return uint64(n)
	case uint64:
		return n
	}
	return 0
}
