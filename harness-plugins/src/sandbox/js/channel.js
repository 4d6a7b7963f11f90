// Calls from the host, and requests to it. `wire.rs` is the other end.

import { AbortController } from "./abort.js";
import { native } from "./native.js";

/** @typedef {(args: any, call: Incoming) => unknown} Handler */
/** @typedef {{ signal?: import("./abort.js").AbortSignal | null }} Abortable */

/** @type {Map<string, Handler>} */
export const handlers = new Map();
/** @type {Map<number, Incoming>} */
const calls = new Map();
/** @type {Map<number, { op: string, error: Error, settle(isOk: boolean, outcome: unknown): void }>} */
export const requests = new Map();
let nextId = 0;

/**
 * The call that the work in hand goes back to. It decides only what ends with that call, and never
 * who is acting.
 * @type {{ call: Incoming | undefined }}
 */
export const cause = { call: undefined };

/** An error whose message the caller may read. */
export class PublicError extends Error {}

/** A call from the host that has not been answered. */
export class Incoming {
  /** @type {AbortController | undefined} */
  #controller;
  /** @type {Set<(reason: unknown) => void>} */
  cancels = new Set();

  /** @param {number | null} id */
  constructor(id) {
    this.id = id;
  }

  get signal() {
    return (this.#controller ??= new AbortController()).signal;
  }

  abort() {
    (this.#controller ??= new AbortController()).abort();
    for (const cancel of this.cancels) cancel(this.signal.reason);
  }
}

const { stringify } = JSON;

/** In JSON: an escaped backslash, or half a surrogate pair. A whole pair is never escaped. */
const ESCAPE = /\\\\|\\ud[89a-f]../g;

/** @param {string} line */
function sendLine(line) {
  // Cutting a string can leave half an emoji, which the host's JSON does not allow.
  const mend = (/** @type {string} */ escape) => (escape === "\\\\" ? escape : "\ufffd");
  native.send(line.includes("\\ud") ? line.replace(ESCAPE, mend) : line);
}

/** @param {object} message */
export const send = (message) => sendLine(stringify(message));

/** @param {unknown} error */
export function describe(error) {
  try {
    const isPublic = error instanceof PublicError;
    const isPlain = typeof error === "object" && !(error instanceof Error);
    const message = isPublic ? error.message : isPlain ? stringify(error) : error;
    const stack = error instanceof Error ? error.stack : "";
    const cut = (/** @type {unknown} */ value) => String(value).slice(0, 16384).toWellFormed();
    return { message: cut(message), stack: cut(stack), public: isPublic };
  } catch {
    return { message: "it threw a value that cannot be shown" };
  }
}

/** @param {{ id: number | null, to: string, args: unknown }} message */
export async function onCall({ id, to, args }) {
  const call = (cause.call = new Incoming(id));
  const handler = handlers.get(to);
  if (id === null) return void handler?.(args, call);
  calls.set(id, call);
  try {
    if (!handler) throw new Error(`the script has not registered ${to}`);
    const value = stringify((await handler(args, call)) ?? null);
    if (value === undefined) throw new TypeError("its result is not JSON");
    sendLine(`{"return":{"id":${id},"value":${value}}}`);
  } catch (error) {
    send({ throw: { id, error: describe(error) } });
  } finally {
    calls.delete(id);
  }
}

/** @param {{ id: number }} message */
export function onAbort({ id }) {
  cause.call = calls.get(id);
  calls.delete(id);
  cause.call?.abort();
}

/** @param {{ id: number, value?: unknown, error?: { code: string, message: string } }} message */
export function onReply({ id, value, error }) {
  const request = requests.get(id);
  request?.settle(!error, error ? Object.assign(request.error, error) : value);
}

/**
 * Asks the host to do something. With `abortable`, it is given up when its signal aborts or when
 * the call that began it is cancelled; `signal: null` lets it outlive that call.
 * @param {string} op
 * @param {object} args
 * @param {Abortable} [abortable]
 * @param {Error} error Made by the caller, so that its stack has the script's own line.
 * @returns {Promise<any>}
 */
export function request(op, args, abortable, error = new Error()) {
  return new Promise((resolve, reject) => {
    const [id, call, signal] = [nextId++, cause.call, abortable?.signal];
    const settle = (/** @type {boolean} */ isOk, /** @type {unknown} */ outcome) => {
      requests.delete(id);
      call?.cancels.delete(cancel);
      signal?.removeEventListener("abort", onSignal);
      cause.call = call;
      (isOk ? resolve : reject)(outcome);
    };
    const cancel = (/** @type {unknown} */ reason) => {
      send({ cancel: { id } });
      settle(false, reason);
    };
    const onSignal = () => cancel(signal?.reason);

    signal?.throwIfAborted();
    send({ request: { id, op, args } });
    requests.set(id, { op, error, settle });
    signal?.addEventListener("abort", onSignal);
    if (abortable && signal !== null) call?.cancels.add(cancel);
  });
}
