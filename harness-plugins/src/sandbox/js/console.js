// `console` and `ctx.logger`, which both write to the host's log.

import { native, text } from "./native.js";

/**
 * As JSON, but keeping what that would lose: `undefined`, NaN, the members of a set, a cycle.
 * @param {any} value
 * @param {unknown[]} parents
 * @returns {string}
 */
function inspect(value, parents) {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value === "function") return `[function ${value.name}]`;
  if (Object(value) !== value || value instanceof RegExp || value instanceof Error) {
    return String(value);
  }
  if (parents.includes(value)) return "[circular]";
  const path = [...parents, value];
  if (typeof value.toJSON === "function") return inspect(value.toJSON(), path);
  // Showing an iterator would use it up.
  if (Symbol.iterator in value && !("next" in value)) {
    return `[${Array.from(value, (item) => inspect(item, path))}]`;
  }
  const field = (/** @type {string} */ key) => `${JSON.stringify(key)}:${inspect(value[key], path)}`;
  return `{${Object.keys(value).map(field)}}`;
}

/**
 * @param {unknown} value
 * @returns {string}
 */
export function show(value) {
  try {
    if (!(value instanceof Error)) return typeof value === "string" ? value : inspect(value, []);
    const code = "code" in value ? ` (${value.code})` : "";
    const cause = "cause" in value ? `caused by ${inspect(value.cause, [])}` : "";
    return `${value}${code}\n${value.stack}${cause}`.trimEnd();
  } catch {
    return Object.prototype.toString.call(value);
  }
}

/** @param {unknown[]} values */
function format([first, ...rest]) {
  const fill = (/** @type {string} */ mark) => {
    if (mark === "%%") return "%";
    if (rest.length === 0) return mark;
    const shown = show(rest.shift());
    return mark === "%c" ? "" : shown;
  };
  const isTemplate = typeof first === "string" && rest.length > 0;
  return [isTemplate ? first.replace(/%[sdifoOjc%]/g, fill) : first, ...rest].map(show).join(" ");
}

/** @param {string} prefix */
export function createLogger(prefix) {
  const [debug, info, warn, error] = [0, 1, 2, 3].map(
    (level) =>
      (/** @type {unknown[]} */ ...values) =>
        native.log(level, text(prefix + (values.length > 0 ? format(values) : ""))),
  );
  /** @type {(isTrue: unknown, ...values: unknown[]) => void} */
  const assert = (isTrue, ...values) => void (isTrue || warn("Assertion failed:", ...values));
  // Bundled libraries call these, though a log has no tables or indentation.
  const plain = { dir: info, table: info, group: info, groupEnd() {} };
  return { ...plain, assert, trace: debug, debug, log: info, info, warn, error };
}
