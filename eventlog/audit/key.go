package audit

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"strings"
)

const (
	keyPrefix = "ed25519:"
	bom       = "\ufeff"
)

// FormatKey writes the public key as the one line that `ebb audit key` prints.
func FormatKey(key ed25519.PublicKey) string {
	return keyPrefix + base64.StdEncoding.EncodeToString(key)
}

// ParseKey reads what FormatKey writes.
func ParseKey(line string) (ed25519.PublicKey, error) {
	text, ok := strings.CutPrefix(strings.TrimSpace(strings.TrimPrefix(line, bom)), keyPrefix)
	key, err := base64.StdEncoding.DecodeString(text)
	if !ok || err != nil || len(key) != ed25519.PublicKeySize {
		return nil, errors.New("not an audit key: give the whole " + keyPrefix + "... line that `ebb audit key` prints")
	}
	return key, nil
}
