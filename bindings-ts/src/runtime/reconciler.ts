import type { Desired, PluginEvent, PluginState, Reconcile } from "./frames.ts";
import { Mount, type Environment, type PluginStatus, type Source } from "./mount.ts";

/** Keeps the page's plugins equal to what the host desires, and tells the host how they fare. */
export class Reconciler {
  readonly #environment: Environment;
  readonly #sourceOf: (desired: Desired) => Source;
  readonly #onChange: () => void;
  readonly #mounts = new Map<string, Mount>();
  /** The state in which this connection's host believes each plugin to be. */
  readonly #told = new Map<string, PluginState>();
  #queue = Promise.resolve();
  #ended = false;
  /** The latest operation of this connection. */
  #operationId: string | undefined;

  constructor(
    environment: Environment,
    sourceOf: (desired: Desired) => Source,
    onChange: () => void,
  ) {
    this.#environment = environment;
    this.#sourceOf = sourceOf;
    this.#onChange = onChange;
  }

  get plugins(): PluginStatus[] {
    return Array.from(this.#mounts.values(), ({ status }) => status);
  }

  /** Resolves once the operations received so far are done. */
  get idle(): Promise<void> {
    return this.#queue;
  }

  /** Opens a connection. The host takes what `hello` lists as active, so it lists nothing else. */
  greet(): void {
    const { link } = this.#environment;
    const active = this.plugins.filter(({ state }) => state === "active");
    const loaded = Object.fromEntries(active.map((each) => [each.pluginId, each.revision]));
    this.#operationId = undefined;
    this.#told.clear();
    for (const { pluginId } of active) this.#told.set(pluginId, "active");
    link.send({ type: "hello", pageId: link.pageId, loaded });
  }

  enqueue(operation: Reconcile): void {
    this.#queue = this.#queue.then(() => this.#run(operation)).catch(this.#environment.onError);
  }

  deliver({ pageId, pluginId, revision, name, payload }: PluginEvent): void {
    const { link, onError } = this.#environment;
    const mount = this.#mounts.get(pluginId);
    if (pageId === link.pageId && mount?.status.revision === revision) {
      mount.port.deliver(name, payload, onError);
    }
  }

  /** Unloads everything for good, and cuts short the loads under way. */
  async end(): Promise<void> {
    this.#ended = true;
    await Promise.all(Array.from(this.#mounts.values(), (mount) => this.#unload(mount)));
    await this.#queue;
  }

  async #run({ operationId, desired }: Reconcile): Promise<void> {
    const { context, link, onError } = this.#environment;
    const isFirst = this.#operationId === undefined;
    this.#operationId = operationId;

    // A new connection gives what had failed another try: the lost one may have been the cause.
    const revisions = new Map(desired.map(({ pluginId, revision }) => [pluginId, revision]));
    const stays = ({ status }: Mount) =>
      revisions.get(status.pluginId) === status.revision && !(isFirst && status.state === "failed");
    const leaving = [...this.#mounts.values()].filter((mount) => !stays(mount));
    await Promise.all(leaving.map((mount) => this.#unload(mount)));
    if (this.#ended) return;

    if (isFirst) {
      for (const status of this.plugins) this.#report(status);
      context.parallel("bridge/reconnected").catch(onError);
    }
    const arriving: Mount[] = [];
    for (const each of desired) {
      if (!this.#mounts.has(each.pluginId)) arriving.push(this.#load(each));
    }
    await this.#settle();

    const failed = arriving.map(({ status }) => status).filter(({ state }) => state === "failed");
    const success = failed.length === 0;
    const error = success ? null : `Failed: ${failed.map(({ pluginId }) => pluginId).join(", ")}.`;
    link.send({ type: "reconcile-complete", operationId, success, error });
  }

  #load(desired: Desired): Mount {
    const mount = new Mount(this.#environment, desired, (status) => {
      this.#report(status);
      this.#onChange();
    });
    this.#mounts.set(desired.pluginId, mount);
    mount.load(this.#sourceOf(desired));
    return mount;
  }

  async #unload(mount: Mount): Promise<void> {
    await mount.unload();
    this.#mounts.delete(mount.status.pluginId);
    this.#onChange();
  }

  /** One plugin's service can start another, so this looks again after each wait. */
  async #settle(): Promise<void> {
    while (this.plugins.some(({ state }) => state === "loading")) {
      await Promise.all(Array.from(this.#mounts.values(), ({ settled }) => settled));
    }
  }

  /** Sends only news. That a plugin is leaving is none to a host that never knew of it. */
  #report(status: PluginStatus): void {
    const operationId = this.#operationId;
    const told = this.#told.get(status.pluginId) ?? "absent";
    if (operationId === undefined || status.state === told) return;
    if (told === "absent" && status.state === "unloading") return;
    this.#told.set(status.pluginId, status.state);
    const downloadFailed = status.state === "failed" && !this.#mounts.get(status.pluginId)?.isDownloaded;
    const report = { ...status, ...(downloadFailed && { downloadFailed }) };
    this.#environment.link.send({ type: "plugin-result", operationId, ...report });
  }
}
