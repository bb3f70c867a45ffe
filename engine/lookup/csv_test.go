package lookup

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ebb/engine/alarm"
)

func TestAGoodEditOfOneFileLeavesTheAlarmOfAnother(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := &Service{Alarms: &alarm.Set{Logger: slog.New(slog.DiscardHandler), Now: time.Now}}
	save := func(name, text string) []alarm.Alarm {
		path, then := filepath.Join(dir, name), time.Now().Add(-time.Minute)
		if os.WriteFile(path, []byte(text), 0o600) != nil || os.Chtimes(path, then, then) != nil {
			t.Fatal("the file cannot be written")
		}
		_, _ = s.Check(&Settings{CSV: &CSV{Path: path, Shown: name, Key: "code"}, identity: name})
		return s.Alarms.List()
	}
	save("wards.csv", "code,name\n1,east\n")
	save("wards.csv", "name\neast\n")
	if alarms := save("labs.csv", "code,name\n1,blood\n"); len(alarms) != 1 || !strings.Contains(alarms[0].Message, "wards.csv") {
		t.Errorf("with wards.csv still unreadable, the alarms are %v", alarms)
	}
	if alarms := save("wards.csv", "code,name\n1,west\n"); len(alarms) != 0 {
		t.Errorf("with both files readable, the alarms are %v", alarms)
	}
}
