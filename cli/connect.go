package cli

import (
	"context"
	"errors"
	"io"
	"time"

	"ebb/engine"
	"ebb/engine/admin"
	"ebb/eventlog/wait"
)

const (
	// lockWait bounds the wait for another command, or an engine that is starting or stopping.
	lockWait = 30 * time.Second
	lockPoll = 20 * time.Millisecond
)

func (a *app) engineOptions() engine.Options {
	return engine.Options{Log: a.logger(), Progress: a.stderr.update, Version: buildVersion().Version}
}

// reach calls running if an engine answers on the project's socket, and
// stopped if none does. While stopped finds the store locked, it tries both again.
func (a *app) reach(ctx context.Context, running func(*admin.Client) error, stopped func() error) error {
	began := time.Now()
	warned := false
	for {
		client, err := admin.Dial(ctx, a.dir)
		if err == nil {
			return a.use(client, running)
		}
		if !errors.Is(err, admin.ErrNotRunning) {
			return err
		}
		if err := stopped(); !errors.Is(err, engine.ErrLocked) {
			a.restoreOwner(began)
			return err
		}
		switch waited := time.Since(began); {
		case waited > lockWait:
			return refusal("locked",
				"another ebb process has held this project's store for "+lockWait.String()+", and does not answer",
				"wait for that command to finish; with an engine running, commands do not have to take turns")
		case waited > time.Second && !warned:
			a.logger().Warn("waiting for another ebb process to let go of the store")
			warned = true
		}
		if !wait.Sleep(ctx, lockPoll) {
			return ctx.Err()
		}
	}
}

// use runs work with a client that reports its progress, and then closes the client.
func (a *app) use(client *admin.Client, work func(*admin.Client) error) error {
	defer client.Close()
	if a.stderr.terminal {
		client.Progress = a.stderr.update
	}
	return work(client)
}

// withEngine opens the store in this process.
func (a *app) withEngine(ctx context.Context, work func(*engine.Engine) error) error {
	e, err := engine.Open(ctx, a.dir, a.engineOptions())
	if err != nil {
		return err
	}
	defer func() { a.closeErr = e.Close() }()
	return work(e)
}

// withClient gives work the running engine, or else one opened for it.
func (a *app) withClient(ctx context.Context, work func(*admin.Client) error) error {
	return a.reach(ctx, work, func() error {
		return a.withEngine(ctx, func(e *engine.Engine) error { return a.use(admin.InProcess(e.Handler()), work) })
	})
}

// alone is for work that needs the store to itself.
func (a *app) alone(ctx context.Context, work func() error) error {
	return a.reach(ctx, func(*admin.Client) error {
		return refusal("running", "an engine is already running in this project",
			`stop it first; "ebb status" shows what it is doing`)
	}, work)
}

// An operation is a method of admin.Client that takes a request and returns a result.
type operation[Req, Res any] = func(*admin.Client, context.Context, Req) (Res, error)

// call makes one request, and lets go of the store before anything is printed.
func call[Req, Res any](ctx context.Context, a *app, method operation[Req, Res], request Req) (Res, error) {
	return ask(ctx, a, func(c *admin.Client, ctx context.Context) (Res, error) { return method(c, ctx, request) })
}

// ask is call for an operation that takes no request.
func ask[Res any](
	ctx context.Context, a *app, method func(*admin.Client, context.Context) (Res, error),
) (result Res, err error) {
	err = a.withClient(ctx, func(c *admin.Client) (err error) {
		result, err = method(c, ctx)
		return err
	})
	return result, err
}

// stream copies an answer to stdout as it is, with or without --json.
func stream[Req any](
	ctx context.Context, a *app, method func(*admin.Client, context.Context, Req, io.Writer) error, request Req,
) error {
	out := &countingWriter{w: a.stdout}
	err := a.withClient(ctx, func(c *admin.Client) error {
		c.Progress = nil // a bar would be drawn through the output
		return method(c, ctx, request, out)
	})
	a.answered = out.bytes > 0
	return err
}

// download copies an answer to a file, showing its progress under the label, and returns its size.
func (a *app) download(
	ctx context.Context, label string, file io.Writer, method func(*admin.Client, context.Context, io.Writer) error,
) (int64, error) {
	out := &countingWriter{w: file, progress: func(done int64) { a.stderr.update(label+", in bytes", done, 0) }}
	err := a.withClient(ctx, func(c *admin.Client) error { return method(c, ctx, out) })
	return out.bytes, err
}

// A countingWriter counts the bytes that pass through it.
type countingWriter struct {
	w        io.Writer
	bytes    int64
	progress func(bytes int64) // or nil
}

func (m *countingWriter) Write(p []byte) (int, error) {
	n, err := m.w.Write(p)
	m.bytes += int64(n)
	if m.progress != nil {
		m.progress(m.bytes)
	}
	return n, err
}
