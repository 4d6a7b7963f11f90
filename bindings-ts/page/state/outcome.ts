import { useEffect, useMemo } from "preact/hooks";
import type { Envelope } from "../../src/client/index.ts";
import { isFinal } from "../chat/calls.ts";
import { codeOf } from "./api.ts";
import { Resource } from "./resource.ts";

const EVERY_MS = 3000;

/** Reads something again and again until its call has ended or is gone, where no event would say so. */
export function useOutcome<T extends { outcome: Envelope | null }>(
  load: ((signal: AbortSignal) => Promise<T>) | undefined,
  inputs: unknown[],
): T | undefined {
  const resource = useMemo(() => load && new Resource(load), [!load, ...inputs]);
  const latest = resource?.data.value;
  const hasEnded = isFinal(latest?.outcome) || codeOf(resource?.error.value) === "NOT_FOUND";
  useEffect(() => (hasEnded ? undefined : resource?.watch(EVERY_MS)), [resource, hasEnded]);
  return latest;
}
