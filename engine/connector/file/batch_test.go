package file

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ebb/engine/config/calendar"
	"ebb/engine/connector"
	ct "ebb/engine/connector/connectortest"
	"ebb/engine/format/formats"
)

func writeWith(t *testing.T, c DestinationSettings) *Destination {
	d := ct.Must(openDestination(c, connector.DestinationOptions{Name: "out", Format: formats.Named("hl7"), Alarm: func(string, string) {}}))
	t.Cleanup(func() { d.Close() })
	return d
}

func sendAll(t *testing.T, d *Destination, deliveries ...connector.Delivery) (all []connector.Outcome) {
	check(t, d.Send(t.Context(), deliveries, func(o []connector.Outcome) error { all = append(all, o...); return nil }))
	return all
}

func TestNamesFromATemplate(t *testing.T) {
	t.Parallel()
	dir, deliveries := t.TempDir(), ct.Deliveries("\x00\xff", "b", "c", "d", "e")
	for i, mrn := range []string{"50%", "", "../x", strings.Repeat("9", 300), "50%"} {
		deliveries[i].Meta = map[string]string{"mrn": mrn, "ward": "north"}
	}
	settings := DestinationSettings{Dir: dir, Name: "{ward}/{mrn}.pdf"}
	got := sendAll(t, writeWith(t, settings), deliveries[:4]...)
	ct.WantStatuses(t, got, connector.Delivered, connector.Rejected, connector.Delivered, connector.Rejected)
	stopAtCommit(t, writeWith(t, settings), deliveries[4:])
	check(t, writeWith(t, DestinationSettings{Dir: dir}).Recover(func(uint64, int) bool { return true }))
	wantFiles(t, filepath.Join(dir, "north"), map[string]string{"50%.pdf": "\x00\xff", "_._x.pdf": "c", "50%.2.pdf": "e"})
	wantFiles(t, dir, nil)
}

func TestHoldWritesNothingBehindARejection(t *testing.T) {
	t.Parallel()
	dir, deliveries := t.TempDir(), ct.Deliveries("a", "b")
	deliveries[1].Meta = map[string]string{"mrn": "7"}
	d := writeWith(t, DestinationSettings{Dir: dir, Name: "{mrn}"})
	d.options.Hold = true
	ct.WantStatuses(t, sendAll(t, d, deliveries...), connector.Rejected, connector.NotTried)
	wantFiles(t, dir, nil)
}

var nightly = ct.Must(calendar.ParseSchedule("0 2 * * *"))

func TestBatchIsOneFileInItsEnvelope(t *testing.T) {
	t.Parallel()
	dir, messages := t.TempDir(), numbered(window+3)
	d := writeWith(t, DestinationSettings{Dir: dir, Name: "DFT.hl7", Batch: nightly})
	got := sendAll(t, d, ct.Deliveries(append(messages, "not HL7")...)...)
	ct.WantStatuses(t, got[window+2:], connector.Delivered, connector.Rejected)
	d.EndBatch(t.Context())
	d.EndBatch(t.Context())
	files := contents(dir)
	if text := files["DFT.hl7"]; len(files) != 1 || !strings.HasPrefix(text, "FHS|") || !strings.HasSuffix(text, strings.Join(messages, "")+"BTS|515\rFTS|1\r") {
		t.Errorf("%d files, and %.200q", len(files), text)
	}
}

// stopping is a file system whose user stops for good after a number of changes.
type stopping struct {
	FileSystem
	left int
}

func (s *stopping) step(change func() error) error {
	s.left--
	if s.left < 0 {
		return errStopped
	}
	return change()
}

func (s *stopping) Write(ctx context.Context, dir string, files []NewFile) error {
	return s.step(func() error { return s.FileSystem.Write(ctx, dir, files) })
}

func (s *stopping) Rename(ctx context.Context, from, to string) error {
	return s.step(func() error { return s.FileSystem.Rename(ctx, from, to) })
}

func (s *stopping) Remove(ctx context.Context, path string) error {
	return s.step(func() error { return s.FileSystem.Remove(ctx, path) })
}

func TestBatchIsExactlyOnceWhereverItStops(t *testing.T) {
	t.Parallel()
	messages := numbered(3)
	for steps, stopped := 0, true; stopped; steps++ {
		dir, logged := t.TempDir(), map[uint64]bool{}
		run := func(files *stopping) {
			d := writeWith(t, DestinationSettings{Dir: dir, Batch: nightly})
			d.fs = files
			defer d.Close()
			_ = d.Recover(func(message uint64, _ int) bool { return logged[message] })
			for _, v := range ct.Deliveries(messages...) {
				if logged[v.Message] {
					continue
				}
				err := d.Send(t.Context(), []connector.Delivery{v}, func([]connector.Outcome) error {
					return files.step(func() error { logged[v.Message] = true; return nil })
				})
				if errors.Is(err, errStopped) {
					return
				}
			}
			d.EndBatch(t.Context())
		}
		first := &stopping{local{}, steps}
		run(first)
		stopped = first.left < 0
		run(&stopping{local{}, 100})
		names := slices.Sorted(maps.Keys(contents(dir)))
		var r ct.Receiver
		check(t, open(dir, &r).Drain(t.Context()))
		r.Want(t, messages...)
		if len(names) > 2 || names[0][0] == '.' {
			t.Errorf("after %d steps: %q", steps, names)
		}
	}
}
