package mirth

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dop251/goja"
)

// A datePart is a run of one letter in a pattern of Java's SimpleDateFormat, or else text.
type datePart struct {
	letter byte
	count  int
	text   string
}

func splitPattern(pattern string) (parts []datePart) {
	quoted := false
	for i := 0; i < len(pattern); i++ {
		c := pattern[i]
		isLetter := !quoted && c|0x20 >= 'a' && c|0x20 <= 'z'
		switch {
		case strings.HasPrefix(pattern[i:], "''"):
			parts = append(parts, datePart{text: "'"})
			i++
		case c == '\'':
			quoted = !quoted
		case isLetter && i > 0 && pattern[i-1] == c:
			parts[len(parts)-1].count++
		case isLetter:
			parts = append(parts, datePart{letter: c, count: 1})
		default:
			parts = append(parts, datePart{text: pattern[i : i+1]})
		}
	}
	return parts
}

func (p datePart) isNumeric() bool {
	return strings.IndexByte("ydDHkKhmsS", p.letter) >= 0 || p.letter == 'M' && p.count < 3
}

func (m *module) formatDate(call goja.FunctionCall) goja.Value {
	at := time.UnixMilli(call.Argument(1).ToInteger()).In(m.host.Zone())
	var out []byte
	for _, part := range splitPattern(call.Argument(0).String()) {
		text, ok := part.format(at)
		if !ok {
			panic(m.vm.NewTypeError("the date pattern letter %c is not supported", part.letter))
		}
		out = append(out, text...)
	}
	return m.vm.ToValue(string(out))
}

func (p datePart) format(at time.Time) (text string, ok bool) {
	number := func(n int) (string, bool) {
		digits := strconv.Itoa(n)
		return strings.Repeat("0", max(p.count-len(digits), 0)) + digits, true
	}
	name := func(full string) (string, bool) {
		if p.count > 3 {
			return full, true
		}
		return full[:3], true
	}
	// A week runs from Sunday, and belongs to the year of its Saturday.
	saturday := func() time.Time { return at.AddDate(0, 0, int(time.Saturday-at.Weekday())) }
	switch p.letter {
	case 0:
		return p.text, true
	case 'y', 'Y':
		year := at.Year()
		if p.letter == 'Y' {
			year = saturday().Year()
		}
		if p.count == 2 {
			year %= 100
		}
		return number(year)
	case 'M':
		if p.count > 2 {
			return name(at.Month().String())
		}
		return number(int(at.Month()))
	case 'w':
		return number((saturday().YearDay() + 6) / 7)
	case 'd':
		return number(at.Day())
	case 'D':
		return number(at.YearDay())
	case 'E':
		return name(at.Weekday().String())
	case 'u':
		return number((int(at.Weekday())+6)%7 + 1)
	case 'H':
		return number(at.Hour())
	case 'k':
		return number((at.Hour()+23)%24 + 1)
	case 'K':
		return number(at.Hour() % 12)
	case 'h':
		return number((at.Hour()+11)%12 + 1)
	case 'm':
		return number(at.Minute())
	case 's':
		return number(at.Second())
	case 'S':
		return number(at.Nanosecond() / 1e6)
	case 'a':
		return at.Format("PM"), true
	case 'z':
		return at.Format("MST"), true
	case 'Z':
		return at.Format("-0700"), true
	case 'X':
		return at.Format([]string{"Z07", "Z0700", "Z07:00"}[min(p.count, 3)-1]), true
	}
	return "", false
}

func (m *module) parseDate(call goja.FunctionCall) goja.Value {
	text := call.Argument(1).String()
	at, err := parseDate(splitPattern(call.Argument(0).String()), text, m.host.Zone())
	if err != nil {
		panic(m.vm.NewTypeError("%v: %q", err, text))
	}
	return m.vm.ToValue(at.UnixMilli())
}

var (
	errUnparseable = errors.New("unparseable date")
	zoneText       = regexp.MustCompile(`^(?:(?:GMT|UTC)?([+-]\d\d):?(\d\d)?|Z|UTC|GMT)`)
)

// A dateReader is as lenient as Java's: numbers roll over, and text after the last field is ignored.
type dateReader struct {
	rest   string
	fields ['z']int // by pattern letter
	zone   *time.Location
}

func parseDate(parts []datePart, text string, zone *time.Location) (time.Time, error) {
	r := dateReader{rest: text, zone: zone}
	f := &r.fields
	f['y'], f['M'], f['d'] = 1970, 1, 1
	for i, p := range parts {
		var ok bool
		switch {
		case p.letter == 0:
			r.rest, ok = strings.CutPrefix(r.rest, p.text)
		case p.isNumeric():
			ok = r.number(p, i+1 < len(parts) && parts[i+1].isNumeric())
		case p.letter == 'M':
			f['M'], ok = r.name(1, 12, func(n int) string { return time.Month(n).String() })
		case p.letter == 'E':
			_, ok = r.name(0, 6, func(n int) string { return time.Weekday(n).String() })
		case p.letter == 'a':
			f['a'], ok = r.name(0, 1, func(n int) string { return []string{"AM", "PM"}[n] })
		case p.letter == 'z' || p.letter == 'Z' || p.letter == 'X':
			ok = r.offset()
		default:
			return time.Time{}, fmt.Errorf("the date pattern letter %c is not supported for reading", p.letter)
		}
		if !ok {
			return time.Time{}, errUnparseable
		}
	}
	hour := f['H']
	if !slices.ContainsFunc(parts, func(p datePart) bool { return p.letter == 'H' || p.letter == 'k' }) {
		hour = f['K'] + 12*f['a']
	}
	wall := time.Date(f['y'], time.Month(f['M']), f['d'], hour, f['m'], f['s'], f['S']*1e6, time.UTC)
	return inZone(wall, r.zone), nil
}

// inZone reads a time that the clocks skip or repeat by the offset that Java takes, which is standard time's.
func inZone(wall time.Time, zone *time.Location) time.Time {
	by := func(near time.Time) (at time.Time, holds bool) {
		_, offset := near.In(zone).Zone()
		at = wall.Add(-time.Duration(offset) * time.Second)
		_, actual := at.In(zone).Zone()
		return at, actual == offset
	}
	if at, holds := by(wall.Add(24 * time.Hour)); holds {
		return at
	}
	at, _ := by(wall.Add(-24 * time.Hour))
	return at
}

// number reads all the digits that there are, or as many as the pattern has if another number follows at once.
func (r *dateReader) number(p datePart, fixed bool) bool {
	r.rest = strings.TrimLeft(r.rest, " \t")
	text := r.rest
	if fixed {
		if len(text) < p.count {
			return false
		}
		text = text[:p.count]
	}
	text = text[:len(text)-len(strings.TrimLeft(strings.TrimPrefix(text, "-"), "0123456789"))]
	n, err := strconv.Atoi(text)
	r.rest = r.rest[len(text):]
	switch letter := p.letter; {
	case letter == 'y' && p.count < 3 && len(text) == 2:
		earliest := time.Now().Year() - 80
		r.fields['y'] = earliest + (n-earliest%100+100)%100
	case letter == 'D':
		r.fields['M'], r.fields['d'] = 1, n
	case letter == 'h' && n == 12, letter == 'k' && n == 24:
	case letter == 'h':
		r.fields['K'] = n
	case letter == 'k':
		r.fields['H'] = n
	default:
		r.fields[letter] = n
	}
	return err == nil
}

// name reads one of a range of names, whole or by its first three letters.
func (r *dateReader) name(first, last int, nameOf func(int) string) (n int, ok bool) {
	for n := first; n <= last; n++ {
		full := nameOf(n)
		for _, name := range []string{full, full[:min(len(full), 3)]} {
			if len(r.rest) >= len(name) && strings.EqualFold(r.rest[:len(name)], name) {
				r.rest = r.rest[len(name):]
				return n, true
			}
		}
	}
	return 0, false
}

func (r *dateReader) offset() bool {
	match := zoneText.FindStringSubmatch(r.rest)
	if match == nil {
		return false
	}
	hours, minutes := cmp.Or(match[1], "0"), cmp.Or(match[2], "0")
	offset, _ := time.ParseDuration(hours + "h" + minutes + "m") // the pattern has only digits
	r.rest = r.rest[len(match[0]):]
	r.zone = time.FixedZone("", int(offset.Seconds()))
	return true
}
