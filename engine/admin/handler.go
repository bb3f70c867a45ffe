package admin

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"path"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"ebb/engine/access"
	"ebb/engine/admin/metrics"
	"ebb/engine/config"
	"ebb/engine/fault"
)

// Options adjust a Handler. The zero value serves the unix socket and the in-process client.
type Options struct {
	Access     config.Admin // its tokens and groups
	Console    http.Handler // serves, with no token, every path that is not the API's
	MaxMessage int64        // the largest record; 16 MiB if zero
	Version    string       // for the OpenAPI document
	Standby    bool         // the Node is not a Service
	Log        *slog.Logger
}

// A Handler serves a Node over HTTP.
type Handler struct {
	node       Node
	operations []*route
	now        func() time.Time
	log        *slog.Logger
	maxMessage int64
	version    string
	standby    bool
	mux        *http.ServeMux
	access     atomic.Pointer[authenticator]
	denials    *Denials
	feeds      atomic.Int32
}

// NewHandler returns the handler for a node.
func NewHandler(node Node, o Options) *Handler { return newHandler(node, routes, o) }

func newHandler(node Node, operations []*route, o Options) *Handler {
	h := &Handler{
		node:       node,
		operations: operations,
		now:        time.Now,
		log:        cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
		maxMessage: cmp.Or(o.MaxMessage, 16<<20),
		version:    cmp.Or(o.Version, "dev"),
		standby:    o.Standby,
		mux:        http.NewServeMux(),
	}
	h.denials = NewDenials(node, h.log)
	h.SetAccess(o.Access)

	byPath := map[string]map[string]*route{}
	for _, r := range served(operations) {
		if byPath[r.path] == nil {
			byPath[r.path] = map[string]*route{}
		}
		byPath[r.path][r.method] = r
	}
	for pattern, methods := range byPath {
		// A key may hold slashes.
		h.mux.HandleFunc(strings.Replace(pattern, "{key}", "{key...}", 1), func(w http.ResponseWriter, r *http.Request) {
			h.dispatch(w, r, methods)
		})
	}
	h.mux.HandleFunc("/api/", noRoute)
	if o.Console == nil {
		o.Console = http.HandlerFunc(noRoute)
	}
	h.mux.Handle("/", o.Console)
	return h
}

// served lists all that a Handler of these operations answers.
func served(operations []*route) []*route {
	all := withBuiltins(operations)
	for _, r := range operations {
		if r.hasTextInURL() {
			all = append(all, r.byBody())
		}
	}
	return all
}

// withBuiltins adds the routes that are not in the API's own JSON.
func withBuiltins(operations []*route) []*route {
	return append([]*route{
		{
			id: "health", method: http.MethodGet, path: "/healthz", summary: "200 while the process answers",
			public: true, standby: true, media: typeText, serve: serveHealth,
		},
		{
			id: "ready", method: http.MethodGet, path: "/readyz",
			summary: "503 while starting, standing by, stopping or unable to write",
			public:  true, standby: true, media: typeText, serve: serveReady,
		},
		{
			id: "metrics", method: http.MethodGet, path: "/metrics", summary: "The status, for Prometheus",
			standby: true, scope: wholeProject, roles: routeByID("status").roles, media: typeText, serve: serveMetrics,
		},
		{
			id: "openapi", method: http.MethodGet, path: "/api/openapi.json", summary: "This API, in OpenAPI 3.0",
			standby: true, scope: perMessage, roles: everyRole, media: typeJSON, serve: serveOpenAPI,
		},
	}, operations...)
}

func serveHealth(x *exchange) error { return x.write(typeText, []byte("ok\n")) }

func serveReady(x *exchange) error {
	if !x.node.Ready() {
		return fault.Errorf(fault.Unavailable, fault.CodeNotReady,
			"the engine is starting, standing by, stopping or unable to write")
	}
	return x.write(typeText, []byte("ready\n"))
}

func serveMetrics(x *exchange) error {
	status, err := x.node.Status(x.ctx, x.caller, access.None{})
	if err != nil {
		return err
	}
	x.extendWriteDeadline()
	metrics.Handler(status, x.node.Ready()).ServeHTTP(x.response, x.request)
	return nil
}

func noRoute(w http.ResponseWriter, _ *http.Request) {
	writeError(w, fault.Errorf(fault.NotFound, fault.CodeNoRoute, "there is no such route").
		WithHint("GET /api/openapi.json lists them"))
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
	if r.ContentLength != 0 {
		// Also bounds net/http's own draining of a body that nobody reads.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(stallTimeout))
	}
	// ServeMux would redirect to the cleaned path, which can be another record's.
	if p := r.URL.EscapedPath(); strings.HasPrefix(p, "/api/") && p != path.Clean(p) {
		noRoute(w, r)
		return
	}
	h.mux.ServeHTTP(w, r)
}

func (h *Handler) dispatch(w http.ResponseWriter, r *http.Request, methods map[string]*route) {
	route := methods[r.Method]
	if get := methods[http.MethodGet]; r.Method == http.MethodHead && get != nil && get.public {
		route = get
	}
	if route == nil {
		allowed := strings.Join(slices.Sorted(maps.Keys(methods)), ", ")
		w.Header().Set("Allow", allowed)
		writeError(w, fault.Errorf(fault.Usage, fault.CodeMethod, "this route takes only %s", allowed))
		return
	}
	x := &exchange{Handler: h, route: route, request: r, response: w, control: http.NewResponseController(w)}
	x.ctx, x.cancel = context.WithCancelCause(r.Context())
	defer x.cancel(nil)
	if err := x.run(); err != nil {
		x.fail(fault.From(err))
	}
	x.extendWriteDeadline()
}

func (x *exchange) run() (err error) {
	defer x.endProgress()
	defer func() {
		// The panic's value is left out: it can quote a message.
		if recover() != nil {
			x.log.Error("admin: panic", "operation", x.route.id, "stack", string(debug.Stack()))
			err = errors.New("the engine hit a bug; its log has the details")
		}
	}()
	x.authenticator = x.access.Load()
	x.caller.Actor = UnknownActor
	if !x.route.public {
		if err := x.authorize(); err != nil {
			return err
		}
	}
	if x.standby && !x.route.standby {
		return errStandby
	}
	return x.route.serve(x)
}

func (x *exchange) authorize() (err error) {
	x.caller, x.roles, err = x.authenticator.identify(x.request, x.now())
	if err != nil {
		return err
	}
	x.caller.Role = bestRole(x.roles, x.route)
	if err := x.route.admit(x.caller); err != nil {
		return err
	}
	x.caller.Progress = x.progressFunc()
	return nil
}

var errStandby = fault.Errorf(fault.Unavailable, "standby",
	"this node is a standby, and only the active node can audit what is done or seen").
	WithHint("use the active node, which is the one whose /readyz answers 200")

// fail records and sends an error. The log gets no URL and no message, since both can hold identifiers.
func (x *exchange) fail(e *fault.Error) {
	switch e.Kind {
	case fault.Unauthorized, fault.Forbidden:
		x.denials.Add(access.Denial{
			Actor: x.caller.Actor, Code: string(e.Kind), Operation: x.route.id, Peer: peerName(x.request),
		})
	case fault.Failed:
		x.log.Error("admin: operation failed", "operation", x.route.id, "actor", x.caller.Actor, "code", e.Code)
	}
	x.sendError(e)
}
