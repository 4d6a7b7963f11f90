import { Collection } from "./collection.ts";
import { path, type Abortable, type Http } from "./http.ts";
import type { Operation, Plugin, Watcher } from "./types/plugin.ts";

export type PluginAction = "enable" | "disable" | "update" | "rollback" | "uninstall";

export interface PackageOptions extends Abortable {
  /** Agrees to whatever the package asks for beyond what its plugin had. */
  acceptPermissions?: boolean;
}

/** The control API, for the role `plugins` or an `admin` with no tenant. */
export class Plugins extends Collection<"plugins", Plugin, unknown, { watcher: Watcher }> {
  constructor(http: Http) {
    super(http, "api/control/v1/plugins", "plugins");
  }

  async get(id: string, { signal }: Abortable = {}): Promise<Plugin> {
    return this.http.json("GET", path`api/control/v1/plugins/${id}`, { signal });
  }

  /** Installs a catalog's folder, named by its path on the host. It starts out disabled. */
  install(pluginRoot: string, { signal }: Abortable = {}): Promise<Operation> {
    const body = { pluginRoot, expectedAbsent: true };
    return this.http.json("POST", "api/control/v1/plugins/install", { body, signal });
  }

  /**
   * Installs a signed package, enabled, or updates its plugin. If it asks for more than was agreed,
   * this throws `PERMISSIONS_NOT_ACCEPTED`, with `asked` in the error's `body`.
   */
  async installPackage(
    bytes: Blob | Uint8Array,
    { acceptPermissions, signal }: PackageOptions = {},
  ): Promise<Operation> {
    const file = bytes instanceof Blob ? bytes : new Blob([new Uint8Array(bytes)]);
    const request = { query: { acceptPermissions }, file, signal };
    return this.http.json("POST", "api/control/v1/packages", request);
  }

  /**
   * Acts on the plugin as you last read it. If it has changed since, this throws `CONFLICT`, with
   * the plugin as it is now in the error's `body`.
   */
  async change(
    plugin: Pick<Plugin, "pluginId" | "revision" | "previousRevision" | "mutationVersion">,
    action: PluginAction,
    { signal }: Abortable = {},
  ): Promise<Operation> {
    const route = path`api/control/v1/plugins/${plugin.pluginId}/${action}`;
    const body = {
      expectedRevision: plugin.revision,
      expectedMutationVersion: plugin.mutationVersion,
      targetRevision: action === "rollback" ? plugin.previousRevision : undefined,
    };
    return this.http.json("POST", route, { body, signal });
  }
}
