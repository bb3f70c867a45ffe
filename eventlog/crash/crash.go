//go:build crashpoints

package crash

import (
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
)

var (
	point, nth, _ = strings.Cut(os.Getenv("EBB_CRASH_AT"), ":")
	passes        atomic.Int64
)

// At kills the process if EBB_CRASH_AT is name, or name:N and this is the Nth pass.
func At(name string) {
	if name != point {
		return
	}
	if n, _ := strconv.ParseInt(nth, 10, 64); passes.Add(1) >= n {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}
