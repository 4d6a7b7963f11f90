import { Context, type Message } from "@deepseek-ai/cordis";
import { resolveBase } from "../base-url.ts";
import { randomId } from "../id.ts";
import { signInHeaders, signInProtocols } from "../sign-in.ts";
import { backOff, unlessAborted, type Backoff } from "../time.ts";
import { importBlob, verified, type Importer } from "./bundle.ts";
import { parseHostFrame } from "./codec.ts";
import type { Desired } from "./frames.ts";
import { Link } from "./link.ts";
import type { PluginStatus, Source } from "./mount.ts";
import { Reconciler } from "./reconciler.ts";
import { converse, type Socket } from "./socket.ts";

export interface RuntimeOptions {
  /** Where the host's routes are mounted, with any prefix. In a page it may be relative. */
  baseUrl: string | URL;
  /** The parent of every plugin, with the services that they may inject. By default a new one. */
  context?: Context;
  /** By default random. A second page with the same id replaces the first. */
  pageId?: string;
  /** The time for a plugin to download and start. By default 10 s. */
  loadTimeoutMs?: number;
  /** How long a plugin's cleanups are waited for. By default 2 s. */
  unloadTimeoutMs?: number;
  /** By default from 250 ms to 10 s. */
  backoff?: Backoff;
  /** Told of failed loads, listeners that throw and bad frames. By default `console.error`. */
  onError?: (error: unknown) => void;
  /** Given each line of `ctx.logger`, which Cordis shows nowhere. By default, the console. */
  onLog?: (message: Message) => void;
  /** These three replace the browser's own, such as to send a token or to run in Node. */
  openSocket?: (url: URL) => Socket;
  fetch?: typeof fetch;
  importer?: Importer;
}

/** `replaced` is final: another page has connected with this one's id. */
export type Connection = "stopped" | "connecting" | "connected" | "reconnecting" | "replaced";

export interface Snapshot {
  connection: Connection;
  plugins: readonly PluginStatus[];
}

const CLOSE_REPLACED = 4000;
const EVERY_LEVEL = { default: Infinity };

/**
 * Runs the browser halves that a host publishes, each as one Cordis fiber. They stay mounted while
 * the connection is down.
 */
export class Runtime {
  readonly context: Context;
  readonly pageId: string;
  readonly #options: RuntimeOptions;
  readonly #base: URL;
  readonly #onError: (error: unknown) => void;
  readonly #link: Link;
  readonly #reconciler: Reconciler;
  readonly #listeners = new Set<(snapshot: Snapshot) => void>();
  readonly #stopping = new AbortController();
  #snapshot: Snapshot = { connection: "stopped", plugins: [] };
  #running: Promise<void> | undefined;

  constructor(options: RuntimeOptions) {
    const { loadTimeoutMs = 10_000, unloadTimeoutMs = 2_000, onError = console.error } = options;
    this.context = options.context ?? new Context();
    this.pageId = options.pageId ?? randomId();
    this.#options = options;
    this.#base = resolveBase(options.baseUrl);
    this.#onError = onError;
    this.#link = new Link(this.pageId);
    this.#reconciler = new Reconciler(
      { context: this.context, link: this.#link, loadTimeoutMs, unloadTimeoutMs, onError },
      (desired) => this.#source(desired),
      () => this.#publish(),
    );
  }

  /** A new object after each change, and the same one until then. */
  get snapshot(): Snapshot {
    return this.#snapshot;
  }

  /** Calls `listener` after each change, until what this returns is called. */
  subscribe(listener: (snapshot: Snapshot) => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** Connects, and does so again whenever the connection is lost. A runtime starts only once. */
  start(): void {
    this.#running ??= this.#run();
  }

  /** Disconnects and unloads every plugin. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#running;
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopping;
    const { onLog = logToConsole } = this.#options;
    const stopLogging = this.context.logger.exporter({ levels: EVERY_LEVEL, export: onLog });
    let replaced = false;
    this.#publish("connecting");
    for (let failures = 0; !signal.aborted; failures++) {
      const { heard, code } = await this.#connect(signal);
      replaced = code === CLOSE_REPLACED;
      if (replaced || signal.aborted) break;
      if (heard) failures = 0;
      this.#publish("reconnecting");
      await backOff(failures, signal, this.#options.backoff);
      // The next `hello` must say what the last operation left behind.
      await unlessAborted(signal, this.#reconciler.idle).catch(() => {});
    }
    await this.#reconciler.end();
    await stopLogging();
    this.#publish(replaced ? "replaced" : "stopped");
  }

  /** One connection, to its end. A host that accepts it and says nothing counts as a failure. */
  async #connect(signal: AbortSignal): Promise<{ heard: boolean; code?: number }> {
    const { openSocket = (url) => new WebSocket(url, signInProtocols(this.#base)) } = this.#options;
    const url = new URL("bridge", this.#base);
    url.protocol = url.protocol.replace("http", "ws");
    let heard = false;
    try {
      const socket = openSocket(url);
      const code = await converse(socket, signal, {
        onOpen: () => {
          this.#link.open((json) => socket.send(json));
          this.#reconciler.greet();
          this.#publish("connected");
        },
        onMessage: (data) => {
          heard = true;
          this.#receive(data);
        },
      });
      return { heard, code };
    } catch (error) {
      this.#onError(error);
      return { heard };
    } finally {
      this.#link.close();
    }
  }

  /** Only reconciles are queued, so a plugin can await a call while it loads. */
  #receive(data: unknown): void {
    try {
      if (typeof data !== "string") throw new TypeError("Bad frame: it is not text.");
      const frame = parseHostFrame(data);
      if (frame.type === "reconcile") this.#reconciler.enqueue(frame);
      else if (frame.type === "rpc-result") this.#link.settle(frame);
      else this.#reconciler.deliver(frame);
    } catch (error) {
      this.#onError(error);
    }
  }

  #source({ bundleUrl, bundleSha256 }: Desired): Source {
    const { fetch = globalThis.fetch, importer = importBlob } = this.#options;
    return async (signal) => {
      const response = await fetch(new URL(bundleUrl, this.#base), { headers: signInHeaders(this.#base), signal });
      const bundle = await verified(response, bundleSha256);
      return () => importer(bundle);
    };
  }

  #publish(connection = this.#snapshot.connection): void {
    this.#snapshot = { connection, plugins: this.#reconciler.plugins };
    for (const listener of this.#listeners) {
      try {
        listener(this.#snapshot);
      } catch (error) {
        this.#onError(error);
      }
    }
  }
}

function logToConsole({ type, name, args }: Message): void {
  console[type](`[${name}]`, ...args);
}
