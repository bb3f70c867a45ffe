package admin

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"ebb/engine/access"
)

// A route is one operation of the API.
type route struct {
	id, method, path, summary string

	public  bool // needs no token
	session bool // is about the caller's sign-in, and not the engine
	standby bool // a standby answers it too
	scope   scope
	roles   []access.Role

	request, result reflect.Type
	params          binding
	media           string // of an answer that is not a result in JSON

	// check and invoke are given a pointer to the request.
	check  func(c access.Caller, request any) error
	invoke func(x *exchange, request any) (any, error)
	serve  func(*exchange) error
}

// What a request may implement to say more about itself.
type (
	// checker refuses a request that makes no sense, and fills in defaults.
	checker interface{ Check() error }
	// channelNamer names the channel that a request is about, or "".
	channelNamer interface{ ChannelName() string }
	// roleLimiter names the only roles that may make a request, or nil for those of its route.
	roleLimiter interface{ Roles() []access.Role }
)

// newRoute declares an operation whose handler is a method of Service, or of Node.
func newRoute[Receiver Node, Req, Res any](
	id, pattern string, scope scope,
	handler func(Receiver, context.Context, access.Caller, Req) (Res, error),
	summary string, roles ...access.Role,
) *route {
	perform := func(x *exchange, request Req) (Res, error) {
		return handler(x.node.(Receiver), x.ctx, x.caller, request)
	}
	r := typedRoute(id, pattern, perform, summary, roles)
	r.scope = scope
	return r
}

// sessionRoute declares an operation on the caller's own sign-in, which the Handler performs.
// With no roles it needs no token.
func sessionRoute[Req, Res any](
	id, pattern string, handler func(*exchange, Req) (Res, error), summary string, roles ...access.Role,
) *route {
	r := typedRoute(id, pattern, handler, summary, roles)
	r.scope = perMessage
	r.session = true
	r.public = len(roles) == 0
	return r
}

func typedRoute[Req, Res any](
	id, pattern string, handler func(*exchange, Req) (Res, error), summary string, roles []access.Role,
) *route {
	method, path, _ := strings.Cut(pattern, " ")
	return &route{
		id: id, method: method, path: path, summary: summary, roles: roles,
		request: reflect.TypeFor[Req](),
		result:  reflect.TypeFor[Res](),
		params:  bind(reflect.TypeFor[Req](), method == http.MethodPost),
		check:   checkRequest,
		invoke:  func(x *exchange, request any) (any, error) { return handler(x, *request.(*Req)) },
		serve:   serveOperation,
	}
}

// streams names the media type of a route whose result is a Stream or a Feed.
func (r *route) streams(media string) *route {
	r.media = media
	return r
}

// onStandby marks a route that writes no audit entry, so that a standby can answer it.
func (r *route) onStandby() *route {
	r.standby = true
	return r
}

// byBodyPath starts the second path of a route whose own URL could hold an identifier.
const byBodyPath = "/api/call/"

// hasTextInURL reports whether the route takes a search or a record's key in its URL, which proxies log.
func (r *route) hasTextInURL() bool {
	if slices.ContainsFunc(r.params.at(inBody), func(p param) bool { return p.Type.Kind() == reflect.Interface }) {
		return false // a streamed body leaves no room for the other parameters
	}
	return slices.ContainsFunc(r.params, func(p param) bool {
		if p.in == inPath {
			return p.name == "key"
		}
		return p.in == inQuery && (p.Type.Kind() == reflect.String || p.Type.Kind() == reflect.Slice)
	})
}

// byBody returns the same operation as a POST that takes all but its headers as the keys of a JSON body.
func (r *route) byBody() *route {
	post := *r
	post.method = http.MethodPost
	post.path = byBodyPath + r.id
	post.params = slices.Clone(r.params)
	for i, p := range post.params {
		if p.in == inBody {
			post.params[i].name = "record"
		}
		if p.in != inHeader {
			post.params[i].in = inJSON
		}
	}
	return &post
}

func (r *route) isByBody() bool { return strings.HasPrefix(r.path, byBodyPath) }

// forClients returns the form of the route that Ebb's own clients use. A request that has a body of its own keeps
// that, since the body is for the engine to judge.
func (r *route) forClients() *route {
	if r.hasTextInURL() && len(r.params.at(inBody)) == 0 {
		return r.byBody()
	}
	return r
}

func routeByID(id string) *route {
	return routes[slices.IndexFunc(routes, func(r *route) bool { return r.id == id })]
}

func serveOperation(x *exchange) error {
	request := reflect.New(x.route.request)
	if err := x.route.params.decode(x, request.Elem()); err != nil {
		return err
	}
	if err := x.route.check(x.caller, request.Interface()); err != nil {
		return err
	}
	result, err := x.route.invoke(x, request.Interface())
	if err != nil {
		return err
	}
	return x.answer(result)
}
