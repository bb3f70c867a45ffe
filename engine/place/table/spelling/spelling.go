// Package spelling owns which texts stand for the same value of a column, such as 7 and +007 in a column of numbers.
// It needs no database, so a table's rows and their archived copies are compared alike.
package spelling

import (
	"encoding/hex"
	"math/big"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"

	"ebb/engine/format"
	"ebb/engine/place/table/catalog"
)

// Kind is a way in which values are written.
type Kind uint8

// The kinds.
const (
	Text   Kind = iota // has one spelling
	Padded             // is text in which spaces at the end do not count
	Number
	Hex // is a UUID, or bytes
	Bool
	Time
	Instant // is a Time that the database writes in UTC, perhaps without saying so
	TimeOfDay
	Address // is of a host, a network or a device
)

// Kinds lists them all.
var Kinds = []Kind{Text, Padded, Number, Hex, Bool, Time, Instant, TimeOfDay, Address}

var byClass = map[catalog.Class]Kind{
	catalog.Integer: Number, catalog.UUID: Hex, catalog.Bytes: Hex, catalog.Bool: Bool,
	catalog.Instant: Instant, catalog.LocalTime: Time,
}

// byType has the types of PostgreSQL and MySQL for which the class does not say enough.
var byType = map[string]Kind{
	"bpchar": Padded, "char": Padded, "time": TimeOfDay,
	"numeric": Number, "decimal": Number, "float4": Number, "float8": Number, "float": Number, "double": Number, "year": Number,
	"inet": Address, "cidr": Address, "inet4": Address, "inet6": Address, "macaddr": Address, "macaddr8": Address,
}

// Of returns the kind of a column's values.
func Of(column catalog.Column) Kind {
	if column.Class == catalog.Dynamic {
		return ofAffinity(strings.ToLower(column.Type))
	}
	if kind, known := byType[column.Type]; known {
		return kind
	}
	return byClass[column.Class]
}

// ofAffinity follows the rules by which SQLite converts a value, given the type that its column was declared with.
func ofAffinity(declared string) Kind {
	has := func(part string) bool { return strings.Contains(declared, part) }
	switch {
	case has("int"):
		return Number
	case has("char"), has("clob"), has("text"), declared == "", declared == "any":
		return Text
	case has("blob"):
		return Hex
	}
	return Number
}

var uuid = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$|^[0-9A-F]{8}(-[0-9A-F]{4}){3}-[0-9A-F]{12}$`)

const uuidLength = 36

// Stored returns the kind of one value in a column of this kind. A UUID is one in whatever column it is stored.
func (k Kind) Stored(text string) Kind {
	if len(text) == uuidLength && k != Hex && uuid.MatchString(text) {
		return Hex
	}
	return k
}

// UUID returns a UUID in lower case and with its hyphens, however it was spelt.
func UUID(text string) (string, bool) {
	h, ok := hexadecimal(text)
	if !ok || len(h) != 32 {
		return "", false
	}
	return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:], true
}

// Canonical returns the text that all spellings of a value share, or false if the text is no value of this kind.
// zone is that of a time which names none.
func (k Kind) Canonical(text string, zone *time.Location) (string, bool) {
	trimmed := strings.TrimSpace(text)
	switch k {
	case Padded:
		return strings.TrimRight(text, " "), true
	case Number:
		return number(trimmed)
	case Hex:
		return hexadecimal(trimmed)
	case Bool:
		return boolean(trimmed)
	case Time, Instant:
		canonical, err := format.Datetime.Normalize(text, zone)
		return canonical, err == nil
	case TimeOfDay:
		return timeOfDay(trimmed)
	case Address:
		return address(trimmed)
	}
	return text, true
}

// CanonicalStored is Canonical for a text that the database wrote.
func (k Kind) CanonicalStored(text string, zone *time.Location) (string, bool) {
	if k == Instant {
		zone = time.UTC
	}
	return k.Canonical(text, zone)
}

// Same reports whether a text that someone typed stands for a stored value.
func (k Kind) Same(stored, typed string, zone *time.Location) bool {
	canonical, ok := k.CanonicalStored(stored, zone)
	if !ok {
		return stored == typed
	}
	other, ok := k.Canonical(typed, zone)
	return ok && canonical == other
}

// The bound on a decimal's exponent is also one on the work of reading it.
var (
	decimal  = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$`)
	withBase = regexp.MustCompile(`^[+-]?0([xX][0-9a-fA-F]+|[oO][0-7]+|[bB][01]+)$`)
)

// number gives an integer in decimal, and any other number as a fraction.
func number(text string) (string, bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return strconv.FormatInt(n, 10), true
	}
	text = strings.ReplaceAll(text, "_", "")
	if !decimal.MatchString(text) && !withBase.MatchString(text) {
		return "", false
	}
	n, ok := new(big.Rat).SetString(text)
	if !ok {
		return "", false
	}
	return n.RatString(), true
}

func hexadecimal(text string) (string, bool) {
	text = strings.Trim(strings.ToLower(strings.TrimSpace(text)), "{}")
	for _, prefix := range []string{"urn:uuid:", "0x", `\x`} {
		text = strings.TrimPrefix(text, prefix)
	}
	text = strings.ReplaceAll(text, "-", "")
	_, err := hex.DecodeString(text)
	return text, err == nil
}

func boolean(text string) (string, bool) {
	switch strings.ToLower(text) {
	case "t", "on":
		return "true", true
	case "f", "off":
		return "false", true
	}
	canonical, err := format.Bool.Normalize(text, time.UTC)
	return canonical, err == nil
}

func timeOfDay(text string) (string, bool) {
	for _, layout := range []string{time.TimeOnly, "15:04", "150405"} {
		if at, err := time.Parse(layout, text); err == nil {
			return at.Format("15:04:05.999999999"), true
		}
	}
	return "", false
}

func address(text string) (string, bool) {
	if host, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(host, host.BitLen()).String(), true
	}
	if network, err := netip.ParsePrefix(text); err == nil {
		return network.String(), true
	}
	device, err := net.ParseMAC(text)
	return device.String(), err == nil
}
