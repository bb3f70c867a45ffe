// Package keys owns what makes the log readable: two random keys for each
// message, kept in fixed slots so that each can be destroyed on its own, and
// the master keys that wrap them.
package keys

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"

	"filippo.io/age"
)

// Ring is the project's master keys. The zero Ring is `encryption: none`.
type Ring struct {
	Current    string
	Identities map[string]*age.X25519Identity
}

// MissingMasterError says that stored keys are wrapped under a master key
// that the ring lacks.
type MissingMasterError struct {
	ID string
	// Wrong is set when the ring has a different key under that id.
	Wrong bool
}

func (e *MissingMasterError) Error() string {
	if e.Wrong {
		return fmt.Sprintf("master key %q is not the key that this store was sealed under", e.ID)
	}
	return fmt.Sprintf("this store is sealed under master key %q, which is not in encryption.keys", e.ID)
}

// newFileKey makes a key file's own key. Without a master key it is all
// zeros, which leaves the slots open to anyone and the format the same.
func (r Ring) newFileKey() (key Key, wrapped []byte, err error) {
	if r.Current == "" {
		return key, nil, nil
	}
	_, _ = rand.Read(key[:]) // never fails
	var out bytes.Buffer
	w, err := age.Encrypt(&out, r.Identities[r.Current].Recipient())
	if err != nil {
		return key, nil, err
	}
	if _, err := w.Write(key[:]); err != nil {
		return key, nil, err
	}
	err = w.Close()
	return key, out.Bytes(), err
}

func (r Ring) openFileKey(h header) (key Key, err error) {
	if h.Master == "" {
		return key, nil
	}
	identity := r.Identities[h.Master]
	if identity == nil {
		return key, &MissingMasterError{ID: h.Master}
	}
	plain, err := age.Decrypt(bytes.NewReader(h.Wrapped), identity)
	if err != nil {
		return key, &MissingMasterError{ID: h.Master, Wrong: true}
	}
	_, err = io.ReadFull(plain, key[:])
	return key, err
}
