// The shapes of `ctx.fetch`: its request as the host takes it, and its response.

import { bytesOf, TextDecoder } from "./encoding.js";
import { native, text } from "./native.js";
import { pairsOf, URLSearchParams } from "./url.js";

/** @typedef {{ text: string } | { base64: string }} Body */

/**
 * @param {unknown} url
 * @param {{ headers?: import("./url.js").Pairs, body?: unknown }} options
 * @returns {object}
 */
export function toRequest(url, { headers = {}, body, ...rest }) {
  const request = { ...rest, url: text(url), headers: pairsOf(headers) };
  if (body === undefined || body === null) return request;
  if (body instanceof ArrayBuffer || ArrayBuffer.isView(body)) {
    return { ...request, body: { base64: bytesOf(body).toBase64() } };
  }
  if (typeof body !== "string" && !(body instanceof URLSearchParams)) {
    throw new TypeError("a body is a string, bytes or URLSearchParams; use JSON.stringify");
  }
  if (!request.headers.some(([name]) => name.toLowerCase() === "content-type")) {
    const type = typeof body === "string" ? "text/plain" : "application/x-www-form-urlencoded";
    request.headers.push(["content-type", `${type};charset=UTF-8`]);
  }
  return { ...request, body: { text: String(body) } };
}

/** @extends {Map<string, string>} */
class Headers extends Map {
  /** @type {(name: string) => any} */
  get(name) {
    return super.get(name.toLowerCase()) ?? null;
  }

  /** @param {string} name */
  has(name) {
    return super.has(name.toLowerCase());
  }

  toJSON() {
    return Object.fromEntries(this);
  }
}

export class Response {
  #body;

  /**
   * @param {{ url: string, status: number, statusText: string, redirected: boolean,
   *   truncated: boolean, headers: Record<string, string>, body: Body }} answer
   */
  constructor({ body, headers, ...head }) {
    Object.assign(this, head);
    this.ok = head.status >= 200 && head.status < 300;
    this.headers = new Headers(Object.entries(headers));
    this.#body = body;
  }

  async bytes() {
    const body = this.#body;
    return "text" in body ? native.encode(body.text) : Uint8Array.fromBase64(body.base64);
  }

  async arrayBuffer() {
    return (await this.bytes()).buffer;
  }

  async text() {
    if ("text" in this.#body) return this.#body.text.replace(/^\ufeff/, "");
    return new TextDecoder().decode(await this.bytes());
  }

  async json() {
    return JSON.parse(await this.text());
  }
}
