import { resolveBase } from "../base-url.ts";
import { keepSecret, signInHeaders } from "../sign-in.ts";
import { refusal, unfitHeader, unreachable } from "./error.ts";
import { parseJson } from "./json.ts";

export interface ClientOptions {
  /** Where the API is mounted, with any prefix. In a page it may be relative. */
  baseUrl: string | URL;
  /** A bearer token. Without one, a page acts as whoever signed in with `login`. */
  token?: string;
  /** Replaces the global `fetch`, such as to authenticate in an embedder's own way. */
  fetch?: typeof fetch;
  /** Replaces the parser, which gives an integer beyond 2⁵³ as a string of its digits. */
  parseJson?: (text: string) => unknown;
}

export interface Abortable {
  signal?: AbortSignal;
}

interface Request extends Abortable {
  query?: object;
  headers?: Record<string, string>;
  body?: object;
  /** Sent as it is, in place of JSON. */
  file?: Blob;
}

type Method = "GET" | "POST" | "DELETE";

/** A path in which each `${id}` is percent-encoded. */
export function path(parts: TemplateStringsArray, ...ids: string[]): string {
  // A URL drops these however they are encoded, so the request would reach another route.
  const unfit = ids.find((id) => /^\.{0,2}$/.test(id));
  if (unfit !== undefined) throw new TypeError(`"${unfit}" cannot be an id.`);
  return String.raw(parts, ...ids.map(encodeURIComponent));
}

/** Sends requests to one host, and turns each way that they fail into a `HarnessError`. */
export class Http {
  readonly #base: URL;
  readonly #options: ClientOptions;

  constructor(options: ClientOptions) {
    this.#base = resolveBase(options.baseUrl);
    this.#options = options;
  }

  /** The answer's JSON. `accept` may take the body of a failure as an answer too. */
  async json<T>(
    method: Method,
    path: string,
    request: Request = {},
    accept?: (body: object) => boolean,
  ): Promise<T> {
    const response = await this.#send(method, path, request);
    const body = this.#object(await reaching(response.text(), request));
    if (body && (response.ok || accept?.(body))) return body as T;
    throw refusal(response.status, body);
  }

  async text(method: Method, path: string, request: Request = {}): Promise<string> {
    const response = await this.open(method, path, request);
    return reaching(response.text(), request);
  }

  async blob(path: string, request: Request = {}): Promise<Blob> {
    const response = await this.open("GET", path, request);
    return reaching(response.blob(), request);
  }

  /** A successful response whose body is yet to be read. */
  async open(method: Method, path: string, request: Request = {}): Promise<Response> {
    const response = await this.#send(method, path, request);
    if (response.ok) return response;
    throw refusal(response.status, this.#object(await reaching(response.text(), request)));
  }

  /** Sends this secret of a sign-in with each later request, or from now on none. */
  keepSecret(secret: string | undefined): void {
    keepSecret(this.#base, secret);
  }

  parse(text: string): unknown {
    return (this.#options.parseJson ?? parseJson)(text);
  }

  #object(text: string): object | undefined {
    try {
      const value = this.parse(text);
      return typeof value === "object" && value !== null ? value : undefined;
    } catch {
      return undefined;
    }
  }

  #send(method: Method, path: string, request: Request): Promise<Response> {
    const { token, fetch = globalThis.fetch } = this.#options;
    const url = new URL(path, this.#base);
    for (const [name, value] of Object.entries(request.query ?? {})) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    const headers = new Headers(signInHeaders(this.#base));
    for (const [name, value] of Object.entries(request.headers ?? {})) set(headers, name, value);
    if (token !== undefined) set(headers, "Authorization", `Bearer ${token}`);
    const type = request.file ? "application/octet-stream" : "application/json";
    if (method === "POST") headers.set("Content-Type", type);
    const body = method === "POST" ? (request.file ?? JSON.stringify(request.body ?? {})) : undefined;
    return reaching(fetch(url, { method, headers, body, signal: request.signal }), request);
  }
}

function set(headers: Headers, name: string, value: string): void {
  try {
    headers.set(name, value);
  } catch {
    throw unfitHeader(name);
  }
}

async function reaching<T>(transfer: Promise<T>, { signal }: Abortable): Promise<T> {
  try {
    return await transfer;
  } catch (cause) {
    signal?.throwIfAborted();
    throw unreachable(cause);
  }
}
