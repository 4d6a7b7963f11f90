import { BridgeError } from "./error.ts";
import { ERROR_CODES, PLUGIN_STATES, PROTOCOL, type HostFrame, type PageFrame } from "./frames.ts";

const MAX_FRAME_BYTES = 1024 * 1024;
const MAX_NAME_BYTES = 256;
const MAX_DEPTH = 127;

type Fields = Record<string, unknown>;
type Check = (value: unknown) => boolean;
type Shape = Record<string, Check>;

const isObject = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value);
const anything: Check = () => true;
const text: Check = (value) => typeof value === "string";
const filled: Check = (value) => text(value) && value !== "";
const name: Check = (value) => filled(value) && byteLength(value as string) <= MAX_NAME_BYTES;
const digest: Check = (value) => typeof value === "string" && /^[0-9a-f]{64}$/.test(value);
const oneOf = (allowed: readonly unknown[]): Check => (value) => allowed.includes(value);
const nullOr = (check: Check): Check => (value) => value === null || check(value);

const identity = { pluginId: name, revision: name };
const call = { pageId: name, callId: name };
const event = { pageId: name, ...identity, name, payload: anything };
const desired = {
  ...identity,
  bundleUrl: filled,
  bundleSha256: digest,
  protocolSchemaUrl: nullOr(filled),
  activationPolicy: oneOf(["required", "optional"]),
};

const FROM_HOST: Record<HostFrame["type"], (frame: Fields) => Shape> = {
  reconcile: () => ({
    operationId: name,
    desired: (list) => Array.isArray(list) && list.every((item) => !fault(item, desired)),
  }),
  "rpc-result": (frame): Shape =>
    "result" in frame
      ? { callId: name, result: anything }
      : { callId: name, errorCode: oneOf(ERROR_CODES), errorMessage: filled },
  event: () => event,
};

const FROM_PAGE: Record<PageFrame["type"], (frame: Fields) => Shape> = {
  hello: () => ({
    pageId: name,
    loaded: (map) => isObject(map) && Object.entries(map).flat().every(name),
  }),
  "plugin-result": (frame) => ({
    operationId: name,
    ...identity,
    state: oneOf(PLUGIN_STATES),
    error: nullOr(text),
    ...("downloadFailed" in frame && { downloadFailed: oneOf([true, false]) }),
  }),
  "reconcile-complete": (frame) => ({
    operationId: name,
    success: oneOf([true, false]),
    error: frame.success ? oneOf([null]) : text,
  }),
  "rpc-call": () => ({ ...call, ...identity, method: name, arguments: isObject }),
  "rpc-cancel": () => call,
  event: () => event,
};

/** What keeps `value` from having just the fields of `shape`, if anything. */
function fault(value: unknown, shape: Shape): string | undefined {
  if (!isObject(value)) return "it is not an object";
  for (const [field, check] of Object.entries(shape)) {
    if (!Object.hasOwn(value, field)) return `\`${field}\` is missing`;
    if (!check(value[field])) return `\`${field}\` is not valid`;
  }
  const extra = Object.keys(value).find((field) => !Object.hasOwn(shape, field));
  return extra === undefined ? undefined : `\`${extra}\` is not a field`;
}

function parse(json: string, shapes: Record<string, (frame: Fields) => Shape>): unknown {
  const frame: unknown = JSON.parse(json);
  if (!isObject(frame)) throw new TypeError("Bad frame: it is not an object.");
  const shape = Object.entries(shapes).find(([type]) => type === frame.type)?.[1](frame);
  const envelope = { protocol: oneOf([PROTOCOL]), type: () => shape !== undefined };
  const found = fault(frame, { ...envelope, ...shape });
  if (found) throw new TypeError(`Bad frame: ${found}.`);
  return frame;
}

export function parseHostFrame(json: string): HostFrame {
  return parse(json, FROM_HOST) as HostFrame;
}

export function parsePageFrame(json: string): PageFrame {
  return parse(json, FROM_PAGE) as PageFrame;
}

/**
 * Throws for a frame that the host would refuse. The host cannot tell whose call such a frame was,
 * so sending it would leave the caller waiting.
 */
export function encode(frame: PageFrame): string {
  const json = wellFormed(JSON.stringify({ protocol: PROTOCOL, ...frame }));
  if (byteLength(json) > MAX_FRAME_BYTES) {
    throw new BridgeError("too_large", "A frame may hold at most 1 MiB.");
  }
  if (isDeeperThan(MAX_DEPTH, parsePageFrame(json))) {
    throw new BridgeError("too_large", `A frame may nest at most ${MAX_DEPTH} levels deep.`);
  }
  return json;
}

function byteLength(text: string): number {
  return new TextEncoder().encode(text).length;
}

function isDeeperThan(depth: number, value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  return depth === 0 || Object.values(value).some((each) => isDeeperThan(depth - 1, each));
}

/** Replaces each half of a split surrogate pair, which `JSON.stringify` escapes and UTF-8 lacks. */
function wellFormed(json: string): string {
  return json.replace(/\\(?:\\|(ud[89a-f]..))/g, (escape, half) => (half ? "\ufffd" : escape));
}
