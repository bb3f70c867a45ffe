package script

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dop251/goja"

	"ebb/engine/script/hostio"
)

const (
	maxWorkers = 16      // file operations and requests under way at once
	maxPending = 1 << 16 // those, the ones queued behind them, and timers
)

var hookGlobals = sync.OnceValue(func() *goja.Program { return ownProgram("globals.js") })

var consoleLevels = map[string]slog.Level{"debug": slog.LevelDebug, "warn": slog.LevelWarn, "error": slog.LevelError}

// installHost defines __host, on which js/globals.js and bundler/js/fs.js build Node's functions for a hook.
func (l *loop) installHost() error {
	l.log = func(level, line string) {
		l.where.Log.Log(l.ctx, consoleLevels[level], "hook console", "hook", l.bundle.name, "text", line)
	}
	l.vm.SetFieldNameMapper(goja.UncapFieldNameMapper())
	host := l.vm.NewObject()
	l.define(host, "dir", l.where.Dir)
	l.define(host, "env", environment())
	l.define(host, "setTimer", l.setTimer)
	l.define(host, "clearTimer", l.clearTimer)
	l.define(host, "encode", func(text string) goja.ArrayBuffer { return l.vm.NewArrayBuffer([]byte(text)) })
	l.define(host, "decode", func(data goja.ArrayBuffer) string { return string(data.Bytes()) })
	l.define(host, "file", func(r hostio.FileRequest) *goja.Promise { return operate(l, r.In(l.where.Dir).Do) })
	l.define(host, "fetch", func(r hostio.FetchRequest) *goja.Promise { return operate(l, r.Do) })
	l.define(host, "buffer", l.vm.NewArrayBuffer)
	l.define(l.vm.GlobalObject(), "__host", host)
	_, err := l.vm.RunProgram(hookGlobals())
	return err
}

func environment() map[string]string {
	variables := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		variables[name] = value
	}
	return variables
}

func (l *loop) capPending() {
	if l.operations+len(l.timers) >= maxPending {
		l.throw("RangeError", "a hook may have at most %d timers and operations pending: await some first", maxPending)
	}
}

// operate does slow work in the background, and resolves the promise with its answer. A failure is part of the
// answer, so that the script can raise it from the operator's own line.
func operate[T any](l *loop, work func(context.Context) T) *goja.Promise {
	promise, resolve, _ := l.vm.NewPromise()
	l.background(func(ctx context.Context) func() error {
		answer := work(ctx)
		return func() error { return resolve(answer) }
	})
	return promise
}

// background runs work in another goroutine, and then runs the function that work returns as a step of the loop.
func (l *loop) background(work func(context.Context) (then func() error)) {
	l.capPending()
	l.operations++
	go func() {
		l.workers <- struct{}{}
		defer func() { <-l.workers }()
		if l.ctx.Err() != nil {
			return
		}
		then := work(l.ctx)
		l.step(0, func() error {
			l.operations--
			return then()
		})
	}()
}

func (l *loop) setTimer(callback goja.Callable, milliseconds int32) int64 {
	l.capPending()
	l.lastTimer++
	id := l.lastTimer
	l.timers[id] = time.AfterFunc(time.Duration(milliseconds)*time.Millisecond, func() {
		l.step(0, func() error {
			if l.timers[id] == nil {
				return nil
			}
			delete(l.timers, id)
			_, err := callback(nil)
			return err
		})
	}).Stop
	return id
}

func (l *loop) clearTimer(id int64) {
	if stop := l.timers[id]; stop != nil {
		stop()
		delete(l.timers, id)
	}
}
