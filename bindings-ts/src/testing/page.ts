import { Context } from "@deepseek-ai/cordis";
import type { CreatePlugin } from "../runtime/api.ts";
import { pluginOf } from "../runtime/bundle.ts";
import { Link } from "../runtime/link.ts";
import { Mount, type Environment } from "../runtime/mount.ts";
import type { ToolResult } from "../slots.ts";
import { FakeBackend } from "./backend.ts";
import { LeakWatch } from "./leaks.ts";
import { FakeSlots } from "./slots.ts";

const IDENTITY = { pluginId: "com.example.test", revision: "0".repeat(64) };

/**
 * A page that mounts one browser half as the runtime does, with a fake backend and fake slots.
 * It wraps the global `setInterval` while a plugin is loaded, so use one at a time.
 */
export class TestPage {
  /** Provide here, before `load`, any other service that the plugin injects. */
  readonly context = new Context();
  readonly backend: FakeBackend;
  readonly #slots = new FakeSlots(this.context);
  readonly #environment: Environment;
  readonly #errors: unknown[] = [];
  #loaded: { mount: Mount; watch: LeakWatch } | undefined;

  constructor({ timeoutMs = 2_000 } = {}) {
    const link = new Link("test");
    const onError = (error: unknown) => void this.#errors.push(error);
    this.#environment = {
      context: this.context,
      link,
      loadTimeoutMs: timeoutMs,
      unloadTimeoutMs: timeoutMs,
      onError,
    };
    this.backend = new FakeBackend(link, (name, payload) => {
      this.#loaded?.mount.port.deliver(name, payload, onError);
    });
    // Cordis logs a cleanup's error and goes on.
    this.context.logger.exporter({
      export: ({ type, args }) => type === "error" && onError(args[0]),
    });
  }

  /** Loads a module's exports, and throws unless the plugin becomes active. */
  async load(exports: object): Promise<void> {
    if (this.#loaded) throw new Error("A plugin is loaded already.");
    const watch = new LeakWatch(this.context);
    const mount = new Mount(this.#environment, IDENTITY, () => {});
    this.#loaded = { mount, watch };
    const createPlugin: CreatePlugin = (api) => pluginOf(exports, watch.watch(api));
    mount.load(async () => async () => ({ createPlugin }));
    await mount.settled;

    const { state, error } = mount.status;
    if (state === "active") return;
    const { errors } = await this.#release();
    throw new Error(`The plugin is not active. ${error}`, { cause: errors[0] });
  }

  /** Unloads the plugin. It throws if that leaked an effect, or if a listener or cleanup threw. */
  async unload(): Promise<void> {
    const { leaks, errors } = await this.#release();
    const faults = [...leaks.map((leak) => `leaked ${leak}`), ...errors.map((e) => `threw ${e}`)];
    if (faults.length > 0) throw new AggregateError(errors, `The plugin ${faults.join("; ")}.`);
  }

  /** Renders a panel into a new element of the global `document`. */
  panel(id: string): HTMLElement {
    return this.#slots.show(`panel ${id}`);
  }

  headerItem(id: string): HTMLElement {
    return this.#slots.show(`header item ${id}`);
  }

  toolResult(tool: string, result: ToolResult): HTMLElement {
    return this.#slots.show(`renderer for ${tool}`, result);
  }

  /** Lets whatever waits only on promises, such as a call to the fake backend, run to its end. */
  settle(): Promise<void> {
    return new Promise((resolve) => setTimeout(resolve));
  }

  async #release(): Promise<{ leaks: string[]; errors: unknown[] }> {
    const loaded = this.#loaded;
    this.#loaded = undefined;
    await loaded?.mount.unload();
    return { leaks: loaded?.watch.finish() ?? [], errors: this.#errors.splice(0) };
  }
}
