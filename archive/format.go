// Package archive owns the files in which retention keeps a copy of what it removes.
//
// An archive is NDJSON, compressed with gzip and encrypted with age, so
// `age -d -i KEY FILE | gunzip` opens it. The first line is a [Header], each
// line after it is a [Row], and the last is a trailer with the number of rows
// and an HMAC-SHA-256, in hex, over every byte before it.
package archive

import (
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"time"

	"filippo.io/age"
	"golang.org/x/crypto/chacha20poly1305"
)

const (
	// Format and Version are what this release writes in a header.
	Format  = "ebb-archive"
	Version = 2
	// Extension ends the name of every finished archive.
	Extension = ".ndjson.gz.age"
	// AuditChannel and AuditStep mark an archive whose lines are audit entries, not rows.
	AuditChannel = "_audit"
	AuditStep    = "audit"

	// DraftSuffix follows the name of a file that is not yet whole.
	DraftSuffix   = ".partial"
	trailerPrefix = `{"count":`
	maxHeader     = 4 << 10
)

// The longest line and the most NDJSON in a file. The writer keeps to the
// reader's bounds, so whatever was written can be read.
var maxLine, maxSize int64 = 1 << 30, 4 << 30

// What can be wrong with a file. No error quotes its content.
var (
	ErrNotArchive = errors.New("the file is not an Ebb archive")
	ErrNoKey      = errors.New("none of the keys opens the archive: add the master key that sealed it to encryption.keys")
	ErrCut        = errors.New("the archive is cut short, or its end is damaged: use another copy")
	ErrDamaged    = errors.New("the archive is damaged: use another copy")
	ErrBadHMAC    = errors.New("the archive's HMAC does not match, so it was changed after it was written: use another copy")
	ErrNewer      = errors.New("the archive was written by a newer Ebb: upgrade to read it")
	ErrLocked     = errors.New("the store's Object Lock forbids changing the archive")
	ErrOldVersion = errors.New("the store keeps an old version of the archive")
	ErrTooLarge   = errors.New("an archive holds at most 1 GiB in a line and 4 GiB in all")
)

// Key is a master key and its id.
type Key struct {
	ID       string
	Identity *age.X25519Identity
}

// Header is an archive's first line.
type Header struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	Channel string    `json:"channel"`
	KeyID   string    `json:"keyId"`
	Created time.Time `json:"created"`
	Step    string    `json:"step"`
	// MAC is the trailer's key, wrapped under the master key: a 24-byte nonce
	// and then XChaCha20-Poly1305. The wrapping key is HKDF-SHA-256 of the
	// identity's text (AGE-SECRET-KEY-1…), with no salt and the info
	// "ebb-archive mac".
	MAC []byte `json:"mac"`
}

type trailer struct {
	Count int    `json:"count"`
	HMAC  string `json:"hmac"`
}

// What a key seals beside the archive itself. Each has a key of its own.
const (
	macPurpose   = "mac"
	indexPurpose = "index"
)

// sealer derives from the secret half of the key. Anyone who has the public
// half can make a file that age opens, but cannot make one that verifies.
func (k Key) sealer(purpose string) (cipher.AEAD, error) {
	secret, err := hkdf.Key(sha256.New, []byte(k.Identity.String()), nil, Format+" "+purpose, chacha20poly1305.KeySize)
	if err != nil {
		return nil, err
	}
	return chacha20poly1305.NewX(secret)
}

func (k Key) seal(purpose string, plain []byte) ([]byte, error) {
	aead, err := k.sealer(purpose)
	if err != nil {
		return nil, err
	}
	nonce := random(aead.NonceSize())
	return aead.Seal(nonce, nonce, plain, nil), nil
}

// unseal tries every key, since a key's id can be changed in the configuration.
func unseal(keys []Key, purpose string, sealed []byte) ([]byte, error) {
	const n = chacha20poly1305.NonceSizeX
	if len(sealed) < n {
		return nil, ErrBadHMAC
	}
	for _, k := range keys {
		aead, err := k.sealer(purpose)
		if err != nil {
			return nil, err
		}
		if plain, err := aead.Open(nil, sealed[:n], sealed[n:], nil); err == nil {
			return plain, nil
		}
	}
	return nil, ErrBadHMAC
}

func random(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}
