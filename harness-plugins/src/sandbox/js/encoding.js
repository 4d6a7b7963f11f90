// TextEncoder and TextDecoder, for UTF-8.

import { native, text } from "./native.js";

/** @param {ArrayBufferLike | ArrayBufferView} source */
export function bytesOf(source) {
  if (ArrayBuffer.isView(source)) {
    return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  }
  if (source instanceof ArrayBuffer || source instanceof SharedArrayBuffer) {
    return new Uint8Array(source);
  }
  throw new TypeError("expected bytes: an ArrayBuffer, or a view of one");
}

/**
 * How many bytes at the end begin a character that is not complete.
 * @param {Uint8Array} bytes
 */
function unfinished(bytes) {
  for (let count = 1; count <= Math.min(3, bytes.length); count++) {
    const ones = Math.clz32(~bytes[bytes.length - count] << 24);
    if (ones !== 1) return ones > count && ones <= 4 ? count : 0;
  }
  return 0;
}

export class TextEncoder {
  encoding = "utf-8";

  /** @param {unknown} input */
  encode(input = "") {
    return native.encode(text(input));
  }

  /** @type {(input: string, target: Uint8Array) => { read: number, written: number }} */
  encodeInto(input, target) {
    const start = this.encode(input.slice(0, target.length + 1)).subarray(0, target.length);
    const whole = start.subarray(0, start.length - unfinished(start));
    target.set(whole);
    return { read: native.decode(whole, false)?.length ?? 0, written: whole.length };
  }
}

export class TextDecoder {
  encoding = "utf-8";
  #held = new Uint8Array();
  #hasBegun = false;

  constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
    if (!/^\s*utf-?8\s*$/i.test(label)) throw new RangeError(`only UTF-8 is decoded, not ${label}`);
    this.fatal = Boolean(fatal);
    this.ignoreBOM = Boolean(ignoreBOM);
  }

  /** @param {ArrayBufferLike | ArrayBufferView} input */
  decode(input = new Uint8Array(), { stream = false } = {}) {
    const [held, more] = [this.#held, bytesOf(input)];
    const bytes = new Uint8Array(held.length + more.length);
    bytes.set(held);
    bytes.set(more, held.length);
    const end = bytes.length - (stream ? unfinished(bytes) : 0);
    this.#held = bytes.slice(end);

    const decoded = native.decode(bytes.subarray(0, end), this.fatal);
    if (decoded === undefined) throw new TypeError("the bytes are not valid UTF-8");
    const hasMark = !this.#hasBegun && !this.ignoreBOM && decoded.startsWith("\ufeff");
    this.#hasBegun = stream && (this.#hasBegun || end > 0);
    return hasMark ? decoded.slice(1) : decoded;
  }
}
