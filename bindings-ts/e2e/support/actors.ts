import type { HostOptions } from "./host.ts";

/** Options for a host with these actors and their roles. Each one's token is `token-of-NAME`. */
export function actors(roles: Record<string, string[]>, config = "", tenants: Record<string, string> = {}): HostOptions {
  const names = Object.keys(roles);
  const tenant = (id: string) => (id in tenants ? `, tenant = "${tenants[id]}"` : "");
  const table = (id: string) =>
    `[[token]]\nenv = "TOKEN_${id}"\nactor = { id = "${id}"${tenant(id)}, roles = ${JSON.stringify(roles[id])} }`;
  return {
    config: [config, ...names.map(table)].join("\n"),
    env: Object.fromEntries(names.map((id) => [`TOKEN_${id}`, `token-of-${id}`])),
  };
}
