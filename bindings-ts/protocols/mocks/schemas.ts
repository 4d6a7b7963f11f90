/** What providers look for in a JSON Schema. */

import { isObject } from "./protocol.ts";

/** A schema and all the schemas within it, among which may be `true`. */
export function within(schema: unknown): unknown[] {
  if (!isObject(schema)) return schema === undefined ? [] : [schema];
  const { properties = {}, $defs = {}, items, anyOf = [], oneOf = [], allOf = [] } = schema;
  const children = [properties, $defs, anyOf, oneOf, allOf].flatMap((group) => Object.values(group as object));
  return [schema, ...[...children, items].flatMap(within)];
}

export function anywhere(schema: unknown, holds: (part: Record<string, unknown>) => unknown): boolean {
  return within(schema).filter(isObject).some(holds);
}

export function hasObjectRoot(schema: unknown): boolean {
  return isObject(schema) && schema.type === "object" && !["oneOf", "anyOf", "allOf"].some((word) => word in schema);
}

export function hasOpenObject(schema: unknown): boolean {
  return anywhere(schema, (part) => [part.type].flat().includes("object") && part.additionalProperties !== false);
}

/** OpenAI's strict mode wants closed objects, all of whose fields are required. */
export function fitsStrictMode(schema: unknown): boolean {
  const optional = ({ properties = {}, required = [] }: Record<string, unknown>) =>
    Object.keys(properties as object).some((name) => !(required as string[]).includes(name));
  return hasObjectRoot(schema) && !hasOpenObject(schema) && !anywhere(schema, (part) => optional(part) || part.oneOf);
}
