package cli

import (
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// barDelay is how long work must last before it gets a bar.
const barDelay = 300 * time.Millisecond

// progress is stderr, with a bar for long work when that is a terminal.
type progress struct {
	file     *os.File
	terminal bool

	mu    sync.Mutex
	label string
	since time.Time
	bar   *progressbar.ProgressBar
}

func newProgress(file *os.File) *progress {
	return &progress{file: file, terminal: term.IsTerminal(int(file.Fd()))}
}

// Write takes the bar off the line first. The next update draws it again.
func (p *progress) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	return p.file.Write(text)
}

// update is an access.ProgressFunc.
func (p *progress) update(label string, done, total int64) {
	if !p.terminal {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	finished := total > 0 && done >= total
	if label != p.label || finished {
		p.removeBar()
		p.label, p.since = label, time.Now()
	}
	if time.Since(p.since) < barDelay {
		return
	}
	if total == 0 {
		total = -1 // a spinner
	}
	if p.bar == nil {
		p.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(p.file),
			progressbar.OptionSetDescription(plain(label)),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetSpinnerChangeInterval(0), // or it draws from a goroutine of its own
			progressbar.OptionShowCount())
	} else if total > 0 && total != p.bar.GetMax64() {
		p.bar.ChangeMax64(total)
	}
	_ = p.bar.Set64(done) // a bar that cannot be drawn is no reason to stop
}

func (p *progress) end() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removeBar()
}

func (p *progress) removeBar() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	p.bar, p.label = nil, ""
}
