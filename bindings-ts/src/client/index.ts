/** A typed client for the HTTP API. It needs only `fetch`. Start at `Client`. */

export { Client, type AuditFilter, type InvokeOptions, type ReplyOptions } from "./client.ts";
export { HarnessError, type ErrorBody } from "./error.ts";
export { toUpload } from "./upload.ts";

export type { Backoff } from "../time.ts";
export type { Approvals } from "./approvals.ts";
export type { CallOptions, Capabilities, CapabilityFilter } from "./capabilities.ts";
export type { Collection, Page, Paging } from "./collection.ts";
export type { Executions } from "./executions.ts";
export type { FollowOptions } from "./follow.ts";
export type { Abortable, ClientOptions } from "./http.ts";
export type { PackageOptions, PluginAction, Plugins } from "./plugins.ts";
export type { Owned, Sessions } from "./sessions.ts";
export type * from "./types/actor.ts";
export type * from "./types/attachment.ts";
export type * from "./types/capability.ts";
export type * from "./types/plugin.ts";
export type * from "./types/session.ts";
