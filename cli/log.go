package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
)

func newLogger(w io.Writer, level slog.Level, asJSON bool) *slog.Logger {
	if asJSON {
		return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level, ReplaceAttr: inUTC}))
	}
	line := &logLine{w: w}
	return slog.New(textHandler{slog.NewTextHandler(line, &slog.HandlerOptions{Level: level, ReplaceAttr: inUTC}), line})
}

func inUTC(_ []string, a slog.Attr) slog.Attr {
	if a.Value.Kind() == slog.KindTime {
		a.Value = slog.StringValue(stamp(a.Value.Time()))
	}
	return a
}

// textHandler prints "TIME LEVEL message key=value". It differs from slog's
// own in leaving the message unquoted, so that a sweep's line reads as written.
type textHandler struct {
	slog.Handler // formats the attributes
	line         *logLine
}

func (h textHandler) Handle(ctx context.Context, r slog.Record) error {
	attrs := slog.Record{} // so that what slog writes first is always emptyHead
	r.Attrs(func(a slog.Attr) bool {
		attrs.AddAttrs(a)
		return true
	})
	h.line.mu.Lock()
	defer h.line.mu.Unlock()
	h.line.head = fmt.Sprintf("%s %-5s %s", stamp(r.Time), r.Level, plain(r.Message))
	return h.Handler.Handle(ctx, attrs)
}

func (h textHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return textHandler{h.Handler.WithAttrs(attrs), h.line}
}

func (h textHandler) WithGroup(name string) slog.Handler {
	return textHandler{h.Handler.WithGroup(name), h.line}
}

const emptyHead = `level=INFO msg=""`

// logLine puts head in the place of emptyHead. slog writes a record in one call.
type logLine struct {
	mu   sync.Mutex
	w    io.Writer
	head string
}

func (l *logLine) Write(record []byte) (int, error) {
	_, err := io.WriteString(l.w, l.head+strings.TrimPrefix(string(record), emptyHead))
	return len(record), err
}
