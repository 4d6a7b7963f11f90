import { path, type Abortable, type Http } from "./http.ts";
import type { Envelope, GivenResult } from "./types/capability.ts";

/** The caller's own calls whose results are given later. */
export class Executions {
  readonly #http: Http;

  constructor(http: Http) {
    this.#http = http;
  }

  /** The call's envelope, which is `deferred` until it has a result. */
  async get<Data = unknown>(id: string, { signal }: Abortable = {}): Promise<Envelope<Data>> {
    return this.#http.json("GET", path`api/v1/executions/${id}`, { signal });
  }

  /** Gives the call its result. The same one may be given again; any other then throws `CONFLICT`. */
  async complete<Data = unknown>(id: string, body: GivenResult<Data>, { signal }: Abortable = {}): Promise<Envelope<Data>> {
    return this.#http.json("POST", path`api/v1/executions/${id}/result`, { body, signal });
  }
}
