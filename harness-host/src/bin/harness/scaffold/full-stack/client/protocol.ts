// What passes between this half and backend.mjs.

import { backendEvent, pageEvent, rpc } from "harness-bindings/sdk";

export interface Greeting {
  text: string;
}

export const welcome = rpc<Record<string, never>, Greeting>("welcome");
export const wave = pageEvent("wave");
export const waved = backendEvent<{ at: number }>("waved");
