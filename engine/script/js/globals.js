// The globals that a hook has and a transform has not.

globalThis.process = { env: { ...__host.env }, cwd: () => __host.dir };

globalThis.setTimeout = (callback, delay, ...args) => {
  if (typeof callback !== "function") throw new TypeError("setTimeout needs a function");
  return __host.setTimer(() => callback(...args), Math.min(Math.max(Number(delay) || 0, 0), 2 ** 31 - 1));
};

globalThis.clearTimeout = (id) => __host.clearTimer(Number(id) || 0);

globalThis.fetch = async (url, { method = "GET", headers = {}, body } = {}) => {
  // Made before the wait, while the stack still holds the caller's line.
  const failure = new TypeError();
  if (body != null && typeof body !== "string") throw new TypeError("fetch takes a string as its body: use JSON.stringify");
  const answer = await __host.fetch({
    method: method.toUpperCase(),
    address: String(url),
    headers: (Array.isArray(headers) ? headers : Object.entries(headers)).map(([name, value]) => [String(name), String(value)]),
    body: body ?? "",
  });
  if (answer.message) throw Object.assign(failure, { message: `fetch failed: ${answer.message}` });
  const received = new Map(Object.entries(answer.headers));
  return {
    ok: answer.status >= 200 && answer.status < 300,
    status: answer.status,
    statusText: answer.statusText,
    headers: { get: (name) => received.get(name.toLowerCase()) ?? null, has: (name) => received.has(name.toLowerCase()) },
    text: async () => answer.body,
    json: async () => JSON.parse(answer.body),
  };
};
