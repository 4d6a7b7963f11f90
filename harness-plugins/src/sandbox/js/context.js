// The part of `ctx` that registers things: tools, hooks, events, services and child plugins.

import { handlers, PublicError, request } from "./channel.js";
import { createLogger } from "./console.js";
import { bytesOf } from "./encoding.js";
import { Scope } from "./scope.js";

/** @typedef {import("./channel.js").Handler} Handler */
/** @typedef {(...args: any[]) => unknown} Callback */

/** The events that only the host emits. */
const RESERVED = /^(agent|tools|approval|audit|harness|internal)\//;

/** @type {Map<string, { listeners: Set<{ listener: Callback }>, withdraw(): void }>} */
const events = new Map();
/** @type {Map<string, Record<string, unknown>>} */
const services = new Map();
/** @type {Set<string>} */
export const injected = new Set();
/**
 * While `apply` runs: the set-up whose failure is that of the load.
 * @type {Promise<unknown>[] | undefined}
 */
let starting;
let hooks = 0;

/** @param {Promise<unknown> | void} setUp */
function track(setUp) {
  if (!setUp || !starting) return;
  starting.push(setUp);
  setUp.catch(() => {});
}

/**
 * @param {unknown} value
 * @param {string} what
 * @returns {asserts value is Callback}
 */
function checkFunction(value, what) {
  if (typeof value !== "function") throw new TypeError(`${what} must be a function`);
}

/**
 * The key is the same each time `apply` runs, so the host can keep a registration over a restart.
 * @param {"tool" | "policy" | "prompt" | "service" | "event" | "hook" | "method" | "page event"} kind
 * @param {unknown} name
 * @param {unknown} spec
 * @param {Handler} handler
 */
function register(kind, name, spec, handler) {
  if (typeof name !== "string") throw new TypeError(`a ${kind} needs a name`);
  const key = `${kind} ${name}`;
  if (handlers.has(key)) throw new Error(`the ${kind} \`${name}\` is registered already`);
  handlers.set(key, handler);
  const forget = () => handlers.get(key) === handler && handlers.delete(key);
  const registering = request("register", { key, what: { [kind]: spec } });
  track(registering.catch((error) => (forget(), Promise.reject(error))));
  return () => void (forget() && request("unregister", { key }));
}

/** @type {(key: string, args: unknown[]) => void} */
function deliver(key, args) {
  // Async, so that one which throws is logged and the rest still run.
  for (const { listener } of [...(events.get(key)?.listeners ?? [])]) {
    void (async () => listener(...args))();
  }
}

/** @type {(kind: "event" | "page event", name: string, listener: Callback) => () => void} */
function listen(kind, name, listener) {
  const key = `${kind} ${name}`;
  /** @type {Handler} */
  const hear = (it, incoming) => deliver(key, kind === "event" ? it : fromPage(it, incoming));
  const event = events.get(key) ?? { listeners: new Set(), withdraw: register(kind, name, name, hear) };
  const entry = { listener };
  events.set(key, event);
  event.listeners.add(entry);
  return () => {
    event.listeners.delete(entry);
    if (event.listeners.size === 0 && events.delete(key)) event.withdraw();
  };
}

/** @type {(message: any, incoming: import("./channel.js").Incoming) => unknown[]} */
const fromPage = ({ payload, page }, { signal }) => [payload, { ...page, signal }];

/** @type {(name: string, method: string, args: unknown[]) => Promise<unknown>} */
async function callService(name, method, args) {
  const own = services.get(name);
  if (!own) return request("service", { name, method, args });
  const run = method in Object.prototype ? undefined : own[method];
  if (typeof run !== "function") throw new TypeError(`\`${name}\` has no method \`${method}\``);
  return run.apply(own, args);
}

/**
 * The services that a plugin cannot run without.
 * @param {any} plugin
 * @returns {string[]}
 */
export function needs(plugin) {
  if (typeof plugin !== "function" && typeof plugin?.apply !== "function") {
    throw new TypeError("a plugin is a function, or an object with `apply`; export it as default");
  }
  const inject = plugin.inject ?? [];
  if (Array.isArray(inject) && inject.every((name) => typeof name === "string")) return inject;
  throw new TypeError("`inject` must be a list of services' names");
}

/** @type {(plugin: any, scope: Scope, config: unknown, io: object) => Promise<void>} */
async function run(plugin, scope, config, io) {
  const ctx = createContext(scope, io);
  if (typeof plugin !== "function") return scope.adopt(plugin.apply(ctx, config));
  if (/^class\b/.test(String(plugin))) return void new plugin(ctx, config);
  return scope.adopt(plugin(ctx, config));
}

/**
 * Runs the script's own plugin, and waits for all that it has begun to set up.
 * @type {(plugin: unknown, scope: Scope, config: unknown, io: object) => Promise<void>}
 */
export async function start(plugin, scope, config, io) {
  starting = [];
  await run(plugin, scope, config, io);
  // The list grows while it is walked.
  for (const setUp of starting) await setUp;
  starting = undefined;
}

/**
 * @param {Scope} scope
 * @param {object} io
 */
function createContext(scope, io) {
  /** @param {() => import("./scope.js").Undo} setUp */
  const own = (setUp) => (scope.checkOpen(), scope.add(setUp()));
  const child = () => {
    const inner = new Scope();
    return { inner, dispose: own(() => () => inner.dispose()) };
  };

  return {
    ...io,
    logger: Object.assign((/** @type {string} */ name) => createLogger(`[${name}] `), createLogger("")),
    error: (/** @type {string} */ message) => new PublicError(message),

    /** @type {(meta: { name?: string }, handler: unknown) => unknown} */
    tool(meta, handler) {
      checkFunction(handler, "a tool's handler");
      /** @type {Handler} */
      const serve = ({ input, call }, incoming) =>
        handler(input, {
          ...call,
          get signal() {
            return incoming.signal;
          },
          progress: (/** @type {unknown} */ message) =>
            void request("progress", { call: incoming.id, message: String(message) }),
          /** @type {(file: { data?: string | ArrayBufferView, path?: string, name?: string }) => Promise<void>} */
          async attach({ data, path, name }) {
            const base64 = data === undefined || typeof data === "string" ? data : bytesOf(data).toBase64();
            await request("attach", { call: incoming.id, data: base64, path, name });
          },
          invoke: (/** @type {string} */ id, input = {}) =>
            request("invoke", { call: incoming.id, id, input }),
        });
      return own(() => register("tool", meta?.name, meta, serve));
    },

    /** @type {(meta: string | { name?: string }, decide: unknown) => unknown} */
    policy(meta, decide) {
      checkFunction(decide, "a policy");
      const spec = typeof meta === "string" ? { name: meta } : meta;
      const serve = async (/** @type {unknown} */ attempt) => {
        const decision = await decide(attempt);
        return typeof decision === "string" ? { decision } : decision;
      };
      return own(() => register("policy", spec?.name, spec, serve));
    },

    /** @type {(section: { name?: string }) => unknown} */
    prompt: (section) => own(() => register("prompt", section?.name, section, () => {})),

    /** @type {(name: string, listener: unknown) => unknown} */
    on(name, listener) {
      checkFunction(listener, "a listener");
      if (!RESERVED.test(name)) return own(() => listen("event", name, listener));
      return own(() => register("hook", `${name} ${hooks++}`, name, (it) => listener(it)));
    },

    /** @type {(name: string, ...args: unknown[]) => void} */
    emit(name, ...args) {
      if (RESERVED.test(name)) throw new Error(`only the host emits \`${name}\``);
      const copy = JSON.parse(JSON.stringify(args));
      void request("emit", { name, args: copy });
      deliver(`event ${name}`, copy);
    },

    /** @type {(name: string, methods: Record<string, unknown>) => unknown} */
    provide: (name, methods) =>
      own(() => {
        if (Object(methods) !== methods) throw new TypeError("a service is an object of methods");
        const withdraw = register("service", name, name, (it) => callService(name, it.method, it.args));
        services.set(name, methods);
        return () => (services.delete(name), withdraw());
      }),

    channel: {
      /** @type {(name: string, handler: unknown) => unknown} */
      rpc(name, handler) {
        checkFunction(handler, "a method");
        return own(() => register("method", name, name, (it, incoming) => handler(...fromPage(it, incoming))));
      },

      /** @type {(name: string, listener: unknown) => unknown} */
      on(name, listener) {
        checkFunction(listener, "a listener");
        return own(() => listen("page event", name, listener));
      },

      /** @type {(name: string, payload?: unknown, to?: object) => void} */
      emit(name, payload, to) {
        if (to === undefined) throw new TypeError("emit needs an audience: {pageId}, {actor} or {everyone: true}");
        request("channel.emit", { name, payload, to });
      },
    },

    /** @param {string} name */
    get: (name) =>
      new Proxy(Object.create(null), {
        // With a `then`, awaiting the service itself would call it.
        get: (_, method) =>
          typeof method === "string" && method !== "then"
            ? (/** @type {unknown[]} */ ...args) => callService(name, method, args)
            : undefined,
      }),

    /** @param {unknown} setUp */
    effect(setUp) {
      checkFunction(setUp, "an effect");
      const { inner, dispose } = child();
      track(inner.adopt(setUp()));
      return dispose;
    },

    /** @type {(plugin: unknown, config?: unknown) => unknown} */
    plugin(plugin, config = {}) {
      const lacking = needs(plugin).find((name) => !injected.has(name) && !services.has(name));
      if (lacking !== undefined) {
        throw new Error(`provide \`${lacking}\` first, or add it to the script's own \`inject\``);
      }
      const { inner, dispose } = child();
      const loading = run(plugin, inner, config, io).catch(async (error) => {
        await dispose();
        throw error;
      });
      track(loading);
      /** @type {Promise<{ dispose: unknown }>["then"]} */
      const then = (onLoad, onError) => loading.then(() => ({ dispose })).then(onLoad, onError);
      return { dispose, then };
    },
  };
}
