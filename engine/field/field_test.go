package field

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"ebb/engine/hl7"
)

const header = `MSH|^~\&|WARD|NORTH|LAB|SOUTH|20240301233000.1234-0330^S||ADT^A40|C1|P|2.5`

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func wantError(t testing.TB, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got error %v, want one with %q", err, cause)
	}
}

func read(t testing.TB, format, message string, specs ...Spec) (Values, error) {
	t.Helper()
	set, err := Compile(format, specs)
	if err != nil {
		t.Fatal(err)
	}
	if format == JSON {
		return set.FromJSON([]byte(message))
	}
	m, err := hl7.Parse([]byte(message), "")
	if err != nil {
		t.Fatal(err)
	}
	return set.FromHL7(m)
}

type readCase struct {
	paths string
	kind  Type
	want  []string
}

func checkReads(t *testing.T, format, message string, cases []readCase) {
	t.Helper()
	for _, c := range cases {
		got, err := read(t, format, message, Spec{"f", strings.Fields(c.paths), c.kind})
		if err != nil || !reflect.DeepEqual(got, Values{c.want}) {
			t.Errorf("%s = %q, %v; want %q", c.paths, got, err, c.want)
		}
	}
}

func TestFromHL7(t *testing.T) {
	message := header + "||||||8859/1\rPID|1||1^^^A&9&ISO~2^^^&8&ISO~~\"\"||M\xf8ller^^|Y|20240301120000-0030\rMRG|3~1\rPID|2||4\r"
	checkReads(t, HL7, message, []readCase{
		{"PID.3.1", Text, []string{"1", "2", "4"}},
		{"PID.3.1 MRG.1.1", Text, []string{"1", "2", "4", "3"}},
		{"PID.3.1+PID.3.4", Text, []string{"1^A", "2^&8&ISO", "4^"}},
		{"PID[1].3.1", Text, []string{"4"}},
		{"PID.3[1].4.2", Text, []string{"8"}},
		{"PID.5", "", []string{"Møller"}},
		{"NK1.1", Text, nil},
		{"PID.6", Bool, []string{"true"}},
		{"MSH.7 PID.7", Datetime, []string{"2024-03-02T03:00:00.1234Z", "2024-03-01T12:30:00Z"}},
	})
}

func TestManyValuesStayDistinct(t *testing.T) {
	message, want := header, []string{}
	for i := range 200 {
		message += fmt.Sprintf("\rOBX|%d", i%50)
		if i < 50 {
			want = append(want, fmt.Sprint(i))
		}
	}
	checkReads(t, HL7, message, []readCase{{"OBX.1", Text, want}})
}

func TestFromJSON(t *testing.T) {
	record := `{"id":12345678901234567891,"docs":["a",["b"],"a",null,""],"items":[{"k":1},{"k":"\u00f8"}],"hold":null,"on":true,
		"at":[1709296200000,"1709296200001",1.709296200002e12,"2024-03-01T14:00:00.5+01:00","2024-03-01 10:00-0330","2024-03-02"]}`
	checkReads(t, JSON, record, []readCase{
		{"id", Text, []string{"12345678901234567891"}},
		{"docs", Text, []string{"a", "b"}},
		{"items.#.k", Text, []string{"1", "ø"}},
		{"hold", Text, nil},
		{"hold", Datetime, nil},
		{"hold", Bool, []string{"false"}},
		{"absent", Bool, nil},
		{"on", Bool, []string{"true"}},
		{"at", Datetime, []string{"2024-03-01T12:30:00Z", "2024-03-01T12:30:00.001Z", "2024-03-01T12:30:00.002Z",
			"2024-03-01T13:00:00.5Z", "2024-03-01T13:30:00Z", "2024-03-02T00:00:00Z"}},
	})
}

func TestBadValueKeepsTheOtherFields(t *testing.T) {
	for _, c := range []struct {
		value string
		kind  Type
		cause string
	}{
		{"1709296200", Datetime, "unix seconds"}, {"1709296200000000", Datetime, "years"}, {`"SECRET"`, Datetime, "ISO 8601"},
		{`"2023-02-29"`, Datetime, "ISO 8601"}, {`"NaN"`, Datetime, "ISO 8601"}, {`"SECRET"`, Bool, "neither"}, {`{"SECRET":1}`, Text, "object"},
	} {
		got, err := read(t, JSON, `{"id":"7","v":`+c.value+`}`, Spec{"v", []string{"v"}, c.kind}, Spec{"id", []string{"id"}, Text})
		same(t, got, Values{nil, {"7"}})
		wantError(t, err, c.cause)
		var fault *Error
		if !errors.As(err, &fault) || !fault.Has("v") || fault.Has("id") || strings.Contains(err.Error(), strings.Trim(c.value, `"`)) {
			t.Errorf("%s: got %v", c.value, err)
		}
	}
}

func TestCompileRefuses(t *testing.T) {
	for _, c := range [][3]string{
		{HL7, "PID", "bad HL7 path"}, {HL7, "PID.3.1+PID.4.1", "one field"}, {HL7, "MSH.2", "delimiters"},
		{JSON, "$.id", "bad JSON path"}, {JSON, "items[0].id", "bad JSON path"}, {Raw, "id", "no fields"}, {"xml", "id", "unknown format"},
	} {
		_, err := Compile(c[0], []Spec{{Name: "f", Paths: []string{c[1]}}})
		wantError(t, err, c[2])
	}
}

func TestNormalize(t *testing.T) {
	for _, c := range [][4]string{
		{HL7, "datetime", "202403011230", "2024-03-01T12:30:00Z"},
		{HL7, "datetime", "2024-03-01T13:30:00+01:00", "2024-03-01T12:30:00Z"},
		{JSON, "datetime", "1709296200000", "2024-03-01T12:30:00Z"},
		{JSON, "bool", "TRUE", "true"},
		{JSON, "text", " 007", " 007"},
	} {
		got, err := Normalize(c[0], Type(c[1]), c[2])
		same(t, err, nil)
		same(t, got, c[3])
	}
}

func TestCheckJSON(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	same(t, CheckJSON([]byte(nested(MaxDepth))), nil)
	same(t, CheckJSON([]byte(`"\"`+strings.Repeat("{", 500)+`"`)), nil)
	for record, cause := range map[string]string{
		nested(MaxDepth + 1): "limit of 128", "\"\xf8\"": "not UTF-8", `{"a":x}`: "at byte 6", `{"a":`: "cut short", "": "cut short", "{\x00}\x00": "UTF-16",
	} {
		wantError(t, CheckJSON([]byte(record)), cause)
	}
}

var kilobyte = header + "\rPID|1||111^^^HOSP||Doe^Jane\r" + strings.Repeat("OBX|3|NM|718-7^Hemoglobin^LN||13.4|g/dL|12-16|N|||F\r", 17)

func BenchmarkFromHL7(b *testing.B) {
	set, _ := Compile(HL7, []Spec{{"mrn", []string{"PID.3.1"}, Text}, {"facility", []string{"MSH.4.1"}, Text}})
	raw := []byte(kilobyte)
	b.ReportAllocs()
	for b.Loop() {
		m, _ := hl7.Parse(raw, "")
		_, _ = set.FromHL7(m)
	}
}
