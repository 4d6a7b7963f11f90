// AbortController and AbortSignal.

import { schedule } from "./timers.js";

/** @typedef {(event: { type: "abort", target: AbortSignal }) => void} Listener */

/** @type {(signal: AbortSignal, reason: unknown) => void} */
let abort;

/**
 * @param {string} name
 * @param {string} message
 */
const named = (name, message) => Object.assign(new Error(message), { name });

export class AbortSignal {
  /** @type {unknown} */
  #reason;
  /** @type {Set<Listener>} */
  #listeners = new Set();
  /** @type {Listener | null} */
  onabort = null;

  static {
    abort = (signal, reason = named("AbortError", "This operation was aborted")) => {
      if (signal.aborted) return;
      signal.#reason = reason;
      // Async, so that one which throws is logged and the rest still run.
      const tell = async (/** @type {Listener | null} */ listener) =>
        listener?.call(signal, { type: "abort", target: signal });
      const listeners = [...signal.#listeners];
      void tell(signal.onabort);
      for (const listener of listeners) if (signal.#listeners.has(listener)) void tell(listener);
      signal.#listeners.clear();
    };
  }

  /** @param {unknown} [reason] */
  static abort(reason) {
    const signal = new AbortSignal();
    abort(signal, reason);
    return signal;
  }

  /** @param {number} ms */
  static timeout(ms) {
    const signal = new AbortSignal();
    const message = "The operation was aborted due to timeout";
    schedule(() => abort(signal, named("TimeoutError", message)), ms, {});
    return signal;
  }

  /** @param {Iterable<AbortSignal>} sources */
  static any(sources) {
    const signal = new AbortSignal();
    for (const source of sources) {
      const follow = () => abort(signal, source.reason);
      if (source.aborted) follow();
      else source.addEventListener("abort", follow, { signal });
    }
    return signal;
  }

  get aborted() {
    return this.#reason !== undefined;
  }

  get reason() {
    return this.#reason;
  }

  get [Symbol.toStringTag]() {
    return "AbortSignal";
  }

  throwIfAborted() {
    if (this.aborted) throw this.#reason;
  }

  /**
   * @param {string} type
   * @param {Listener} listener
   * @param {{ signal?: AbortSignal }} [options]
   */
  addEventListener(type, listener, options) {
    if (type !== "abort" || options?.signal?.aborted) return;
    this.#listeners.add(listener);
    options?.signal?.addEventListener(type, () => this.#listeners.delete(listener));
  }

  /**
   * @param {string} type
   * @param {Listener} listener
   */
  removeEventListener(type, listener) {
    if (type === "abort") this.#listeners.delete(listener);
  }
}

export class AbortController {
  #signal = new AbortSignal();

  get signal() {
    return this.#signal;
  }

  /** @param {unknown} [reason] */
  abort(reason) {
    abort(this.#signal, reason);
  }
}
