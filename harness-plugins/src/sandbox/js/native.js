// The functions that Rust gives the prelude, taken out of the script's sight.

/**
 * @typedef {object} Native
 * @property {(line: string) => void} send
 * @property {(level: number, text: string) => void} log
 * @property {(text: string) => Uint8Array<ArrayBuffer>} encode
 * @property {(bytes: Uint8Array, isFatal: boolean) => string | undefined} decode
 * @property {(text: string, base: string | undefined) => Record<string, string> | undefined} parseUrl
 * @property {(href: string, part: string, value: string) => Record<string, string> | undefined} changeUrl
 * @property {(query: string) => [string, string][]} parseQuery
 * @property {(text: string) => string} encodeQuery
 */

/** @type {Native} */
export const native = Reflect.get(globalThis, "native");
Reflect.deleteProperty(globalThis, "native");

/**
 * Any value as a string that Rust can take: half a surrogate pair becomes U+FFFD.
 * @param {unknown} value
 */
export const text = (value) => String(value).toWellFormed();
