// The part of `ctx` that reaches files, programs, the network and storage. The host checks it all.

import { cause, request } from "./channel.js";
import { Response, toRequest } from "./fetch.js";

/**
 * What the host tells a script, so that it can answer these without a promise.
 * @typedef {object} Facts
 * @property {{ Ok: string } | { Err: object }} root
 * @property {Record<string, string | null>} env
 * @property {{ message: string }} envRefusal With `{}` for the name.
 */
/** @typedef {import("./channel.js").Abortable} Abortable */
/** @typedef {Abortable & { timeoutMs?: number }} Options */

/** More than these wait here, where they cost only the script's own memory. */
const MAX_AT_ONCE = 64;
let running = 0;
/** @type {Set<() => void>} */
const waiting = new Set();

/**
 * Waits for a place. It is given up just as a request is, so that what was aborted never starts.
 * @type {(abortable?: Abortable) => Promise<void>}
 */
function place(abortable) {
  const [call, signal] = [cause.call, abortable?.signal];
  return new Promise((resolve, reject) => {
    const leave = () => {
      waiting.delete(enter);
      call?.cancels.delete(cancel);
      signal?.removeEventListener("abort", onSignal);
    };
    const enter = () => (leave(), resolve());
    const cancel = (/** @type {unknown} */ reason) => (leave(), reject(reason));
    const onSignal = () => cancel(signal?.reason);

    signal?.throwIfAborted();
    signal?.addEventListener("abort", onSignal);
    if (abortable && signal !== null) call?.cancels.add(cancel);
    waiting.add(enter);
  });
}

/** @type {(op: string, args: object, abortable?: Abortable) => Promise<any>} */
async function io(op, args, abortable) {
  const [error, call] = [new Error(), cause.call];
  if (running < MAX_AT_ONCE) running++;
  else await place(abortable);
  try {
    // After a wait, the work in hand is that of whichever call gave up its place.
    const inHand = cause.call;
    cause.call = call;
    const reply = request(op, args, abortable, error);
    cause.call = inHand;
    return await reply;
  } finally {
    const [enter] = waiting;
    if (enter) enter();
    else running--;
  }
}

/** @type {(op: string, args: object, options?: Options | null) => Promise<any>} */
function abortable(op, args, options) {
  const { signal, ...rest } = options ?? {};
  // What is left until a deadline may be a fraction or below zero, and JSON has no Infinity.
  if (typeof rest.timeoutMs === "number") {
    rest.timeoutMs = Math.min(Math.max(Math.ceil(rest.timeoutMs), 0), Number.MAX_SAFE_INTEGER);
  }
  return io(op, { ...rest, ...args }, { signal });
}

/** @param {Facts} facts */
export function createIo({ root, env, envRefusal }) {
  function workspaceRoot() {
    if ("Err" in root) throw Object.assign(new Error(), root.Err);
    return root.Ok;
  }

  return {
    workspaceRoot: "Ok" in root ? root.Ok : undefined,

    resolveWorkspace(path = ".") {
      const base = workspaceRoot().replace(/\/$/, "");
      const parts = [];
      for (const part of (path.startsWith("/") ? path : `${base}/${path}`).split("/")) {
        if (part === "..") parts.pop();
        else if (part !== "" && part !== ".") parts.push(part);
      }
      const resolved = `/${parts.join("/")}`;
      if (`${resolved}/`.startsWith(`${base}/`)) return resolved;
      const outside = new Error(`\`${path}\` is outside the workspace`);
      throw Object.assign(outside, { code: "PERMISSION_DENIED" });
    },

    /** @param {string} name */
    env(name) {
      if (Object.hasOwn(env, name)) return env[name] ?? undefined;
      const message = envRefusal.message.replaceAll("{}", () => name);
      throw Object.assign(new Error(), envRefusal, { message });
    },

    /** @type {(path: string) => Promise<string>} */
    readText: (path) => io("readText", { path }),
    /** @type {(path: string, text: string) => Promise<void>} */
    writeText: async (path, text) => void (await io("writeText", { path, text })),
    /** @type {(path?: string, options?: object) => Promise<unknown>} */
    list: (path, options) => abortable("list", { path }, options),
    /** @type {(query: string, options?: object) => Promise<unknown>} */
    search: (query, options) => abortable("search", { query }, options),
    /** @type {(program: string, args?: string[], options?: object) => Promise<unknown>} */
    exec: (program, args, options) => abortable("exec", { program, args }, options),

    /** @type {(url: unknown, options?: object) => Promise<Response>} */
    fetch: async (url, options) =>
      new Response(await abortable("fetch", {}, toRequest(url, options ?? {}))),

    net: {
      /** @type {(host: string, options?: object) => Promise<unknown>} */
      lookup: (host, options) => abortable("lookup", { host }, options),
      /** @type {(host: string, port: number, options?: object) => Promise<unknown>} */
      probe: (host, port, options) => abortable("probe", { host, port }, options),
    },

    storage: {
      /** @type {(key: string) => Promise<unknown>} */
      get: async (key) => (await io("storage", { get: key ?? null }))[0],
      /** @type {(key: string, value: unknown) => Promise<void>} */
      set: async (key, value) => void (await io("storage", { set: { key, value } })),
      /** @type {(key: string, ...values: unknown[]) => Promise<boolean>} */
      async compareAndSet(key, ...values) {
        // JSON would leave these out as it does `undefined`, and so delete the key by mistake.
        if (values.length < 2 || values.some((it) => typeof it === "function" || typeof it === "symbol")) {
          throw new TypeError("compareAndSet takes a key, the JSON that it must hold, and its new JSON");
        }
        return io("storage", { compareAndSet: { key, expected: values[0], value: values[1] } });
      },
      /** @type {(key: string) => Promise<void>} */
      delete: async (key) => void (await io("storage", { delete: key ?? null })),
      /** @type {(prefix?: string) => Promise<string[]>} */
      list: (prefix = "") => io("storage", { list: prefix }),
    },
  };
}
