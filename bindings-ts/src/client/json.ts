/** As a string, a bound would spoil its JSON Schema. Rounded, it does no harm. */
const SCHEMA_BOUND = /^(minimum|maximum|exclusiveMinimum|exclusiveMaximum)$/;

/** Parses JSON, but lets `keep` say what becomes of each integer that a number would round. */
export function parseKeeping(text: string, keep: (digits: string, key: string) => unknown): unknown {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (key, value: unknown, { source = "" }: { source?: string } = {}) =>
    !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? keep(source, key) : value,
  );
}

/** An integer beyond 2⁵³ becomes a string of its digits, since a rounded id is another id. */
export function parseJson(text: string): unknown {
  return parseKeeping(text, (digits, key) => (SCHEMA_BOUND.test(key) ? Number(digits) : digits));
}
