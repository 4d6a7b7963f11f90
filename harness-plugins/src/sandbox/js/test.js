// "harness:test", for the files that `harness plugin test` runs.

import { handlers, request } from "./channel.js";
import { show } from "./console.js";

/** @typedef {(t: typeof tester) => unknown} Body */

/** @type {{ name: string, options: object, body: Body }[]} */
const tests = [];
/**
 * Each `assert.rejects`, so that one which is not awaited can still fail its test.
 * @type {Promise<void>[]}
 */
const checks = [];
/**
 * Each assertion that has failed, since one in a timer or a callback throws past its test.
 * @type {Error[]}
 */
const failures = [];

let pages = 0;

const tester = {
  /** @type {(id: string, input?: unknown, options?: object) => Promise<any>} */
  call: (id, input = {}, options = {}) => request("call", { ...options, id, input }),

  /** @type {(id: string, input?: unknown, options?: object) => Promise<unknown>} */
  async invoke(id, input, options) {
    const failure = new Error();
    const { status, data, error, message } = await tester.call(id, input, options);
    if (status === "ok") return data;
    const details = error?.details?.length > 0 ? ` ${show(error.details)}` : "";
    const code = error?.code ?? (status === "deferred" ? "RESULT_PENDING" : "APPROVAL_PENDING");
    throw Object.assign(failure, { code, message: (error?.message ?? message) + details });
  },

  /** @type {(approvalId: string, options?: object) => Promise<unknown>} */
  approve: (approvalId, options) => request("approve", { ...options, approvalId }),

  /** @param {{ actor?: object }} options */
  page({ actor } = {}) {
    const id = `page-${++pages}`;
    // Each step waits for this one, so that they reach the host in order.
    const opened = request("page.open", { id, actor });
    return {
      id,
      /** @type {(name: string, args?: object) => Promise<unknown>} */
      call: (name, args = {}, error = new Error()) =>
        opened.then(() => request("page.call", { id, name, value: args }, undefined, error)),
      /** @type {(name: string, payload?: unknown) => Promise<void>} */
      emit: (name, payload = null) => opened.then(() => request("page.emit", { id, name, value: payload })),
      nextEvent: (error = new Error()) => opened.then(() => request("page.next", { id }, undefined, error)),
    };
  },

  /** @type {(path: string) => Promise<string>} */
  readText: (path) => request("readText", { path }),
  /** @type {(path: string, text: string) => Promise<void>} */
  writeText: (path, text) => request("writeText", { path, text }),
};

/** @param {[string, Body] | [string, object, Body]} args */
export function test(...args) {
  const [name, options, body] = args.length === 2 ? [args[0], {}, args[1]] : args;
  if (typeof body !== "function") throw new TypeError("a test needs a name and a function");
  tests.push({ name, options, body });
}

handlers.set("tests", () => tests.map(({ name, options }) => ({ ...options, name })));
handlers.set("test", async (index) => {
  await tests[index].body(tester);
  // The list grows while it is walked.
  for (const check of checks) await check;
  if (failures.length > 0) throw failures[0];
});

/** @type {(a: any, b: any) => boolean} */
function isSame(a, b) {
  if (Object.is(a, b)) return true;
  if (typeof a !== "object" || typeof b !== "object" || !a || !b) return false;
  if (Object.getPrototypeOf(a) !== Object.getPrototypeOf(b)) return false;
  if (a instanceof Set || a instanceof Map) return haveSameMembers([...a], [...b]);
  if (Array.isArray(a) && a.length !== b.length) return false;
  const keys = Object.keys(a);
  const isShared = (/** @type {string} */ key) => Object.hasOwn(b, key) && isSame(a[key], b[key]);
  if (keys.length !== Object.keys(b).length || !keys.every(isShared)) return false;
  return Array.isArray(a) || isSame(hidden(a), hidden(b));
}

/**
 * What an object holds apart from its keys.
 * @type {(it: any) => unknown}
 */
function hidden(it) {
  if (it instanceof ArrayBuffer) return [...new Uint8Array(it)];
  if (it instanceof DataView) return [...new Uint8Array(it.buffer, it.byteOffset, it.byteLength)];
  if (it instanceof Date) return it.getTime();
  if (Symbol.iterator in it) return [...it];
  return typeof it.toString === "function" ? it.toString() : undefined;
}

/** @type {(a: unknown[], b: unknown[]) => boolean} */
function haveSameMembers(a, b) {
  const take = (/** @type {unknown} */ member) => {
    const at = b.findIndex((it) => isSame(member, it));
    return at >= 0 && b.splice(at, 1);
  };
  return a.length === b.length && a.every(take);
}

/**
 * Unlike `test`, `search` keeps no state in a pattern with `g`.
 * @type {(text: unknown, pattern: RegExp) => boolean}
 */
const matches = (text, pattern) =>
  typeof text === "string" && pattern instanceof RegExp && text.search(pattern) >= 0;

/** @param {unknown} value */
const quote = (value) => (typeof value === "string" ? JSON.stringify(value) : show(value));

/** @type {(value: unknown, message?: string, error?: Error) => void} */
function ok(value, message = `expected a true value, got ${quote(value)}`, error = new Error()) {
  if (value) return;
  failures.push(Object.assign(error, { name: "AssertionError", message }));
  throw error;
}

/** @type {(work: unknown, expected?: RegExp | Record<string, unknown>) => Promise<void>} */
async function rejects(work, expected = {}) {
  const failure = new Error();
  if (typeof expected !== "object") {
    throw new TypeError("`rejects` takes a RegExp for the message, or an object of properties");
  }
  const wanted = Object.entries(expected instanceof RegExp ? { message: expected } : expected);
  if (expected instanceof Error) wanted.push(["name", expected.name], ["message", expected.message]);
  try {
    await (typeof work === "function" ? work() : work);
  } catch (/** @type {any} */ error) {
    for (const [key, it] of wanted) {
      const fits = it instanceof RegExp ? matches(error?.[key], it) : isSame(error?.[key], it);
      ok(fits, `expected the ${key} ${quote(it)}, got ${quote(error?.[key])}`, failure);
    }
    return;
  }
  ok(false, "expected a rejection", failure);
}

/** @typedef {(actual: unknown, expected: unknown, message?: string) => void} Comparison */

export const assert = Object.assign(ok, {
  ok,
  /** @type {Comparison} */
  equal: (actual, expected, message = `expected ${quote(expected)}, got ${quote(actual)}`) =>
    ok(Object.is(actual, expected), message),
  /** @type {Comparison} */
  notEqual: (actual, other, message = `expected anything but ${quote(other)}`) =>
    ok(!Object.is(actual, other), message),
  /** @type {Comparison} */
  deepEqual: (actual, expected, message = `expected ${quote(expected)}, got ${quote(actual)}`) =>
    ok(isSame(actual, expected), message),
  /** @type {(actual: string, pattern: RegExp, message?: string) => void} */
  match: (actual, pattern, message = `expected a match for ${pattern}, got ${quote(actual)}`) =>
    ok(matches(actual, pattern), message),

  /** @type {typeof rejects} */
  rejects(work, expected) {
    const check = rejects(work, expected);
    checks.push(check);
    return check;
  },
});
