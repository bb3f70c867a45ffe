// Package databasetest owns the real databases that tests use: PostgreSQL and MariaDB servers on loopback, and
// SQLite files. A test that needs a server which is not installed is skipped. If EBB_TEST_MYSQLD is the path of
// MySQL's mysqld, that server takes the place of MariaDB.
package databasetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"ebb/engine/connection/database"
	"ebb/engine/connection/servertest"
	"ebb/internal/testport"
)

// Password is that of the user "ebb" on every server. No log, error or audit entry may hold it.
const Password = servertest.Secret

// mysqld is a function because go test's cache notices only the variables that are read while tests run.
func mysqld() string { return os.Getenv("EBB_TEST_MYSQLD") }

// Server is a database server that a test started.
type Server struct {
	servertest.Process
	Dialect database.Dialect
}

var shared struct {
	sync.Mutex
	servers map[database.Dialect]*Server
}

// Main runs a package's tests, and then stops the servers that they shared. Call it from TestMain.
func Main(m *testing.M) {
	m.Run()
	for _, s := range shared.servers {
		s.remove()
	}
}

func sharedServer(t testing.TB, dialect database.Dialect) *Server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.servers == nil {
		shared.servers = map[database.Dialect]*Server{}
	}
	if shared.servers[dialect] == nil {
		shared.servers[dialect] = startServer(t, dialect)
	}
	return shared.servers[dialect]
}

// NewServer starts a server for one test alone, which may kill it. Options go on its command line.
func NewServer(t testing.TB, dialect database.Dialect, options ...string) *Server {
	t.Helper()
	s := startServer(t, dialect, options...)
	t.Cleanup(s.remove)
	return s
}

func startServer(t testing.TB, dialect database.Dialect, options ...string) *Server {
	t.Helper()
	s := &Server{Dialect: dialect}
	s.Port = testport.Free()
	s.Ready = func() error { return s.settings("").Try(context.Background()) }
	port := strconv.Itoa(s.Port)
	var install []string
	switch {
	case dialect == database.Postgres:
		s.Crash = syscall.SIGQUIT // SIGKILL would leave its sessions running
		install = []string{
			servertest.Program(t, "initdb"),
			"-D", "data", "-U", "ebb", "--pwfile=password", "-A", "md5", "-E", "UTF8", "--locale=C", "--no-sync",
		}
		s.Command = []string{
			servertest.Program(t, "postgres"), "-D", "data", "-p", port, "-h", "127.0.0.1", "-k", "", "-F",
			"--shared-buffers=64MB", "--max-prepared-transactions=4", "--max-connections=300", "--timezone=America/Chicago",
		}
	case mysqld() != "":
		install = []string{mysqld(), "--no-defaults", "--initialize-insecure", "--innodb-flush-method=nosync"}
		s.Command = []string{mysqld(), "--no-defaults", "--mysqlx=off", "--tls-version=", "--innodb-flush-method=nosync", "--sync-binlog=0"}
		// MySQL's defaults refuse the zero dates and the foreign keys to any index that its older databases have.
		s.Command = append(s.Command, "--sql-mode=ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES", "--restrict-fk-on-non-standard-key=off")
	default:
		install = []string{
			servertest.Program(t, "mariadb-install-db"),
			"--no-defaults", "--skip-test-db", "--innodb-log-file-size=32M", "--debug-no-sync",
		}
		s.Command = []string{servertest.Program(t, "mariadbd"), "--no-defaults", "--innodb-log-file-size=32M", "--debug-no-sync"}
	}
	must(t, s.makeFolder())
	if dialect == database.MySQL {
		s.Command = append(s.Command,
			"--port="+port, "--bind-address=127.0.0.1", "--skip-name-resolve", "--innodb-flush-log-at-trx-commit=2",
			"--character-set-server=utf8mb4", "--default-time-zone=-06:00", "--max-connections=300",
			"--datadir="+s.Dir+"/data", "--socket="+s.Dir+"/socket", "--init-file="+s.Dir+"/init.sql", "--tmpdir="+s.Dir)
		install = append(install, "--datadir="+s.Dir+"/data", "--tmpdir="+s.Dir)
	}
	s.Command = append(s.Command, options...)
	if out, err := s.Run(install); err != nil {
		s.remove()
		t.Fatalf("%s: %v\n%s", install[0], err, out)
	}
	s.Start(t)
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *Server) makeFolder() (err error) {
	if s.Dir, err = os.MkdirTemp("", "ebb-database-"); err != nil {
		return err
	}
	grant := "create user if not exists ebb@'127.0.0.1' identified by '" + Password + "';\n" +
		"grant all on *.* to ebb@'127.0.0.1' with grant option;\n"
	err = errors.Join(
		os.WriteFile(filepath.Join(s.Dir, "password"), []byte(Password), 0o644),
		os.WriteFile(filepath.Join(s.Dir, "init.sql"), []byte(grant), 0o644),
	)
	if err != nil || os.Getuid() != 0 {
		return err
	}
	// The servers refuse to run as root.
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(nobody.Uid) // they are numbers on every system that has a root
	gid, _ := strconv.Atoi(nobody.Gid)
	s.Owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(s.Dir, uid, gid)
}

// Start starts the server on its data, and returns once it takes clients.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	if err := s.Launch(); err != nil {
		s.remove()
		t.Fatal(err)
	}
}

// UseTLS starts the server again, with a certificate and its key in PEM.
func (s *Server) UseTLS(t testing.TB, certificate, key []byte) {
	t.Helper()
	s.Kill()
	path := filepath.Join(s.Dir, "tls.pem")
	must(t, os.WriteFile(path, append(certificate, key...), 0o600))
	if s.Owner != nil {
		must(t, os.Chown(path, int(s.Owner.Uid), int(s.Owner.Gid)))
	}
	if s.Dialect == database.Postgres {
		s.Command = append(s.Command, "-l", "--ssl-cert-file="+path, "--ssl-key-file="+path)
	} else {
		s.Command = append(s.Command, "--ssl-cert="+path, "--ssl-key="+path, "--tls-version=TLSv1.3")
	}
	s.Start(t)
}

func (s *Server) remove() {
	s.Kill()
	_ = os.RemoveAll(s.Dir) // it is in the temporary folder
}

// settings reach the named database, or with "" one that every server has.
func (s *Server) settings(name string) database.Settings {
	if name == "" && s.Dialect == database.Postgres {
		name = "postgres"
	}
	url := fmt.Sprintf("%s://ebb:%s@127.0.0.1:%d/%s", s.Dialect, Password, s.Port, name)
	return database.Settings{Name: "app", Dialect: s.Dialect, URL: url}
}
