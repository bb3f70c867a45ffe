package keys

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
)

// A key file is a header of HeaderSize bytes and then up to SlotsPerFile slots.
//
//	header  "EBBKEYS1" | length (2) | JSON | CRC-32 of the JSON (4) | zeros
//	slot    content key | row key
//	key     nonce (8) | AES-256-GCM of the key (48); all zeros once destroyed
//
// The GCM nonce is the stored nonce and then the key's position in its file,
// so a key that is moved does not open.
const (
	SlotsPerFile = 4096
	HeaderSize   = 1024

	magic       = "EBBKEYS1"
	wrappedSize = 56
	slotSize    = 2 * wrappedSize
)

// Message ids are their own slots. The other two ranges lie far above them.
const (
	// FirstExtra is the first slot for holds, purges and restored messages.
	FirstExtra uint64 = 1 << 60
	rootSlot   uint64 = 2 << 60
)

var (
	// ErrGone means that the key was destroyed, or never made.
	ErrGone = errors.New("the key is gone")
	// ErrDamaged means that a slot or a header holds bytes that do not check.
	ErrDamaged = errors.New("the key file is damaged")
)

type header struct {
	File    uint64 `json:"file"`
	Master  string `json:"master"`
	Wrapped []byte `json:"wrapped"`
}

func parseHeader(number uint64, data []byte) (h header, err error) {
	damaged := fmt.Errorf("%w: the header of %s", ErrDamaged, FileName(number))
	if len(data) < HeaderSize || string(data[:len(magic)]) != magic {
		return h, damaged
	}
	n := int(binary.BigEndian.Uint16(data[len(magic):]))
	rest := data[len(magic)+2 : HeaderSize]
	if n+4 > len(rest) || crc32.ChecksumIEEE(rest[:n]) != binary.BigEndian.Uint32(rest[n:]) {
		return h, damaged
	}
	if json.Unmarshal(rest[:n], &h) != nil || h.File != number {
		return h, damaged
	}
	return h, nil
}

// file is a key file in memory. Its data is never changed once it is shared.
type file struct {
	master string
	aead   cipher.AEAD
	data   []byte
}

func newFile(ring Ring, number uint64) (*file, error) {
	key, wrapped, err := ring.newFileKey()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(header{File: number, Master: ring.Current, Wrapped: wrapped})
	if err != nil {
		return nil, err
	}
	data := binary.BigEndian.AppendUint16([]byte(magic), uint16(len(text)))
	data = binary.BigEndian.AppendUint32(append(data, text...), crc32.ChecksumIEEE(text))
	if len(data) > HeaderSize {
		return nil, errors.New("the master key's id is too long")
	}
	return &file{ring.Current, wrapper(key), append(data, make([]byte, HeaderSize-len(data))...)}, nil
}

func wrapper(key Key) cipher.AEAD {
	block, _ := aes.NewCipher(key[:]) // neither call fails on a 32-byte key
	aead, _ := cipher.NewGCM(block)
	return aead
}

// resized returns a copy with room for exactly n slots.
func (f *file) resized(n int) *file {
	data := make([]byte, HeaderSize+n*slotSize)
	copy(data, f.data)
	return &file{f.master, f.aead, data}
}

func (f *file) slots() int { return (len(f.data) - HeaderSize) / slotSize }

// at returns the bytes of one wrapped key, or nil past the end of the file.
func (f *file) at(index int, kind Kind) []byte {
	if index >= f.slots() {
		return nil
	}
	return f.data[HeaderSize+index*slotSize+int(kind)*wrappedSize:][:wrappedSize]
}

func nonce(wrapped []byte, index int, kind Kind) []byte {
	return binary.BigEndian.AppendUint32(append(make([]byte, 0, 12), wrapped[:8]...), uint32(index)<<1|uint32(kind))
}

func (f *file) get(index int, kind Kind) (key Key, err error) {
	wrapped := f.at(index, kind)
	if isZero(wrapped) {
		return key, ErrGone
	}
	if _, err := f.aead.Open(key[:0], nonce(wrapped, index, kind), wrapped[8:], nil); err != nil {
		return key, ErrDamaged
	}
	return key, nil
}

// wrap encrypts the nonce and key that stand in the clear at a position.
func (f *file) wrap(index int, kind Kind) {
	wrapped := f.at(index, kind)
	f.aead.Seal(wrapped[8:8], nonce(wrapped, index, kind), wrapped[8:8+len(Key{})], nil)
}

func (f *file) put(index int, kind Kind, key Key) {
	wrapped := f.at(index, kind)
	_, _ = rand.Read(wrapped[:8]) // never fails
	copy(wrapped[8:], key[:])
	f.wrap(index, kind)
}

// fill makes new keys in every slot from index on.
func (f *file) fill(index int) {
	_, _ = rand.Read(f.data[HeaderSize+index*slotSize:]) // never fails
	for ; index < f.slots(); index++ {
		f.wrap(index, Content)
		f.wrap(index, Row)
	}
}

// reaches reports whether a file holds slot, or later slots of the same range.
func reaches(number, slot uint64) bool {
	return number*SlotsPerFile/FirstExtra == slot/FirstExtra && number >= slot/SlotsPerFile
}

// clearFrom destroys the keys from slot on, in a file that reaches it.
func (f *file) clearFrom(number, slot uint64) {
	first := number * SlotsPerFile
	index := min(int(max(slot, first)-first), f.slots())
	clear(f.data[HeaderSize+index*slotSize:])
}

func isZero(b []byte) bool { return len(b) == 0 || b[0] == 0 && bytes.Count(b, []byte{0}) == len(b) }

// FileName is the name of the key file with that number.
func FileName(number uint64) string { return fmt.Sprintf("%016x.keys", number) }

func locate(slot uint64) (number uint64, index int) {
	return slot / SlotsPerFile, int(slot % SlotsPerFile)
}

// IsLost reports whether an error from Get is about the key itself, not about reading it.
func IsLost(err error) bool { return errors.Is(err, ErrGone) || errors.Is(err, ErrDamaged) }
