// URL and URLSearchParams. Rust does the parsing.

import { native, text } from "./native.js";

/** @typedef {Iterable<Iterable<unknown>> | Record<string, unknown>} Pairs */

/**
 * @param {Pairs} pairs
 * @returns {[string, string][]}
 */
export function pairsOf(pairs) {
  const all = Symbol.iterator in pairs ? [...pairs] : Object.entries(pairs);
  return all.map((pair) => {
    const [name, ...rest] = typeof pair === "object" ? pair : [];
    if (rest.length !== 1) throw new TypeError("each entry must be a [name, value] pair");
    return [text(name), text(rest[0])];
  });
}

/** @type {(params: URLSearchParams, query: string, onChange: () => void) => void} */
let attach;

export class URLSearchParams {
  /** @type {[string, string][]} */
  #pairs;
  #onChange = () => {};

  static {
    attach = (params, query, onChange) => {
      params.#pairs = native.parseQuery(query.slice(1));
      params.#onChange = onChange;
    };
  }

  /** @param {string | Pairs} init */
  constructor(init = "") {
    const isPairs = typeof init === "object" && init !== null;
    this.#pairs = isPairs ? pairsOf(init) : native.parseQuery(text(init).replace(/^\?/, ""));
  }

  get size() {
    return this.#pairs.length;
  }

  /** @param {unknown} name */
  getAll(name) {
    return this.#pairs.filter(([key]) => key === text(name)).map(([, value]) => value);
  }

  /** @param {unknown} name */
  get(name) {
    return this.getAll(name)[0] ?? null;
  }

  /** @type {(name: unknown, value?: unknown) => boolean} */
  has(name, value) {
    return this.getAll(name).some((it) => value === undefined || it === text(value));
  }

  /** @type {(name: unknown, value: unknown) => void} */
  append(name, value) {
    this.#pairs.push([text(name), text(value)]);
    this.#onChange();
  }

  /** @type {(name: unknown, value?: unknown) => void} */
  delete(name, value) {
    this.#pairs = this.#pairs.filter(
      ([key, it]) => key !== text(name) || (value !== undefined && it !== text(value)),
    );
    this.#onChange();
  }

  /** @type {(name: unknown, value: unknown) => void} */
  set(name, value) {
    const first = this.#pairs.findIndex(([key]) => key === text(name));
    this.delete(name);
    this.#pairs.splice(first < 0 ? this.size : first, 0, [text(name), text(value)]);
    this.#onChange();
  }

  sort() {
    this.#pairs.sort(([a], [b]) => Number(a > b) - Number(a < b));
    this.#onChange();
  }

  /**
   * @param {(value: string, name: string, params: this) => void} visit
   * @param {unknown} [receiver]
   */
  forEach(visit, receiver) {
    for (const [name, value] of this) visit.call(receiver, value, name, this);
  }

  *entries() {
    for (let at = 0; at < this.size; at++) yield [...this.#pairs[at]];
  }

  keys() {
    return this.entries().map(([name]) => name);
  }

  values() {
    return this.entries().map(([, value]) => value);
  }

  [Symbol.iterator]() {
    return this.entries();
  }

  get [Symbol.toStringTag]() {
    return "URLSearchParams";
  }

  toString() {
    return this.#pairs.map((pair) => pair.map((it) => native.encodeQuery(it)).join("=")).join("&");
  }
}

const PARTS = "href origin protocol username password host hostname port pathname search hash";

/** @type {(input: unknown, base: unknown) => Record<string, string> | undefined} */
const parse = (input, base) =>
  native.parseUrl(text(input), base === undefined ? undefined : text(base));

export class URL {
  /** @type {Record<string, string>} */
  #parts = {};
  #params = new URLSearchParams();

  static {
    for (const part of PARTS.split(" ")) {
      Object.defineProperty(this.prototype, part, {
        /** @this {URL} */
        get() {
          return this.#parts[part];
        },
        /** @this {URL} */
        set(/** @type {unknown} */ value) {
          if (part === "origin") throw new TypeError("a URL's origin cannot be set");
          this.#become(native.changeUrl(this.#parts.href, part, text(value)), value);
        },
      });
    }
  }

  /** @type {(input: unknown, base?: unknown) => boolean} */
  static canParse(input, base) {
    return parse(input, base) !== undefined;
  }

  /** @type {(input: unknown, base?: unknown) => URL | null} */
  static parse(input, base) {
    return URL.canParse(input, base) ? new URL(input, base) : null;
  }

  /**
   * @param {unknown} input
   * @param {unknown} [base]
   */
  constructor(input, base) {
    this.#become(parse(input, base), input);
  }

  /**
   * @param {Record<string, string> | undefined} parts
   * @param {unknown} input
   */
  #become(parts, input) {
    if (!parts) throw new TypeError(`Invalid URL: ${input}`);
    this.#parts = parts;
    attach(this.#params, parts.search, () => {
      this.#parts = native.changeUrl(this.#parts.href, "search", `${this.#params}`) ?? parts;
    });
  }

  get searchParams() {
    return this.#params;
  }

  get [Symbol.toStringTag]() {
    return "URL";
  }

  toString() {
    return this.#parts.href;
  }

  toJSON() {
    return this.#parts.href;
  }
}
