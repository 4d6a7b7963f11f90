import { computed } from "@preact/signals";
import type { Model, Route } from "../../src/client/index.ts";
import { api } from "../state/api.ts";
import { Resource } from "../state/resource.ts";

export const models = new Resource((signal) => api.models({ signal }));

/** The default comes first. */
export const offered = computed(() =>
  models.data.value?.map((model, _, all) => ({ id: model.id, route: { provider: model.owned_by, model: nameOf(model, all) } })),
);

/** The model behind a route, or with none the default. */
export function offerOf(route: Route | undefined) {
  return offered.value?.find((model) => !route || isSameRoute(model.route, route));
}

export function isSameRoute(a: Route | undefined, b: Route | undefined): boolean {
  return a?.provider === b?.provider && a?.model === b?.model;
}

/** An id has its provider in front only where names clash, and a name may itself start that way. */
function nameOf({ id, owned_by: provider }: Model, all: Model[]): string {
  if (!id.startsWith(`${provider}/`)) return id;
  const name = id.slice(provider.length + 1);
  const clashes = (other: Model) =>
    other.id !== id &&
    (other.id === `${other.owned_by}/${name}` || other.id === name || `${other.owned_by}/${other.id}` === name);
  return all.some(clashes) ? name : id;
}
