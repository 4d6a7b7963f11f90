import { randomId } from "../id.ts";
import { Approvals } from "./approvals.ts";
import { Capabilities } from "./capabilities.ts";
import { Collection } from "./collection.ts";
import { Executions } from "./executions.ts";
import { Http, path, type Abortable, type ClientOptions } from "./http.ts";
import { Plugins } from "./plugins.ts";
import { Sessions } from "./sessions.ts";
import type { Actor } from "./types/actor.ts";
import type { AuditRecord } from "./types/capability.ts";
import type { FiberTree } from "./types/plugin.ts";
import type { Invocation, Model, Reply } from "./types/session.ts";

export interface ReplyOptions extends Abortable {
  /** With `job`, the reply is that of the job's last turn, however many waits come before it. */
  wait?: "turn" | "job";
}

export interface InvokeOptions extends ReplyOptions {
  /** Choose one to cancel the turn by, or to ask again for its answer. By default it is random. */
  invocationId?: string;
}

export interface AuditFilter {
  actor?: string;
  capabilityId?: string;
  executionId?: string;
  /** By default the oldest come first. */
  order?: "newest";
}

/** The HTTP API of one host. It repeats no request, except to resume a stream of events. */
export class Client {
  readonly sessions: Sessions;
  readonly capabilities: Capabilities;
  readonly approvals: Approvals;
  readonly executions: Executions;
  /** The audit records of the caller's tenant, for an `admin`. */
  readonly audit: Collection<"events", AuditRecord, AuditFilter>;
  readonly plugins: Plugins;
  readonly #http: Http;

  constructor(options: ClientOptions) {
    const http = new Http(options);
    this.sessions = new Sessions(http);
    this.capabilities = new Capabilities(http);
    this.approvals = new Approvals(http);
    this.executions = new Executions(http);
    this.audit = new Collection(http, "api/v1/audit", "events");
    this.plugins = new Plugins(http);
    this.#http = http;
  }

  /** Runs a turn, until it has an answer or a call waits. Aborting `signal` ends only the wait; `cancel` ends the turn. */
  async invoke<Output = unknown>(
    body: Invocation,
    { invocationId = randomId(), wait, signal }: InvokeOptions = {},
  ): Promise<Reply<Output>> {
    const route = path`api/v1/agent/invocations/${invocationId}`;
    return this.#http.json("POST", route, { query: { wait }, body, signal });
  }

  /** What a repeat of the invocation would give, for a caller that no longer has its input. */
  async reply<Output = unknown>(invocationId: string, { wait, signal }: ReplyOptions = {}): Promise<Reply<Output>> {
    return this.#http.json("GET", path`api/v1/agent/invocations/${invocationId}`, { query: { wait }, signal });
  }

  /** Cancels a job, whose `invoke` then throws `CANCELLED`, and withdraws what it waits for. One that has ended is left alone. */
  async cancel(invocationId: string, { signal }: Abortable = {}): Promise<void> {
    await this.#http.text("DELETE", path`api/v1/agent/invocations/${invocationId}`, { signal });
  }

  /**
   * Signs this browser in, and keeps no copy of the token. Every `Client` and `Runtime` with this
   * `baseUrl` then acts as its actor, in each tab and after a reload.
   */
  async login(token: string, { signal }: Abortable = {}): Promise<Actor> {
    const request = { body: { token }, signal };
    const signIn = await this.#http.json<{ actor: Actor; secret: string }>("POST", "api/v1/login", request);
    this.#http.keepSecret(signIn.secret);
    return signIn.actor;
  }

  /** Ends the sign-in on every host, with its streams and sockets. The token stays valid. */
  async logout({ signal }: Abortable = {}): Promise<void> {
    await this.#http.text("POST", "api/v1/logout", { signal });
    this.#http.keepSecret(undefined);
  }

  /** Who the host takes the caller to be. */
  async me({ signal }: Abortable = {}): Promise<Actor> {
    return (await this.#http.json<{ actor: Actor }>("GET", "api/v1/me", { signal })).actor;
  }

  async models({ signal }: Abortable = {}): Promise<Model[]> {
    return (await this.#http.json<{ data: Model[] }>("GET", "v1/models", { signal })).data;
  }

  /** The kernel's tree, for the role `plugins` or an `admin` with no tenant. */
  fibers({ signal }: Abortable = {}): Promise<FiberTree> {
    return this.#http.json("GET", "api/control/v1/fibers", { signal });
  }

  /** Prometheus text, for the role `plugins` or an `admin` with no tenant. */
  metrics({ signal }: Abortable = {}): Promise<string> {
    return this.#http.text("GET", "metrics", { signal });
  }

  health({ signal }: Abortable = {}): Promise<{ status: "ok" }> {
    return this.#http.json("GET", "health", { signal });
  }
}
