package audit

import (
	"bufio"
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLine is the longest entry, and the largest receipt, that VerifyFile reads.
const MaxLine = 64 << 20

// VerifyFile checks an export, a receipt, or the output of `ebb purge --json`,
// as UTF-8 or, with a BOM, UTF-16. Of the last, only `receipt` is signed.
func VerifyFile(r io.Reader, key ed25519.PublicKey, options VerifyOptions) (Report, error) {
	r = transform.NewReader(r, unicode.BOMOverride(transform.Nop))

	// A receipt is one JSON value, so the first value says what the file is.
	var read bytes.Buffer
	var first json.RawMessage
	decoder := json.NewDecoder(io.TeeReader(io.LimitReader(r, MaxLine), &read))
	if decoder.Decode(&first) == nil {
		if receipt := findReceipt(first); receipt != nil {
			if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
				return Report{}, errors.New("text follows the receipt; verify one receipt at a time")
			}
			return verifyReceipt(receipt, key)
		}
		if otherJSON(first) {
			return Report{}, errors.New("this is neither a purge receipt nor one entry a line; use the output of `ebb audit export` as it is")
		}
	}

	verifier := NewVerifier(key, options)
	lines := bufio.NewScanner(io.MultiReader(&read, r))
	lines.Buffer(make([]byte, 64<<10), MaxLine)
	for lines.Scan() {
		verifier.Add(lines.Bytes())
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return Report{}, fmt.Errorf("line %d is over %d MiB, so it is not an audit entry", verifier.line+1, MaxLine>>20)
	}
	if err := lines.Err(); err != nil {
		return Report{}, err
	}
	return verifier.Finish()
}

// otherJSON tells a list of entries, an indented entry or a purge's preview from a tampered line.
func otherJSON(value []byte) bool {
	if LineID(value) != 0 {
		return false
	}
	return value[0] == '[' || bytes.ContainsRune(value, '\n') || gjson.GetBytes(value, "entries").Exists()
}

// findReceipt takes the last `receipt`, as jq and JavaScript do.
func findReceipt(value []byte) []byte {
	var keys map[string]json.RawMessage
	switch {
	case json.Unmarshal(value, &keys) != nil || keys["prev"] != nil:
		return nil
	case bytes.HasPrefix(keys["receipt"], []byte("{")):
		return keys["receipt"]
	case keys["format"] != nil || keys["selector"] != nil:
		return value
	default:
		return nil
	}
}

func verifyReceipt(data []byte, key ed25519.PublicKey) (Report, error) {
	receipt, err := ParseReceipt(data)
	if err == nil {
		err = receipt.Verify(key)
	}
	if err != nil {
		return Report{}, err
	}
	return Report{Receipt: &receipt}, nil
}
