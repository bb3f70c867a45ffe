package audit

import (
	"crypto/ed25519"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func sealed(n int, key ed25519.PrivateKey) []string {
	var lines []string
	for range n {
		lines = extended(lines, Entry{Action: Search, Detail: Detail{"results": Int(2)}}, key)
	}
	return lines
}

func headOf(line string) Head {
	e, _ := Parse([]byte(line))
	return e.Head()
}

func extended(lines []string, e Entry, key ed25519.PrivateKey) []string {
	var head Head
	if len(lines) > 0 {
		head = headOf(lines[len(lines)-1])
	}
	e.At, e.Actor, e.Outcome = testTime, "ops", OK
	line, _ := Seal(e, head, key)
	return append(slices.Clip(lines), string(line))
}

func verifyLog(lines []string, options VerifyOptions) (Report, error) {
	return VerifyFile(strings.NewReader(strings.Join(lines, "\n")), publicKey, options)
}

func wantFault(t *testing.T, what string, lines []string, options VerifyOptions, kind FaultKind, id int) {
	t.Helper()
	_, err := verifyLog(lines, options)
	if f, ok := errors.AsType[*Fault](err); !ok || f.Kind != kind || f.ID != uint64(id) {
		t.Errorf("%s: got %v, want entry %d %s", what, err, id, kind)
	}
}

func with(lines []string, from, to int, put ...string) []string {
	return slices.Concat(lines[:from], put, lines[to:])
}

func TestVerifyNamesEveryAlteration(t *testing.T) {
	const n = 6
	log := sealed(n, testKey)
	for i, line := range log {
		id := i + 1
		want := func(what string, lines []string, kind FaultKind, id int) {
			t.Helper()
			wantFault(t, what, lines, VerifyOptions{}, kind, id)
		}
		forged := extended(log[:i], Entry{Action: View}, otherKey)[i]
		want("edited", with(log, i, id, strings.Replace(line, "ops", "eve", 1)), Changed, id)
		want("id edited", with(log, i, id, strings.Replace(line, `"id":`, `"id":9`, 1)), Changed, id)
		want("field after sig", with(log, i, id, line[:len(line)-1]+`,"actor":"eve"}`), Changed, id)
		want("torn", with(log, i, id, line[:100]), Changed, id)
		want("signed by another", with(log, i, id, forged), Changed, id)
		want("forgery before", with(log, i, i, forged), Inserted, id)
		want("forgery after", with(log, id, id, forged), Inserted, id)
		want("noise", with(log, i, i, "noise"), Inserted, id)
		for j := range n + 1 {
			want("copied", with(log, j, j, line), Inserted, id)
		}
		for j := id; j < n; j++ {
			want("run removed", with(log, i, j), Removed, id)
			want("swapped", with(with(log, i, id, log[j]), j, j+1, line), Reordered, id)
			want("moved down", with(with(log, i, id), j, j, line), Reordered, id)
			want("moved up", with(with(log, j, j+1), i, i, log[j]), Reordered, id)
		}
	}
}

func TestEveryByteIsCovered(t *testing.T) {
	log := sealed(3, testKey)
	for i := range len(log[1]) {
		line := []byte(log[1])
		line[i] ^= 1
		wantFault(t, string(line), with(log, 1, 2, string(line)), VerifyOptions{}, Changed, 2)
	}
}

func TestVerifyAcrossBatches(t *testing.T) {
	log := sealed(verifyLines+3, testKey)
	_, err := verifyLog(append(with(log, 1, 2), log[1]), VerifyOptions{})
	if err == nil || err.Error() != "entry 2 was reordered (line 2): entry 3 comes before it" {
		t.Errorf("got %v", err)
	}
}

func TestVerifyFileAsPeopleSaveIt(t *testing.T) {
	log := sealed(3, testKey)
	windows := strings.Join(log, "\r\n\r\n") + "\r\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, text := range []string{"\n" + windows, bom + windows, wide} {
		report, err := VerifyFile(strings.NewReader(text), publicKey, VerifyOptions{})
		if err != nil || report != (Report{Entries: 3, First: 1, Head: headOf(log[2])}) {
			t.Errorf("got %+v, %v", report, err)
		}
	}
	for _, text := range []string{`{"entries":[` + log[0] + `]}`, "[" + log[0] + "]", "{\n  " + log[0][1:]} {
		if _, err := verifyLog([]string{text}, VerifyOptions{}); err == nil || !strings.Contains(err.Error(), "ebb audit export") {
			t.Errorf("%.20s: got %v", text, err)
		}
	}
	if _, err := verifyLog([]string{bom, " "}, VerifyOptions{}); !errors.Is(err, ErrEmpty) {
		t.Errorf("empty: got %v", err)
	}
	if _, err := verifyLog(sealed(3, otherKey), VerifyOptions{}); !errors.Is(err, ErrWrongKey) {
		t.Errorf("another key: got %v", err)
	}
}

func TestRepeatsAndForks(t *testing.T) {
	log, lenient := sealed(4, testKey), VerifyOptions{AllowRepeats: true}
	if report, err := verifyLog(slices.Concat(log[:3], log[1:]), lenient); err != nil || report.Entries != 4 || report.Repeats != 2 {
		t.Errorf("got %+v, %v", report, err)
	}
	fork := extended(log[:2], Entry{Action: View}, testKey)
	wantFault(t, "same id, other text", with(log, 3, 3, fork[2]), lenient, Inserted, 3)
	wantFault(t, "spliced", append(fork, log[3]), lenient, Changed, 4)
	wantFault(t, "cut tail", log[:2], VerifyOptions{Reaches: headOf(log[3])}, Removed, 3)
	wantFault(t, "other tail", fork, VerifyOptions{Reaches: headOf(log[2])}, Changed, 3)
}

func pruned() []string {
	log := sealed(6, testKey)
	log = extended(log, Entry{Action: Hold, Detail: Detail{"reason": Text(awkward)}}, testKey)
	return extended(log, Entry{Action: Prune, Detail: Checkpoint(headOf(log[2]))}, testKey)
}

func TestPrunedLog(t *testing.T) {
	log := pruned()
	for cut := range 4 {
		if report, err := verifyLog(log[cut:], VerifyOptions{}); err != nil || report.First != uint64(cut+1) {
			t.Errorf("without %d: got %+v, %v", cut, report, err)
		}
	}
	wantFault(t, "cut past the checkpoint", log[4:], VerifyOptions{}, Removed, 4)
	wantFault(t, "no checkpoint", log[3:7], VerifyOptions{}, Removed, 1)
	wantFault(t, "first edited", with(log[3:], 0, 1, strings.Replace(log[3], "ops", "eve", 1)), VerifyOptions{}, Changed, 4)
	wantFault(t, "checkpoint edited", with(log[3:], 4, 5, strings.Replace(log[7], "ops", "eve", 1)), VerifyOptions{}, Changed, 8)
	wantFault(t, "other hash", extended(log[:7], Entry{Action: Prune, Detail: Checkpoint(Head{ID: 3})}, testKey)[3:], VerifyOptions{}, Changed, 4)
	wantFault(t, "forged checkpoint", extended(log, Entry{Action: Prune, Detail: Checkpoint(headOf(log[4]))}, otherKey)[5:], VerifyOptions{}, Removed, 4)
}

func TestDocumentedVerifier(t *testing.T) {
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("needs node")
	}
	page, err := os.ReadFile("../../docs/audit.md")
	if err != nil {
		t.Fatal(err)
	}
	_, script, _ := strings.Cut(string(page), "```js\n")
	script, _, _ = strings.Cut(script, "```")
	path := filepath.Join(t.TempDir(), "verify.mjs")
	log := pruned()
	for want, lines := range map[string][]string{
		"entries 1 to 8 verify":           log,
		"entries 4 to 8 verify":           log[3:],
		"the start of the log is missing": log[4:],
		"entry 2: bad hash":               with(log, 1, 2, strings.Replace(log[1], "ops", "eve", 1)),
		"entry 3: does not follow 1":      with(log, 1, 2),
		"entry 1: bad signature":          sealed(1, otherKey),
	} {
		if err := errors.Join(os.WriteFile(path, []byte(script), 0o600), os.WriteFile(path+".log", []byte(strings.Join(lines, "\n")), 0o600)); err != nil {
			t.Fatal(err)
		}
		out, err := exec.Command("node", path, path+".log", FormatKey(publicKey)).CombinedOutput()
		if strings.TrimSpace(string(out)) != want || (err == nil) != strings.HasSuffix(want, "verify") {
			t.Errorf("got %s (%v), want %s", out, err, want)
		}
	}
}

func BenchmarkVerify(b *testing.B) {
	log := sealed(5000, testKey)
	for b.Loop() {
		if _, err := verifyLog(log, VerifyOptions{}); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N*len(log))/b.Elapsed().Seconds(), "entries/s")
}

func FuzzVerifyFile(f *testing.F) {
	log := pruned()
	f.Add(strings.Join(log[3:], "\n"))
	f.Add(signedReceipt(f))
	f.Fuzz(func(t *testing.T, text string) {
		report, err := verifyLog([]string{text}, VerifyOptions{})
		if err == nil && report.Receipt == nil && report.Head != headOf(log[report.Head.ID-1]) {
			t.Errorf("verified %+v", report)
		}
	})
}
