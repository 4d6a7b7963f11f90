// The prelude's entry: it sets up the globals, and takes each message from the host.

import { AbortController, AbortSignal } from "./abort.js";
import { describe, handlers, onAbort, onCall, onReply, requests } from "./channel.js";
import { createLogger } from "./console.js";
import { injected, needs, start } from "./context.js";
import { TextDecoder, TextEncoder } from "./encoding.js";
import { createIo } from "./io.js";
import { Scope } from "./scope.js";
import { clearTimeout, onWake, setInterval, setTimeout, timers } from "./timers.js";
import { URL, URLSearchParams } from "./url.js";

Object.assign(globalThis, {
  AbortController,
  AbortSignal,
  clearInterval: clearTimeout,
  clearTimeout,
  console: createLogger(""),
  setInterval,
  setTimeout,
  TextDecoder,
  TextEncoder,
  URL,
  URLSearchParams,
});

const scope = new Scope();
/** @type {unknown} */
let plugin;

handlers.set("import", async (entries) => {
  for (const entry of entries) await import(entry);
});

handlers.set("load", async ({ entry, inject }) => {
  const module = await import(entry);
  plugin = module.default ?? module;
  for (const name of [...needs(plugin), ...inject]) injected.add(name);
  const { description, apply } = Object(plugin);
  return { inject: [...injected], description: String(description ?? apply.description ?? "").slice(0, 1000) };
});

handlers.set("apply", ({ config, facts }) => start(plugin, scope, config, createIo(facts)));

// Gives what the script has left behind.
handlers.set("unload", async () => {
  const left = (/** @type {string} */ message, /** @type {unknown} */ origin) => ({
    ...describe(origin),
    message,
  });
  /** @type {object[]} */
  const faults = await scope.dispose().then(
    () => [],
    (error) => [left(`a cleanup failed: ${error}`, error)],
  );
  for (const { origin, period } of timers.values()) {
    if (origin) faults.push(left(`${period ? "an interval" : "a timeout"} is still set`, origin));
  }
  for (const { op, error } of requests.values()) {
    if (op !== "unregister" && !op.endsWith("emit")) faults.push(left(`${op} is still running`, error));
  }
  return faults;
});

/** @type {Record<string, (message: any) => unknown>} */
const receivers = { call: onCall, abort: onAbort, resolve: onReply, reject: onReply, wake: onWake };

/** @param {{ type: string }} message */
export function receive(message) {
  receivers[message.type](message);
}
