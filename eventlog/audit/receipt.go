package audit

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/tidwall/gjson"
)

// What a receipt says of its own form.
const (
	ReceiptFormat  = "ebb-purge-receipt"
	ReceiptVersion = 2
)

// A Receipt is the signed statement of what a purge removed and what it left.
// The signature covers its JSON in this order, so a new field needs a new version.
type Receipt struct {
	Format            string    `json:"format"`
	Version           int       `json:"version"`
	ID                uint64    `json:"id"` // of the purge's audit entry
	At                time.Time `json:"at"`
	Actor             string    `json:"actor"`
	Reason            string    `json:"reason"`
	Selector          Selector  `json:"selector"`
	Deleted           Messages  `json:"deleted"`
	Held              Held      `json:"held"`
	Pending           int       `json:"pending"`
	Failed            int       `json:"failed"`
	Unsearched        int       `json:"unsearched"`
	ArchivesRewritten int       `json:"archivesRewritten"`
	Files             int       `json:"files"`
	ErasurePending    bool      `json:"erasurePending"`
	Unreachable       []string  `json:"unreachable"`
	// Version 1 has no Coverage and no Proof.
	*Coverage
	Proof *Proof `json:"proof,omitempty"`
	Key   string `json:"key"`
	Sig   []byte `json:"sig,omitempty"`
}

// Coverage says where a purge looked, and what it knows to lie beyond its reach.
type Coverage struct {
	// Complete means that every place answered, with nothing held, pending, failed or unsearched.
	Complete bool `json:"complete"`
	// Matched is false if no place had anything that the selector picks.
	Matched bool    `json:"matched"`
	Places  []Place `json:"places"`
	// Backups were taken before the purge, and keep what it erased.
	Backups []Backups `json:"backups"`
	// Forgotten names the archives and places that an operator gave up for lost.
	Forgotten []string `json:"forgotten"`
}

// A Place is somewhere that copies live, with its answer to a purge. The counts are of messages, rows or files.
type Place struct {
	Name       string `json:"name"`
	Kind       string `json:"kind"`
	Erased     int    `json:"erased"`
	Held       int    `json:"held"`
	Unsearched int    `json:"unsearched"`
	Pending    int    `json:"pending,omitempty"`
	Failed     int    `json:"failed,omitempty"`
	// Children and Files went with the rows that Erased counts, in a table.
	Children int `json:"children,omitempty"`
	Files    int `json:"files,omitempty"`
	// Untied is what can be tied to nobody, so that no selector of this kind could pick it.
	Untied int `json:"untied,omitempty"`
	// Notes say what was not searched and why, or what the place itself cannot erase. They name nobody.
	Notes []string `json:"notes,omitempty"`
}

// Clear reports whether the place answered and left nothing.
func (p Place) Clear() bool { return p.Held+p.Unsearched+p.Pending+p.Failed == 0 }

// Backups sums up the backups under one master key. KeyID is empty for those that are not encrypted.
type Backups struct {
	KeyID string    `json:"keyId"`
	Count int       `json:"count"`
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// A Selector is what a purge asked for, with keyed tags in place of identifiers.
type Selector struct {
	Channel string   `json:"channel,omitempty"`
	Message uint64   `json:"message,omitempty"`
	Tags    []string `json:"tags,omitempty"`
}

// Messages names the messages that a purge removed.
type Messages struct {
	Count int    `json:"count"`
	IDs   Ranges `json:"ids"`
}

// Held names the messages that holds kept, and those holds.
type Held struct {
	Count int      `json:"count"`
	IDs   Ranges   `json:"ids"`
	Holds []uint64 `json:"holds"`
}

// Sign fills in Format, Version, Key and Sig, and a Count that was left zero.
func (r *Receipt) Sign(key ed25519.PrivateKey) error {
	r.Format, r.Version = ReceiptFormat, ReceiptVersion
	r.Key = FormatKey(key.Public().(ed25519.PublicKey))
	r.At = r.At.UTC().Truncate(time.Millisecond)
	r.Deleted.Count = max(r.Deleted.Count, r.Deleted.IDs.Count())
	r.Held.Count = max(r.Held.Count, r.Held.IDs.Count())
	r.Held.Holds = append([]uint64{}, r.Held.Holds...)
	r.Unreachable = append([]string{}, r.Unreachable...)
	if c := r.Coverage; c != nil {
		c.Places = append([]Place{}, c.Places...)
		c.Backups = append([]Backups{}, c.Backups...)
		c.Forgotten = append([]string{}, c.Forgotten...)
	}
	// Through JSON and back, so that text which is not UTF-8 is signed as readers will see it.
	signed, err := r.signed()
	if err == nil {
		err = json.Unmarshal(signed, r)
	}
	if err == nil {
		signed, err = r.signed()
	}
	if err != nil {
		return fmt.Errorf("sign the receipt: %w", err)
	}
	r.Sig = ed25519.Sign(key, signed)
	return nil
}

// signed returns the bytes that the signature covers. An entry's signature covers a hash of 32 bytes, and these are
// always longer, so one signature cannot pass for the other.
func (r Receipt) signed() ([]byte, error) {
	r.Sig = nil
	return json.Marshal(receiptFields(r))
}

// receiptFields is a Receipt without its MarshalJSON.
type receiptFields Receipt

// MarshalJSON writes printable ASCII, as an entry does, so that a reason stays text in a terminal.
func (r Receipt) MarshalJSON() ([]byte, error) {
	text, err := json.Marshal(receiptFields(r))
	ascii := make([]byte, 0, len(text))
	for _, c := range string(text) {
		ascii = appendASCII(ascii, c)
	}
	return ascii, err
}

// ErrReceiptChanged means that a receipt is not what the key signed.
var ErrReceiptChanged = errors.New("the receipt was changed after it was signed")

// Verify checks the receipt against a key that the caller trusts.
func (r Receipt) Verify(key ed25519.PublicKey) error {
	if r.Key != FormatKey(key) {
		return fmt.Errorf("the receipt names another key: %w", ErrWrongKey)
	}
	if signed, err := r.signed(); err != nil || !ed25519.Verify(key, signed, r.Sig) {
		return ErrReceiptChanged
	}
	return nil
}

// ParseReceipt reads a receipt in any layout and key order. It refuses
// whatever a reader would see but the signature would not cover.
func ParseReceipt(data []byte) (Receipt, error) {
	if v := gjson.GetBytes(data, "version").Int(); v > ReceiptVersion {
		return Receipt{}, fmt.Errorf("the receipt has version %d: it was changed, or needs a newer ebb", v)
	}
	var r Receipt
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&r); err != nil {
		return Receipt{}, fmt.Errorf("%w: %w", ErrReceiptChanged, err)
	}
	// encoding/json lets a repeated key, or one in another case, override the one that people read.
	again, err := json.Marshal(r)
	if err != nil || !reflect.DeepEqual(leaves(gjson.ParseBytes(data)), leaves(gjson.ParseBytes(again))) {
		return Receipt{}, fmt.Errorf("%w: a field is missing, repeated or written another way", ErrReceiptChanged)
	}
	return r, nil
}

// leaves maps each path in a JSON value to the scalars found there.
func leaves(value gjson.Result) map[string][]string {
	if value.Type != gjson.JSON {
		return map[string][]string{"": {value.String()}}
	}
	found := map[string][]string{}
	for key, child := range value.ForEach {
		found[key.String()] = append(found[key.String()], child.Type.String())
		for path, scalars := range leaves(child) {
			found[key.String()+"/"+path] = scalars
		}
	}
	return found
}
