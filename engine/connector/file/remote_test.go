package file

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"ebb/engine/config"
	"ebb/engine/connection/s3"
	"ebb/engine/connection/servertest"
	"ebb/engine/connection/sftp"
	"ebb/engine/connector"
	ct "ebb/engine/connector/connectortest"
	"ebb/engine/format/formats"
)

func writeOver(t testing.TB, s DestinationSettings, r *ct.Receiver) *Destination {
	d := ct.Must(openDestination(s, connector.DestinationOptions{Channel: "adt", Name: "out", Format: formats.Named("hl7"), Alarm: r.SetAlarm}))
	t.Cleanup(func() { d.Close() })
	return d
}

func TestSettingsWorkTheSameOnAServer(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) (Remote, string){
		"sftp": func(t *testing.T) (Remote, string) { return servertest.NewSFTP(t).Settings(), t.TempDir() + "/new" },
		"s3": func(t *testing.T) (Remote, string) {
			return servertest.NewS3(t).NewBucket("media", servertest.Plain).Settings(), "."
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			remote, dir := open(t)
			files := ct.Must(remote.Open())
			defer files.Close()
			var r ct.Receiver
			one, two := ct.Message("1"), ct.Message("2", "NTE|"+strings.Repeat("x", 2*aheadSize))
			ct.Send(t, writeOver(t, DestinationSettings{Remote: remote, Dir: dir, Name: "same.hl7"}, &r), one, two)
			if info, err := os.Stat(dir + "/same.hl7"); name == "sftp" && (err != nil || info.Mode().Perm() != 0o640) {
				t.Errorf("the file is %v: %v", info, err)
			}
			ct.Send(t, writeOver(t, DestinationSettings{Remote: remote, Dir: dir, Name: "{id}/left.txt"}, &r), one)
			ct.Send(t, writeOver(t, DestinationSettings{Remote: remote, Dir: dir, Name: "left.txt"}, &r), one)
			batch := writeOver(t, DestinationSettings{Remote: remote, Dir: dir, Name: "whole.hl7", Batch: new(config.Schedule)}, &r)
			ct.Send(t, batch, ct.Message("3"))
			ct.Send(t, batch, ct.Message("4"))
			batch.EndBatch(t.Context())

			source := SourceSettings{Remote: remote, Dir: dir, Patterns: []string{"*.HL7"}, ByName: true, MinAge: 50 * time.Millisecond, KeepProcessed: true}
			check(t, ct.Must(openSource(source, r.Options("hl7", 1<<20))).Drain(t.Context()))
			r.Want(t, two, one, ct.Message("3"), ct.Message("4"))
			var left []string
			check(t, files.Walk(t.Context(), dir, func(f Info) error {
				left = append(left, f.Name)
				return nil
			}))
			slices.Sort(left)
			want := []string{"1/left.txt", "left.txt", "processed/same.2.hl7", "processed/same.hl7", "processed/whole.hl7"}
			if !slices.Equal(left, want) || len(r.Alarms()) != 0 || r.Cursors() != 0 {
				t.Errorf("%q are left, with %d cursors and the alarms %v", left, r.Cursors(), r.Alarms())
			}
		})
	}
}

func TestAServersClockCannotMakeAFileOldEnough(t *testing.T) {
	t.Parallel()
	s := SourceSettings{Remote: sftp.Settings{}, MinAge: time.Second}
	if got := s.timeUntilReady(time.Hour); got != time.Second {
		t.Errorf("a file that seems an hour old waits %s", got)
	}
}

func TestAStopBetweenCopyAndRemovalRepeatsNoObject(t *testing.T) {
	t.Parallel()
	bucket := servertest.NewS3(t).NewBucket("media", servertest.Plain)
	var refusing atomic.Bool
	front := bucket.Forbidding(refusing.Load, http.MethodDelete)
	remote := bucket.Settings()
	remote.Host = strings.TrimPrefix(front.URL, "http://")
	settings := DestinationSettings{Remote: remote, Dir: "out"}
	var r ct.Receiver
	refusing.Store(true)
	first := writeOver(t, settings, &r)
	ct.Send(t, first, "text")
	if alarm := r.Alarms()[connector.AlarmUnpublished]; first.Close() == nil || !strings.Contains(alarm, "s3:DeleteObject") {
		t.Errorf("the alarm is %q", alarm)
	}
	refusing.Store(false)
	check(t, writeOver(t, settings, &r).Recover(func(uint64, int) bool { return true }))
	if keys := bucket.Versions(""); !slices.Equal(keys, []string{"out/1-1.hl7"}) {
		t.Errorf("the bucket has %q", keys)
	}
}

func TestStagesAppearOnceAServerIsBack(t *testing.T) {
	t.Parallel()
	server, dir := servertest.NewSFTP(t), t.TempDir()
	var r ct.Receiver
	d := writeOver(t, DestinationSettings{Remote: server.Settings(), Dir: dir}, &r)
	check(t, os.WriteFile(d.path(stage{message: 1, n: 1}), []byte("text"), 0o600))
	server.Kill()
	if d.Recover(func(uint64, int) bool { return true }) == nil || !strings.Contains(r.Alarms()[connector.AlarmUndeliverable], "refused") {
		t.Errorf("the alarms are %v", r.Alarms())
	}
	server.Start()
	ct.Eventually(t, "the file appears, with no new delivery", func() bool {
		_, err := os.Stat(filepath.Join(dir, "1-1.hl7"))
		return err == nil && len(r.Alarms()) == 0
	})
}

func TestAFullDiskOnAServerLosesNothing(t *testing.T) {
	t.Parallel()
	server, dir := servertest.NewSFTP(t), t.TempDir()
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", dir).CombinedOutput(); err != nil {
		t.Skipf("mounting is not allowed here: %v %s", err, out)
	}
	t.Cleanup(func() { check(t, exec.Command("umount", "-l", dir).Run()) })
	filler := filepath.Join(dir, "filler")
	check(t, os.WriteFile(filler, make([]byte, 2<<20-8<<10), 0o600))
	var r ct.Receiver
	d := writeOver(t, DestinationSettings{Remote: server.Settings(), Dir: dir}, &r)
	body := strings.Repeat("x", 100<<10)
	outcomes := ct.Send(t, d, "small", body)
	ct.WantStatuses(t, outcomes, connector.Failed, connector.NotTried)
	if alarm := r.Alarms()[connector.AlarmUndeliverable]; outcomes[0].Code != "disk-full" || !strings.Contains(alarm, "is full") {
		t.Errorf("%+v, and the alarm %q", outcomes[0], alarm)
	}
	check(t, os.Remove(filler))
	if left := ct.Must(os.ReadDir(dir)); len(left) != 0 {
		t.Errorf("%v are left", left)
	}
	ct.WantStatuses(t, ct.Send(t, d, "small", body), connector.Delivered, connector.Delivered)
	if written := ct.Must(os.ReadFile(filepath.Join(dir, "2-1.hl7"))); string(written) != body || len(r.Alarms()) != 0 {
		t.Errorf("%d bytes are written, with the alarms %v", len(written), r.Alarms())
	}
}

func TestASilentServerTimesOut(t *testing.T) {
	t.Parallel()
	silent := ct.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	const timeout = 100 * time.Millisecond
	for _, remote := range []Remote{
		sftp.Settings{Address: silent.Addr().String(), Password: "p", Timeout: timeout},
		s3.Settings{Host: silent.Addr().String(), Bucket: "media", AccessKey: "a", SecretKey: "b", Timeout: timeout},
	} {
		var r ct.Receiver
		outcome := ct.Send(t, writeOver(t, DestinationSettings{Remote: remote, Dir: "out"}, &r), "text")[0]
		if outcome.Status != connector.Failed || outcome.Code != "timeout" || r.Alarms()[connector.AlarmUndeliverable] == "" {
			t.Errorf("%T gave %+v", remote, outcome)
		}
	}
}

// BenchmarkSFTP moves files of 1 KB, each time over a new login. OpenSSH's client runs in batch mode: it puts each
// file, with and without the flush that Ebb always asks for, and it gets and removes each.
func BenchmarkSFTP(b *testing.B) {
	const files = 2000
	server, client := servertest.NewSFTP(b), servertest.Program(b, "sftp")
	fill := func() string {
		dir := b.TempDir()
		for i := range files {
			check(b, os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), []byte(kilobyte), 0o600))
		}
		return dir
	}
	known := filepath.Join(b.TempDir(), "known_hosts")
	check(b, os.WriteFile(known, fmt.Appendf(nil, "[127.0.0.1]:%d %s\n", server.Port, server.HostKey), 0o600))
	openSSH := func(commands string) func(b *testing.B, from, to string) {
		return func(b *testing.B, from, to string) {
			cmd := exec.Command(client, "-q", "-F", "none", "-b", "-", "-i", server.Key, "-o", "UserKnownHostsFile="+known,
				"-P", fmt.Sprint(server.Port), server.User+"@127.0.0.1")
			cmd.Stdin = strings.NewReader(fmt.Sprintf(commands, from, to))
			if said, err := cmd.CombinedOutput(); err != nil {
				b.Fatalf("%v: %.500s", err, said)
			}
		}
	}
	for _, c := range []struct {
		name string
		move func(b *testing.B, from, to string)
	}{
		{"to/ebb", func(b *testing.B, _, to string) {
			ct.Send(b, writeOver(b, DestinationSettings{Remote: server.Settings(), Dir: to}, new(ct.Receiver)), slices.Repeat([]string{kilobyte}, files)...)
		}},
		{"to/openssh", openSSH("put %s/* %s\n")},
		{"to/openssh-flushed", openSSH("put -f %s/* %s\n")},
		{"from/ebb", func(b *testing.B, from, _ string) {
			var r ct.Receiver
			check(b, ct.Must(openSource(SourceSettings{Remote: server.Settings(), Dir: from}, r.Options("hl7", 1<<20))).Drain(b.Context()))
			if n := len(r.Messages()); n != files {
				b.Fatalf("%d files were taken", n)
			}
		}},
		{"from/openssh", openSSH("get %[1]s/* %[2]s\nrm %[1]s/*\n")},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				from, to := fill(), b.TempDir()
				b.StartTimer()
				c.move(b, from, to)
			}
			b.ReportMetric(float64(b.N*files)/b.Elapsed().Seconds(), "files/s")
		})
	}
}

func TestABucketThatLocksNewObjectsKeepsEachStageAsAnOldVersion(t *testing.T) {
	t.Parallel()
	bucket := servertest.NewS3(t).NewBucket("media", servertest.Lockable)
	check(t, bucket.Client.SetObjectLockConfig(t.Context(), bucket.Name, new(minio.Compliance), new(uint(1)), new(minio.Days)))
	var r ct.Receiver
	d := writeOver(t, DestinationSettings{Remote: bucket.Settings(), Dir: "out", Name: "sub/{id}.hl7"}, &r)
	ct.WantStatuses(t, ct.Send(t, d, "text"), connector.Delivered)
	kept := slices.Compact(bucket.Versions(""))
	if want := []string{"out/" + d.prefix + "1-1-sub%2F1.hl7", "out/sub/1.hl7"}; !slices.Equal(kept, want) {
		t.Errorf("the bucket has %q, want %q", kept, want)
	}
	if visible := ct.Must(d.stages(t.Context())); len(visible) > 0 || len(r.Alarms()) > 0 {
		t.Errorf("the stages are %v, and the alarms %v", visible, r.Alarms())
	}
}
