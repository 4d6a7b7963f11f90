import { parseKeeping } from "../../src/client/json.ts";

const { rawJSON, isRawJSON } = JSON as {
  rawJSON?: (text: string) => unknown;
  isRawJSON?: (value: unknown) => value is { rawJSON: string };
};

/**
 * Keeps the digits of an integer that a number would round, since an approver must be shown the
 * very id that will be used. Such a value is opaque, and `JSON.stringify` writes it as it came.
 */
export function parseExactly(text: string): unknown {
  return parseKeeping(text, (digits) => rawJSON?.(digits) ?? digits);
}

/** A deep copy of plain values, in which each integer whose digits were kept is a string of them. */
export function plainCopy<T extends object>(value: T): T {
  return JSON.parse(JSON.stringify(value, (_, part: unknown) => (isRawJSON?.(part) ? part.rawJSON : part))) as T;
}
