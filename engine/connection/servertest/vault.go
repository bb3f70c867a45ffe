package servertest

import (
	"os"
	"os/exec"
	"testing"
)

// Vault is a Vault server in development mode, which keeps its secrets in memory.
type Vault struct {
	ownProcess
	// Env is what the vault command needs in order to reach it.
	Env []string
}

// NewVault starts a server.
func NewVault(t testing.TB) *Vault {
	t.Helper()
	program := Program(t, "vault")
	v := &Vault{ownProcess: newProcess(t)}
	v.Command = []string{program, "server", "-dev", "-dev-no-store-token", "-dev-listen-address=" + v.Address(), "-dev-root-token-id=" + Secret}
	v.Env = []string{"VAULT_ADDR=http://" + v.Address(), "VAULT_TOKEN=" + Secret, "VAULT_MAX_RETRIES=0"}
	v.Ready = func() error {
		if err := answers("http://" + v.Address() + "/v1/sys/health")(); err != nil {
			return err
		}
		return v.Put("secret/ready", "key=yes")
	}
	v.Start()
	return v
}

// Put stores a NAME=VALUE pair.
func (v *Vault) Put(path, pair string) error {
	cmd := exec.Command(v.Command[0], "kv", "put", path, pair)
	cmd.Env = append(os.Environ(), v.Env...)
	return cmd.Run()
}
