/** Version 1 of the wire. `schemas/bridge.schema.json` is the authority. */

export const PROTOCOL = "1";

export const PLUGIN_STATES = [
  "absent",
  "loading",
  "active",
  "waiting",
  "failed",
  "unloading",
] as const;

export const ERROR_CODES = [
  "stale_client",
  "method_unavailable",
  "cancelled",
  "handler_error",
] as const;

export type PluginState = (typeof PLUGIN_STATES)[number];
export type WireErrorCode = (typeof ERROR_CODES)[number];

export interface Identity {
  pluginId: string;
  revision: string;
}

export interface Desired extends Identity {
  bundleUrl: string;
  bundleSha256: string;
  protocolSchemaUrl: string | null;
  activationPolicy: "required" | "optional";
}

export interface Hello {
  type: "hello";
  pageId: string;
  loaded: Record<string, string>;
}

export interface Reconcile {
  type: "reconcile";
  operationId: string;
  desired: Desired[];
}

export interface PluginResult extends Identity {
  type: "plugin-result";
  operationId: string;
  state: PluginState;
  error: string | null;
  downloadFailed?: boolean;
}

export interface ReconcileComplete {
  type: "reconcile-complete";
  operationId: string;
  success: boolean;
  error: string | null;
}

export interface RpcCall extends Identity {
  type: "rpc-call";
  pageId: string;
  callId: string;
  method: string;
  arguments: object;
}

export type RpcResult = { type: "rpc-result"; callId: string } & (
  | { result: unknown }
  | { errorCode: WireErrorCode; errorMessage: string }
);

export interface RpcCancel {
  type: "rpc-cancel";
  pageId: string;
  callId: string;
}

export interface PluginEvent extends Identity {
  type: "event";
  pageId: string;
  name: string;
  payload: unknown;
}

export type PageFrame =
  | Hello
  | PluginResult
  | ReconcileComplete
  | RpcCall
  | RpcCancel
  | PluginEvent;

export type HostFrame = Reconcile | RpcResult | PluginEvent;
