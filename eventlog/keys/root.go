package keys

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"sync"
)

// Root is the keys that last as long as the store.
type Root struct {
	// Index tags the values that the projections search by.
	Index *Tagger
	// Audit tags the values that audit entries name. It is a key of its own,
	// so that an exported entry cannot be joined to the index.
	Audit   *Tagger
	Signing ed25519.PrivateKey
}

// Root reads the root keys. With create, it makes them if there are none.
func (s *Store) Root(create bool) (Root, error) {
	tags, err := s.pair(rootSlot)
	if errors.Is(err, ErrGone) && create {
		s.changing.Lock()
		err = s.edit(rootSlot/SlotsPerFile, 2, func(f *file) { f.fill(0) })
		s.changing.Unlock()
		if err != nil {
			return Root{}, err
		}
		return s.Root(false)
	}
	seed, seedErr := s.Get(rootSlot+1, Content)
	if err == nil {
		err = seedErr
	}
	if err != nil {
		return Root{}, fmt.Errorf("the root keys in %s: %w", FileName(rootSlot/SlotsPerFile), err)
	}
	return Root{newTagger(tags[0]), newTagger(tags[1]), ed25519.NewKeyFromSeed(seed[:])}, nil
}

// Tag is a keyed hash that stands for a value without showing it.
type Tag [12]byte

// Tagger makes tags under one key. It is safe for concurrent use.
type Tagger struct{ pool sync.Pool }

type tagState struct {
	mac hash.Hash
	buf []byte
}

func newTagger(key Key) *Tagger {
	return &Tagger{sync.Pool{New: func() any { return &tagState{mac: hmac.New(sha256.New, key[:])} }}}
}

// Tag hashes the parts, each with its length so that none runs into the next.
func (t *Tagger) Tag(parts ...string) Tag {
	state := t.pool.Get().(*tagState)
	defer t.pool.Put(state)
	state.buf = state.buf[:0]
	for _, part := range parts {
		state.buf = append(binary.AppendUvarint(state.buf, uint64(len(part))), part...)
	}
	state.mac.Reset()
	state.mac.Write(state.buf)
	state.buf = state.mac.Sum(state.buf[:0])
	return Tag(state.buf)
}
