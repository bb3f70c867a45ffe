// node:path, for POSIX paths.

export const sep = "/";

function checked(path) {
  if (typeof path === "string") return path;
  throw Object.assign(new TypeError(`a path must be a string, not ${typeof path}`), { code: "ERR_INVALID_ARG_TYPE" });
}

export const isAbsolute = (path) => checked(path).startsWith("/");

function names(path) {
  const kept = [];
  for (const name of path.split("/")) {
    if (name === "" || name === ".") continue;
    if (name !== "..") kept.push(name);
    else if (kept.length > 0 && kept[kept.length - 1] !== "..") kept.pop();
    else if (!isAbsolute(path)) kept.push(name);
  }
  return kept;
}

export function normalize(path) {
  const body = names(checked(path)).join("/");
  const end = path.endsWith("/") ? "/" : "";
  if (isAbsolute(path)) return body ? `/${body}${end}` : "/";
  return (body || ".") + end;
}

export const join = (...paths) => normalize(paths.filter(checked).join("/"));

export function resolve(...paths) {
  const start = globalThis.process?.cwd() ?? "/";
  const whole = paths.reduce((base, path) => (isAbsolute(path) ? path : `${base}/${path}`), start);
  return `/${names(whole).join("/")}`;
}

export function relative(from, to) {
  const [up, down] = [names(resolve(from)), names(resolve(to))];
  let shared = 0;
  while (shared < up.length && up[shared] === down[shared]) shared++;
  return [...up.slice(shared).map(() => ".."), ...down.slice(shared)].join("/");
}

const trimmed = (path) => checked(path).replace(/\/+$/, "");

export function dirname(path) {
  const cut = trimmed(path).lastIndexOf("/");
  if (cut > 0) return path.slice(0, cut);
  return isAbsolute(path) ? "/" : ".";
}

export function basename(path, suffix) {
  const name = trimmed(path).split("/").pop();
  return suffix && name !== suffix && name.endsWith(suffix) ? name.slice(0, -suffix.length) : name;
}

export function extname(path) {
  const name = basename(path);
  const dot = name.lastIndexOf(".");
  return dot > 0 && name !== ".." ? name.slice(dot) : "";
}

export default { basename, dirname, extname, isAbsolute, join, normalize, relative, resolve, sep };
