import type { Context, Fiber } from "@deepseek-ai/cordis";
import { unlessAborted } from "../time.ts";
import { pluginOf } from "./bundle.ts";
import { awaitedServices, dispose } from "./fiber.ts";
import type { Identity, PluginState } from "./frames.ts";
import type { Link } from "./link.ts";
import { Port } from "./port.ts";

/** How one revision fares on this page. */
export interface PluginStatus extends Identity {
  state: PluginState;
  /** Why it failed, or what it waits for. */
  error: string | null;
}

export interface Environment {
  context: Context;
  link: Link;
  loadTimeoutMs: number;
  unloadTimeoutMs: number;
  onError(error: unknown): void;
}

/** Downloads a bundle. What it gives evaluates that, and gives its exports. */
export type Source = (signal: AbortSignal) => Promise<() => Promise<object>>;

const MAX_ERROR_LENGTH = 2000;

/** One revision of one plugin on the page, from its download to its last cleanup. */
export class Mount {
  status: PluginStatus;
  readonly port: Port;
  /** Until it is, a failure says nothing of the plugin's code. */
  isDownloaded = false;
  /** Resolves once the load that is under way, if any, has ended in some way. */
  settled = Promise.resolve();
  readonly #environment: Environment;
  readonly #onChange: (status: PluginStatus) => void;
  readonly #ending = new AbortController();
  #fiber: Fiber | undefined;
  #unwatch: (() => void) | undefined;
  #unloaded: Promise<void> | undefined;

  constructor(
    environment: Environment,
    { pluginId, revision }: Identity,
    onChange: (status: PluginStatus) => void,
  ) {
    this.status = { pluginId, revision, state: "absent", error: null };
    this.port = new Port(environment.link, this.status);
    this.#environment = environment;
    this.#onChange = onChange;
  }

  load(source: Source): void {
    this.settled = this.#attempt(async (signal) => {
      const evaluate = await unlessAborted(signal, source(signal));
      this.isDownloaded = true;
      const exports = await unlessAborted(signal, evaluate());
      const plugin = await unlessAborted(signal, pluginOf(exports, this.port.api));
      // `plugin` returns a thenable stand-in, while Cordis's events name the fiber itself.
      const { fiber } = this.#environment.context.plugin(plugin).ctx;
      this.#fiber = fiber;
      this.#watch(fiber);
    });
  }

  unload(): Promise<void> {
    return (this.#unloaded ??= this.#unload());
  }

  async #unload(): Promise<void> {
    this.#set("unloading");
    this.#ending.abort();
    await this.settled;
    await this.#release();
    this.#set("absent");
  }

  /** Cordis stops and starts a fiber again as the services that it injects go and come. */
  #watch(fiber: Fiber): void {
    this.#unwatch = this.#environment.context.on("internal/status", (changed) => {
      const { state } = this.status;
      if (changed === fiber && (state === "active" || state === "waiting")) {
        this.settled = this.#attempt();
      }
    });
  }

  async #attempt(start?: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const { loadTimeoutMs, onError } = this.#environment;
    const deadline = new AbortController();
    const expire = () => deadline.abort(new Error(`It did not load within ${loadTimeoutMs} ms.`));
    const timer = setTimeout(expire, loadTimeoutMs);
    const signal = AbortSignal.any([deadline.signal, this.#ending.signal]);
    this.#set("loading");
    try {
      await start?.(signal);
      do await unlessAborted(signal, this.#fiber?.await());
      while (this.#fiber?.inertia);
      signal.throwIfAborted();
      const awaited = this.#fiber && awaitedServices(this.#fiber);
      if (awaited) this.#set("waiting", `It waits for: ${awaited.join(", ")}.`);
      else this.#set("active");
    } catch (cause) {
      await this.#release();
      if (this.#ending.signal.aborted) return;
      this.#set("failed", describe(cause));
      onError(new Error(`The plugin ${this.status.pluginId} failed to load.`, { cause }));
    } finally {
      clearTimeout(timer);
    }
  }

  async #release(): Promise<void> {
    const fiber = this.#fiber;
    this.#fiber = undefined;
    this.#unwatch?.();
    this.port.close();
    if (fiber) await dispose(fiber, this.#environment.unloadTimeoutMs);
  }

  #set(state: PluginState, error: string | null = null): void {
    this.status = { ...this.status, state, error: error?.slice(0, MAX_ERROR_LENGTH) ?? null };
    this.#onChange(this.status);
  }
}

/** A plugin can throw anything, even a value that has no text. */
function describe(thrown: unknown): string {
  try {
    return String(thrown instanceof Error ? thrown.message : thrown);
  } catch {
    return "It threw a value that is not an error.";
  }
}
