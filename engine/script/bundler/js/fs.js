// node:fs/promises, as far as hooks need it.

async function send(op, path, rest) {
  // Made before the wait, while the stack still holds the caller's line.
  const failure = new Error();
  const answer = await __host.file({ op, path: checked(path), ...rest });
  if (answer.code) throw Object.assign(failure, { message: answer.message, code: answer.code, path });
  return answer;
}

function checked(path) {
  if (typeof path === "string") return path;
  throw Object.assign(new TypeError(`a path must be a string, not ${typeof path}`), { code: "ERR_INVALID_ARG_TYPE" });
}

function settings(options) {
  const given = typeof options === "string" ? { encoding: options } : (options ?? {});
  if (given.encoding != null && !/^utf-?8$/i.test(given.encoding)) {
    throw Object.assign(new TypeError(`the only encoding is utf8, not ${given.encoding}`), { code: "ERR_UNKNOWN_ENCODING" });
  }
  return given;
}

async function write(path, data, options, usualFlag) {
  const { flag = usualFlag, mode = 0o600, flush = false } = settings(options);
  if (typeof data === "string") data = new Uint8Array(__host.encode(data));
  if (!(data instanceof Uint8Array)) {
    throw Object.assign(new TypeError("the data must be a string or a Uint8Array"), { code: "ERR_INVALID_ARG_TYPE" });
  }
  await send("write", path, { data, flag, mode, flush });
}

const kinds = ({ file, folder, link }) => ({ isFile: () => file, isDirectory: () => folder, isSymbolicLink: () => link });

export const writeFile = (path, data, options) => write(path, data, options, "w");

export const appendFile = (path, data, options) => write(path, data, options, "a");

export async function readFile(path, options) {
  const { encoding } = settings(options);
  const buffer = __host.buffer((await send("read", path)).data);
  const toString = (as) => settings(as) && __host.decode(buffer);
  return encoding ? toString() : Object.defineProperty(new Uint8Array(buffer), "toString", { value: toString });
}

export async function unlink(path) {
  await send("unlink", path);
}

export async function rm(path, { recursive = false, force = false } = {}) {
  await send("rm", path, { recursive, force });
}

export async function mkdir(path, { recursive = false, mode = 0o700 } = {}) {
  await send("mkdir", path, { recursive, mode });
}

export async function rename(from, to) {
  await send("rename", from, { to: checked(to) });
}

export async function readdir(path, options) {
  const { withFileTypes, recursive } = settings(options);
  if (recursive) throw new TypeError("readdir has no recursive option: call it for each folder");
  const { entries } = await send("readdir", path);
  return Array.from(entries, (entry) => (withFileTypes ? { name: entry.name, ...kinds(entry) } : entry.name));
}

export async function stat(path) {
  const entry = (await send("stat", path)).entries[0];
  return { size: entry.size, mtimeMs: entry.modified, mtime: new Date(entry.modified), ...kinds(entry) };
}

export default { appendFile, mkdir, readFile, readdir, rename, rm, stat, unlink, writeFile };
