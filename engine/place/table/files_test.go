package table_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"ebb/engine/connection/database"
	"ebb/engine/connection/databasetest"
	"ebb/engine/connection/servertest"
	"ebb/engine/enginetest"
	"ebb/engine/purge"
	"ebb/engine/search"
	"ebb/engine/sweep"
)

// remoteFolder is a folder that a project reaches over SFTP, as the connection media.
type remoteFolder struct {
	t   *testing.T
	dir string
}

// newSFTPRig puts the folder's path in the place of DIR in the settings.
func newSFTPRig(t *testing.T, db *databasetest.Database, settings string, files ...string) (*rig, remoteFolder) {
	r, folder := newRig(t, db, ""), remoteFolder{t, t.TempDir()}
	r.Settings("connections: { app: " + db.YAML() + ", media: " + servertest.NewSFTP(t).YAML() + " }\n" +
		strings.ReplaceAll(settings, "DIR", folder.dir))
	for _, name := range files {
		path := filepath.Join(folder.dir, name)
		enginetest.Must(0, os.MkdirAll(filepath.Dir(path), 0o750))
		enginetest.Must(0, os.WriteFile(path, []byte("content of "+name), 0o600))
	}
	return r, folder
}

func (f remoteFolder) wantFiles(want string) {
	f.t.Helper()
	var names []string
	enginetest.Must(0, fs.WalkDir(os.DirFS(f.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	if got := strings.Join(names, " "); got != want {
		f.t.Fatalf("files left: %s\nwant: %s", got, want)
	}
}

func TestARowsFilesOverSFTP(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r, folder := newSFTPRig(t, db, sessions+"    files: { column: note, connection: media, dir: DIR/audio }\n",
			"audio/a/1", "audio/2", "audio/4", "outside")
		db.Run("insert into sessions (id, org, created_at, note) values (1, 'a', " + old + ", 'a/1'), (2, 'b', " + fresh + ", '2'), " +
			"(3, 'b', " + fresh + ", 'absent'), (4, 'c', " + fresh + ", '4'), (5, 'a', " + old + ", '../outside')")
		r.Open()
		want(t, r.sweep(accept), `"files":1`, `"failed":1`)
		want(t, r.export(search.Selector{Tenant: "b"})["tables/sessions/2"], "content of audio/2")
		want(t, answerOf(r.purge(search.Selector{Tenant: "b"}), "sessions"), `"erased":2`, `"files":1`, "1 of the files that its rows named")
		folder.wantFiles("audio/4 outside")

		// A folder that is not mounted does not pass for one whose files are gone.
		audio := filepath.Join(folder.dir, "audio")
		enginetest.Must(0, os.Rename(audio, audio+".away"))
		want(t, r.purge(search.Selector{Tenant: "c"}), `"complete":false`, "files of deleted rows")
		enginetest.Must(0, os.Rename(audio+".away", audio))
		r.sweep(sweep.RetentionRequest{})
		folder.wantFiles("outside")
	}, database.SQLite)
}

func TestARowsFileIsNotReachedThroughALinkOutOfItsFolder(t *testing.T) {
	for name, connection := range map[string]string{"local": "", "sftp": "connection: media, "} {
		t.Run(name, func(t *testing.T) {
			databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
				r, folder := newSFTPRig(t, db, sessions+"    files: { column: note, "+connection+"dir: DIR/audio }\n",
					"audio/real/1", "audio/real/2", "other/3", "other/4", "other/5", "other/6")
				for link, target := range map[string]string{
					"real/in": "../real", "up": "../other", "real/far": "../up", "loop": "loop", "last": "../other/6",
					"absolute": filepath.Join(folder.dir, "other"),
				} {
					enginetest.Must(0, os.Symlink(target, filepath.Join(folder.dir, "audio", link)))
				}
				files := []string{"real/in/1", "real/2", "up/3", "real/far/4", "absolute/5", "last", "loop/7"}
				for i, file := range files {
					db.Run(fmt.Sprintf("insert into sessions (id, user_id, org, created_at, note) values (%d, '%s', 'a', %s, '%[2]s')", i, file, fresh))
				}
				r.Open()
				r.sweep(accept)
				for i, file := range files {
					exported := r.export(user(file))
					want(t, strings.Contains(exported["tables/sessions/"+file], "content of"), fmt.Sprint(i < 2))
					want(t, gjson.Get(exported["manifest.json"], "complete").Bool(), fmt.Sprint(i < 2))
				}
				result := r.purge(search.Selector{Tenant: "a"})
				want(t, answerOf(result, "sessions"), `"erased":7`, `"files":3`, `"failed":4`)
				folder.wantFiles("audio/absolute audio/loop audio/real/far audio/real/in audio/up other/3 other/4 other/5 other/6")
			}, database.SQLite)
		})
	}
}

func TestAFolderOverSFTP(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r, folder := newSFTPRig(t, db, sessions+"folders: [{ name: uploads, connection: media, dir: DIR/up, after: 30d, tenantDirs: true }]\n",
			"up/a/deep/1", "up/b/2", "up/held/3", "up/new", "elsewhere/4")
		enginetest.Must(0, os.Symlink("../elsewhere", filepath.Join(folder.dir, "up/link")))
		r.Open()
		r.hold(search.Selector{Tenant: "held"})
		r.sweep(accept)
		want(t, r.export(search.Selector{Tenant: "a"})["folders/uploads/a/deep/1"], "content of up/a/deep/1")
		want(t, answerOf(r.purge(search.Selector{Tenant: "a"}), "uploads"), `"erased":1`)
		want(t, answerOf(r.purge(search.Selector{Tenant: "held"}), "uploads"), `"erased":0`, `"held":1`)
		folder.wantFiles("elsewhere/4 up/b/2 up/held/3 up/link up/new")

		later := time.Now().Add(20 * 24 * time.Hour)
		enginetest.Must(0, os.Chtimes(filepath.Join(folder.dir, "up/new"), later, later))
		r.Advance(31 * 24 * time.Hour)
		r.sweep(accept)
		folder.wantFiles("elsewhere/4 up/held/3 up/link up/new")
	}, database.SQLite)
}

// A folder's rule and two tables' files lie within one another here.
func TestAFileThatTwoRulesReachIsKeptIfEitherHoldsIt(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r, folder := newSFTPRig(t, db, sessions+"    files: { column: note, connection: media, dir: DIR }\n"+
			"  - { name: scans, connection: app, table: scans, key: name, retention: forever, files: { column: name, connection: media, dir: DIR/scans } }\n"+
			"folders: [{ name: uploads, connection: media, dir: DIR/up, after: 30d, tenantDirs: true }]\n",
			"up/a/column", "up/a/ebb", "up/a/free", "up/held/4", "scans/5")
		db.Run("create table scans (name varchar(40) primary key)", "insert into scans values ('5')",
			"insert into sessions values (1, 'ann', 'a', "+fresh+", true, 'up/a/column'), (2, 'bob', 'a', "+fresh+", false, 'up/a/ebb'), "+
				"(3, 'cy', 'a', "+fresh+", false, 'up/a/free'), (4, 'di', 'b', "+old+", false, 'up/held/4'), (5, 'ed', 'b', "+old+", false, 'scans/5')")
		r.Open()
		r.hold(user("bob"))
		r.hold(search.Selector{Tenant: "held"})
		r.Advance(31 * 24 * time.Hour)
		want(t, enginetest.Must(r.Retention(t.Context(), sweep.RetentionRequest{Accept: true, DryRun: true})).Folders, `"files":1`, `"held":3`)
		r.sweep(accept)
		r.wantIDs("1 2 3")
		want(t, answerOf(r.purge(search.Selector{Tenant: "a"}), "uploads"), `"erased":0`, `"held":2`)
		folder.wantFiles("scans/5 up/a/column up/a/ebb up/held/4")
	})
}

func TestAPurgeNotesTheFilesThatRowsWhichStayAlsoName(t *testing.T) {
	databasetest.Each(t, func(t *testing.T, db *databasetest.Database) {
		r, folder := newSFTPRig(t, db, sessions+"    files: { column: note, connection: media, dir: DIR }\n"+
			"  - { name: scans, connection: app, table: scans, key: name, fields: { org: org }, tenant: org, retention: forever,\n"+
			"      files: { column: name, connection: media, dir: DIR/scans } }\n", "shared", "scans/own")
		db.Run("create table scans (name varchar(40) primary key, org varchar(9))", "insert into scans values ('own', 'a')",
			"insert into sessions (id, org, note) values (1, 'a', 'shared'), (2, 'a', 'shared'), (3, 'b', 'shared'), (4, 'a', 'scans/own')")
		r.Open()
		r.sweep(accept)
		const note = "1 of the files that its rows named are also named by rows that stay"
		a := search.Selector{Tenant: "a"}
		want(t, answerOf(enginetest.Must(r.Purge(t.Context(), purge.PurgeRequest{Selector: a})), "sessions"), note)
		want(t, r.purge(a).Receipt, note)
		folder.wantFiles("shared")
	})
}
