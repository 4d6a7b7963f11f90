// What a Harness script and its tests can use. Compile with `"lib": ["esnext"]` and `"types": []`:
// the sandbox has neither the DOM nor Node.

declare namespace Harness {
  /** A script's default export, or a child for `ctx.plugin`. */
  type Plugin<Config = Record<string, unknown>> = PluginObject<Config> | PluginFunction<Config>;

  interface PluginObject<Config> extends Requirements {
    apply(ctx: Context, config: Config): Effect;
  }

  interface PluginFunction<Config> extends Requirements {
    (ctx: Context, config: Config): Effect;
    /** Hides the signature of every function's own `apply`, which would stop inference. */
    apply: object;
  }

  interface Requirements {
    name?: string;
    /** Services to wait for. Each needs `services`. */
    inject?: string[];
  }

  /** The default export of a workspace's module. Its grants decide its tools' class. */
  interface Module<Config = Record<string, unknown>> extends Requirements {
    description?: string;
    apply(ctx: ModuleContext, config: Config): Effect;
  }

  interface ModuleContext extends Omit<Context, "tool"> {
    tool<Input = any>(spec: ModuleTool, handler: (input: Input, call: Call) => unknown): Dispose;
  }

  type ModuleTool = Omit<ToolSpec, "expose" | "sideEffect" | "risk" | "toolName" | "idempotent" | "retry">;

  /** Undoes something now rather than at the unload. */
  type Dispose = () => unknown;
  type Undos = Dispose | Iterable<Dispose> | AsyncIterable<Dispose>;
  /** What set-up code may give: its undo, or several. */
  type Effect = Awaitable<Undos | void>;
  type Awaitable<T> = T | Promise<T>;

  /** A refusal by the host rejects with a {@link HostError}. */
  /** A browser tab that runs this revision's browser half. */
  interface Page {
    id: string;
    /** Who views it. It comes from authentication, never from the page. */
    actor: Actor;
    /** Aborts when the page cancels the call, or leaves. */
    signal: AbortSignal;
  }

  /** The way to the browser half. Only pages of the half's `roles` can use it. */
  interface Channel {
    /** Answers a method. `args` is an object that nothing has checked; the result is JSON. */
    rpc<Args = any>(name: string, handler: (args: Args, page: Page) => unknown): Dispose;
    on<Payload = any>(name: string, listener: (payload: Payload, page: Page) => unknown): Dispose;
    /** Sends to one page, to one actor's pages, or to those of all actors and tenants. A later page misses it. */
    emit(
      name: string,
      payload: unknown,
      to: { pageId: string } | { actor: Pick<Actor, "id" | "tenant"> } | { everyone: true },
    ): void;
  }

  interface Context {
    /** Registers the capability `<prefix>.<name>`. The input fits the schema; the result is JSON. */
    tool<Input = any>(spec: ToolSpec, handler: (input: Input, call: Call) => unknown): Dispose;
    /** An error to throw whose message the caller may read. It says that nothing was changed. */
    error(message: string): Error;
    /** The host's log. Call it for a logger that puts a name before each line. */
    logger: Logger & ((name: string) => Logger);
    storage: Storage;
    channel: Channel;

    /** Runs `setUp` now, and what it gives at the unload. */
    effect(setUp: () => Effect): Dispose;
    /** Loads a child in this runtime, with these permissions. Await it to know that it has. */
    plugin<Config>(plugin: Plugin<Config>, config?: Config): Child & PromiseLike<Child>;
    /** Hooks into every turn of every actor. Needs `hooks`. */
    on<Name extends keyof Hooks>(name: Name, listener: Hooks[Name]): Dispose;
    /** Hears an event of this or any other script. */
    on<Name extends string>(name: OwnEvent<Name>, listener: (...args: any[]) => unknown): Dispose;
    /** Tells every script that listens, without waiting. The arguments are copied as JSON. */
    emit<Name extends string>(name: OwnEvent<Name>, ...args: unknown[]): void;
    /** Offers methods to other scripts. Their arguments and results are JSON. */
    provide(name: string, methods: object): Dispose;
    /** A handle on a service, whether or not it is there. Another script's needs `services`. */
    get<Service = Record<string, (...args: any[]) => Promise<any>>>(name: string): Service;

    /** Adds to the system prompt, which is sorted by `order`: 0 by default. Needs `hooks`. */
    prompt(section: { name: string; text: string; order?: number }): Dispose;
    /** Judges calls of any plugin's tools. Anything but a decision denies. Needs `hooks`. */
    policy(spec: string | PolicySpec, decide: (attempt: Attempt) => Awaitable<Decision>): Dispose;

    /** The workspace's absolute path, if there is one and anything in it may be read. */
    workspaceRoot: string | undefined;
    /** A path made absolute by its spelling. It throws for one outside. Needs `read`. */
    resolveWorkspace(path?: string): string;
    /** A UTF-8 file of up to 8 MiB. Paths are relative to the workspace. Needs `read`. */
    readText(path: string): Promise<string>;
    /** Replaces a file atomically, and makes its folders. Needs `write`. */
    writeText(path: string, text: string): Promise<void>;
    /** A folder's entries, by name. Needs `read`. */
    list(path?: string, options?: ListOptions): Promise<Entry[]>;
    /** Finds lines in the files that Git does not ignore. Needs `read`. */
    search(query: string, options?: SearchOptions): Promise<Found>;
    /** Runs a program with no shell. A failure of its own is a result. Needs `run`. */
    exec(program: string, args?: string[], options?: ExecOptions): Promise<Exited>;
    /** An HTTP request, with the whole response. Needs `net`, also for each redirect. */
    fetch(url: string | URL, options?: FetchOptions): Promise<Response>;
    net: {
      /** The addresses of a host. Needs `net`. */
      lookup(host: string, options?: Timed): Promise<{ address: string; family: 4 | 6 }[]>;
      /** Whether a TCP port accepts a connection. Needs `net`. */
      probe(host: string, port: number, options?: Timed): Promise<Probed>;
    };
    /** A variable of the host's. It throws for one that `env` does not grant. */
    env(name: string): string | undefined;
  }

  interface Child {
    dispose: Dispose;
  }

  /** Any name but those of the host's events. */
  type OwnEvent<Name> = Name extends `${HostEvents}/${string}` ? never : Name;
  type HostEvents = "agent" | "tools" | "approval" | "audit" | "harness" | "internal";

  type Logger = Record<LogMethod, (...values: unknown[]) => void>;
  type LogMethod = "trace" | "debug" | "log" | "info" | "warn" | "error";

  /** The plugin's own JSON, shared by all its callers, revisions and hosts. */
  interface Storage {
    get<Value = any>(key: string): Promise<Value | undefined>;
    /** The last write wins. A key may have 512 bytes, and a value 1 MiB. */
    set(key: string, value: NonNullable<unknown> | null): Promise<void>;
    /**
     * Stores `value` only if the key holds JSON equal to `expected`, and says whether it did. In both,
     * `undefined` stands for an absent key.
     */
    compareAndSet(key: string, expected: unknown, value: unknown): Promise<boolean>;
    delete(key: string): Promise<void>;
    /** The keys that start with `prefix`, in order. */
    list(prefix?: string): Promise<string[]>;
  }

  // Tools

  type Surface = "agent" | "mcp" | "direct" | "workflow";
  type SideEffect = "none" | "read" | "write" | "destructive" | "external";
  type Risk = "low" | "medium" | "high" | "critical";
  type JsonSchema = Record<string, unknown>;

  interface ToolSpec {
    name: string;
    description: string;
    inputSchema: JsonSchema;
    outputSchema?: JsonSchema;
    /** A surface that is not named cannot reach it. */
    expose: Surface[];
    sideEffect: SideEffect;
    risk: Risk;
    /** What models and MCP clients call it: `<prefix>_<name>` by default. */
    toolName?: string;
    tags?: string[];
    /** For all tries together: 30,000 by default. */
    timeoutMs?: number;
    /** Whether it is safe to run twice with one idempotency key. */
    idempotent?: boolean;
    /** After any error but one from `ctx.error`. With side effects, it needs `idempotent`. */
    retry?: { retries: number; delayMs?: number };
    /** Demands approval of every call, unless `required` is false. */
    approval?: Demand & { required?: boolean };
  }

  interface Demand {
    /** For the caller and the approver. */
    reason?: string;
    /** Selects who may decide: "default" by default. */
    type?: string;
    /** 24 hours by default. */
    expiresInMs?: number;
  }

  /** Who is acting. It comes from authentication, never from a model. */
  interface Actor {
    id: string;
    kind: "user" | "service" | "anonymous";
    tenant?: string;
    roles: string[];
    attributes?: Record<string, unknown>;
  }

  interface CallFacts {
    actor: Actor;
    surface: Surface;
    /** The same each time that this call is run. */
    idempotencyKey: string;
    sessionId?: string;
    /** Who approved it, if anyone has. */
    approver?: Actor;
  }

  interface Call extends CallFacts {
    /** Aborts when the call is cancelled or times out. */
    readonly signal: AbortSignal;
    /** Tells whoever follows the session how the call is getting on. It is not stored. */
    progress(message: string): void;
    /** Adds an image or a PDF to the result: bytes, Base64, or a file, which needs `read`. Await it. */
    attach(
      file: { data: ArrayBuffer | ArrayBufferView | string; name?: string } | { path: string; name?: string },
    ): Promise<void>;
    /** Calls a capability as this actor, on this surface, until this call ends. Needs `call`. */
    invoke<Output = any>(id: string, input?: unknown): Promise<Output>;
  }

  /** A reference to an image or a PDF that the session holds. */
  interface Attachment {
    hash: string;
    mediaType: string;
    size: number;
    name?: string;
    tokens: number;
  }

  type Envelope<Output = any> =
    | { status: "ok"; data: Output; attachments?: Attachment[] }
    | { status: "approval-required"; approvalId: string; message: string }
    | { status: "deferred"; executionId: string; message: string }
    | { status: "error"; error: CallError };

  interface CallError {
    code: CallErrorCode;
    message: string;
    retryable: boolean;
    /** The faults of an invalid input. */
    details: { path: string; message: string }[];
    /** The call had started, and may have had its side effects all the same. */
    inDoubt?: boolean;
  }

  type CallErrorCode =
    | "CAPABILITY_NOT_FOUND"
    | "INPUT_INVALID"
    | "OUTPUT_INVALID"
    | "UNAUTHENTICATED"
    | "FORBIDDEN"
    | "POLICY_DENIED"
    | "POLICY_FAILED"
    | "APPROVAL_PENDING"
    | "APPROVAL_REJECTED"
    | "APPROVAL_EXPIRED"
    | "APPROVAL_CONSUMED"
    | "APPROVAL_SELF_APPROVAL"
    | "APPROVAL_INPUT_MISMATCH"
    | "APPROVAL_RESUME_MISMATCH"
    | "EXECUTION_FAILED"
    | "TIMEOUT"
    | "CANCELLED"
    | "NOT_STARTED"
    | "RESULT_PENDING"
    | "OUTCOME_UNKNOWN"
    | "AUDIT_UNAVAILABLE"
    | "INTERNAL_ERROR";

  /** Why the host did not do what a script asked. `call.invoke` passes on the callee's code. */
  interface HostError extends Error {
    code: HostErrorCode | CallErrorCode;
  }

  type HostErrorCode =
    | "PERMISSION_DENIED"
    | "INVALID_ARGUMENT"
    | "NO_WORKSPACE"
    | "NOT_FOUND"
    | "NOT_TEXT"
    | "TOO_LARGE"
    | "IO_ERROR"
    | "NETWORK_ERROR"
    | "TIMEOUT"
    | "SERVICE_MISSING"
    | "SERVICE_FAILED"
    | "TOO_MANY_REQUESTS"
    | "STORE_FULL"
    | "STORE_UNREADABLE"
    | "STORE_NEWER"
    | "STORE_UNAVAILABLE";

  // Policies and hooks

  interface PolicySpec {
    name: string;
    /** Globs of the capabilities that it judges: all by default. */
    ids?: string[];
    /** Asks it before the input is seen instead, and also when tools are listed. */
    discovery?: boolean;
    /** Asks it again just before the handler, after any approval. */
    recheck?: boolean;
  }

  interface Attempt extends CallFacts {
    capability: Capability;
    /** Null at discovery. */
    input: any;
    phase: "discovery" | "invocation" | "execution";
  }

  interface Capability
    extends Required<Omit<ToolSpec, "name" | "outputSchema" | "retry" | "approval">> {
    id: string;
    outputSchema?: JsonSchema;
    approval?: { required: true; type: string; expiresInMs: number };
  }

  type DecisionName = "allow" | "require-approval" | "hide" | "deny";
  type Decision = DecisionName | { decision: DecisionName; reason?: string; approval?: Demand };

  /** A listener gives what it changes, or nothing. Changing its argument does nothing. */
  interface Hooks {
    /**
     * Before each attempt at a model request. If it throws, or gives a route that the host lacks, the turn
     * fails. `input` is what the user has said in this turn, and `failures` counts this step's attempts.
     */
    "agent/choose-route": Hook<
      { step: number; failures: number; isForSummary: boolean; input: Message[]; route: Route },
      { route?: Route }
    >;
    /**
     * Before each model request. If it throws, the turn fails. With `isForSummary`, the messages are
     * those that are to be summarised, and what is left of them is sent as one text.
     */
    "agent/pre-step": Hook<{ step: number; isForSummary: boolean; route: Route; request: ModelRequest }, RequestChanges>;
    /** Of what it gives, only a `stop` counts. */
    "agent/post-step": Observer<{ step: number; route: Route; answer: Answer }>;
    /** May ask for another attempt. `failures` counts this one. */
    "agent/step-failed": Hook<{ failures: number; route: Route; error: ModelError }, { retryAfterMs: number }>;
    /** Nothing waits for it. */
    "agent/turn-ended": Observer<{ status: "completed" | "cancelled" | "failed"; durationMs: number }>;
    /** Before the pipeline sees a model's call. If it throws, the call is refused. */
    "tools/pre-execute": Hook<{ call: ToolCall }, { refuse?: string; name?: string; arguments?: string }>;
    /** Of what it gives, only a `stop` counts. */
    "tools/post-execute": Observer<{ call: ToolCall; result: Envelope }>;
  }

  type Hook<Event, Changes> = (event: Event & { turn: Turn }) => Awaitable<Changes | Stop | void>;
  type Observer<Event> = (event: Event & { turn: Turn }) => unknown;

  /** Ends the turn, and its caller gets both. The code is 1 to 64 capital letters, digits and underscores. */
  interface Stop {
    stop: { code: string; message: string };
  }

  interface Turn {
    actor: Actor;
    sessionId: string;
    turnId: string;
    /** The one that the turn was asked of. A step may have another. */
    route: Route;
  }

  interface Route {
    provider: string;
    model: string;
  }

  interface ModelRequest {
    model: string;
    prompt: string;
    messages: Message[];
    /** The names that the model sees. A hook can only take some away. */
    tools: string[];
    /** Such as `temperature`. A hook's are added to those that are there. */
    sampling: Record<string, unknown>;
  }
  type RequestChanges = Partial<Omit<ModelRequest, "model">>;

  type Message =
    | { role: "user"; content: string; attachments?: Attachment[] }
    | ({ role: "assistant" } & AssistantMessage)
    | { role: "tool"; callId: string; content: string; attachments?: Attachment[] };

  interface AssistantMessage {
    content: string;
    reasoning?: string;
    reasoningDetails?: unknown[];
    /** The provider's signed items. They are ignored once the message has been rewritten. */
    native?: unknown;
    calls?: (ToolCall & { extra?: unknown })[];
  }

  interface ToolCall {
    id: string;
    /** As the model knows it, such as `notes_add`. */
    name: string;
    /** As the model wrote them, which need not be JSON. */
    arguments: string;
  }

  interface Answer {
    message: AssistantMessage;
    finishReason: "stop" | "tool_calls" | "length" | "content_filter" | "refusal" | "unknown";
    /** In tokens. The others are parts of `input` and `output`, and are left out if they are zero. */
    usage: { input: number; output: number; cacheRead?: number; cacheWrite?: number; reasoning?: number };
  }

  interface ModelError {
    kind:
      | "auth"
      | "rate_limit"
      | "context_overflow"
      | "bad_request"
      | "unavailable"
      | "truncated"
      | "timeout"
      | "malformed";
    message: string;
    retryable: boolean;
    retryAfterSeconds?: number;
  }

  // Files, programs and the network

  interface Abortable {
    /** The work also stops when the call that began it is cancelled, unless this is null. */
    signal?: AbortSignal | null;
  }

  interface Timed extends Abortable {
    /** 30,000 by default, but 5,000 for a probe. */
    timeoutMs?: number;
  }

  interface ListOptions extends Abortable {
    /** 1 by default. Beyond that, what Git ignores is left out. */
    depth?: number;
  }

  interface Entry {
    name: string;
    path: string;
    type: "file" | "directory" | "symlink" | "other";
    /** A file's bytes, or 0. */
    size: number;
  }

  interface SearchOptions extends Abortable {
    /** The file or folder to search: "." by default. */
    path?: string;
    /** With no `/`, it matches a file's name at any depth. */
    glob?: string;
    /** Whether the query is a regular expression, in the syntax of Rust's `regex`. */
    regex?: boolean;
    ignoreCase?: boolean;
    /** 200 by default, and at most 10,000. */
    maxResults?: number;
  }

  interface Found {
    /** Lines count from 1. One of over 500 bytes is cut around its match, and has `truncated`. */
    matches: { path: string; line: number; text: string; truncated?: true }[];
    /** Whether anything was left out: a match, or a part of a line or of a file. */
    truncated: boolean;
  }

  interface ExecOptions extends Timed {
    /** A folder in the workspace: its root by default. */
    cwd?: string;
    /** For its standard input. */
    input?: string;
    /** How much of each stream is kept: 1 MiB by default, and at most 4 MiB. */
    maxBytes?: number;
  }

  interface Exited {
    /** Null if a signal ended it. */
    code: number | null;
    /** Such as "SIGKILL". */
    signal: string | null;
    stdout: string;
    stderr: string;
    truncated: boolean;
    timedOut: boolean;
  }

  type Bytes = ArrayBuffer | ArrayBufferView;
  type Pairs = Record<string, string> | Iterable<readonly string[]>;

  interface FetchOptions extends Timed {
    method?: string;
    /** Not `Host`, `Content-Length` or `Transfer-Encoding`. */
    headers?: Pairs;
    body?: string | Bytes | URLSearchParams | null;
    redirect?: "follow" | "manual" | "error";
    /** Cuts the body here, at most at 8 MiB. Without it, one over 8 MiB is refused. */
    maxBytes?: number;
  }

  interface Response {
    url: string;
    ok: boolean;
    status: number;
    statusText: string;
    redirected: boolean;
    truncated: boolean;
    headers: Omit<ReadonlyMap<string, string>, "get"> & { get(name: string): string | null };
    text(): Promise<string>;
    json(): Promise<any>;
    bytes(): Promise<Uint8Array<ArrayBuffer>>;
    arrayBuffer(): Promise<ArrayBuffer>;
  }

  type Probed =
    | { open: true; ms: number; address: string | null }
    | { open: false; ms: number; error: string };
}

/** For the `*.test.mjs` files that `harness plugin test` runs. */
declare module "harness:test" {
  /** Each test gets a fresh load of the plugin, with an empty store and an empty workspace. */
  export function test(name: string, body: (t: Tester) => unknown): void;
  export function test(name: string, options: TestOptions, body: (t: Tester) => unknown): void;

  export interface TestOptions {
    /** Replaces keys of the manifest's `[config]`. */
    config?: Record<string, unknown>;
    /** Capabilities for the plugin to invoke: each id, with its answer. */
    stubs?: Record<string, unknown>;
  }

  export interface CallOptions {
    /** The user `tester` by default. */
    actor?: Partial<Harness.Actor> & { id: string };
    /** The first that the tool is exposed to by default. */
    surface?: Harness.Surface;
  }

  /** A page that runs the plugin's browser half, with no browser. */
  export interface FakePage {
    id: string;
    /** A failure rejects, with the bridge's `code`. */
    call<Result = any>(name: string, args?: object): Promise<Result>;
    emit(name: string, payload?: unknown): Promise<void>;
    /** Waits up to 10 s. Await a call first, so that the page is open when an event is sent. */
    nextEvent<Payload = any>(): Promise<{ name: string; payload: Payload }>;
  }

  export interface Tester {
    /** Opens a page. By default its actor is `tester`, with the browser half's roles. */
    page(options?: Pick<CallOptions, "actor">): FakePage;
    /** A call's data. Any other outcome rejects, with its `code`. */
    invoke<Output = any>(id: string, input?: unknown, options?: CallOptions): Promise<Output>;
    /** A call's envelope, whatever the outcome. */
    call(id: string, input?: unknown, options?: CallOptions): Promise<Harness.Envelope>;
    /** Approves a call as the user `approver` of that tenant, and gives its outcome. */
    approve(approvalId: string, options?: { tenant?: string }): Promise<Harness.Envelope>;
    readText(path: string): Promise<string>;
    writeText(path: string, text: string): Promise<void>;
  }

  export interface Assert {
    (value: unknown, message?: string): asserts value;
    ok(value: unknown, message?: string): asserts value;
    /** By `Object.is`. */
    equal<T>(actual: unknown, expected: T, message?: string): asserts actual is T;
    notEqual(actual: unknown, other: unknown, message?: string): void;
    deepEqual(actual: unknown, expected: unknown, message?: string): void;
    match(actual: string, pattern: RegExp, message?: string): void;
    /** `expected` is a pattern for the message, or values or patterns for the error's fields. */
    rejects(
      work: PromiseLike<unknown> | (() => unknown),
      expected?: RegExp | Record<string, unknown>,
    ): Promise<void>;
  }
  export const assert: Assert;
}

// The globals beyond the language's own

declare const console: Harness.Logger &
  Record<"assert" | "dir" | "table" | "group" | "groupEnd", (...values: unknown[]) => void>;
declare const performance: { now(): number };

declare function setTimeout<Args extends unknown[]>(
  run: (...args: Args) => unknown,
  ms?: number,
  ...args: Args
): number;
declare function setTimeout(run: (value: void) => unknown, ms?: number): number;
declare const setInterval: typeof setTimeout;
declare function clearTimeout(id: number | undefined): void;
declare const clearInterval: typeof clearTimeout;
declare function queueMicrotask(run: () => unknown): void;
declare function atob(base64: string): string;
declare function btoa(latin1: string): string;

declare class DOMException extends Error {
  constructor(message?: string, name?: string);
  readonly code: number;
}

declare class URL {
  static canParse(url: string | URL, base?: string | URL): boolean;
  static parse(url: string | URL, base?: string | URL): URL | null;
  constructor(url: string | URL, base?: string | URL);
  href: string;
  readonly origin: string;
  protocol: string;
  username: string;
  password: string;
  host: string;
  hostname: string;
  port: string;
  pathname: string;
  search: string;
  readonly searchParams: URLSearchParams;
  hash: string;
  toJSON(): string;
}

declare class URLSearchParams {
  constructor(init?: string | Harness.Pairs);
  readonly size: number;
  get(name: string): string | null;
  getAll(name: string): string[];
  has(name: string, value?: string): boolean;
  set(name: string, value: string): void;
  append(name: string, value: string): void;
  delete(name: string, value?: string): void;
  sort(): void;
  forEach(visit: (value: string, name: string, params: this) => void, receiver?: unknown): void;
  entries(): IteratorObject<[string, string]>;
  keys(): IteratorObject<string>;
  values(): IteratorObject<string>;
  [Symbol.iterator](): IteratorObject<[string, string]>;
}

declare class TextEncoder {
  readonly encoding: "utf-8";
  encode(input?: string): Uint8Array<ArrayBuffer>;
  encodeInto(input: string, target: Uint8Array): { read: number; written: number };
}

/** For UTF-8 only. */
declare class TextDecoder {
  constructor(label?: "utf-8" | "utf8", options?: { fatal?: boolean; ignoreBOM?: boolean });
  readonly encoding: "utf-8";
  readonly fatal: boolean;
  readonly ignoreBOM: boolean;
  decode(input?: Harness.Bytes, options?: { stream?: boolean }): string;
}

declare class AbortController {
  readonly signal: AbortSignal;
  abort(reason?: unknown): void;
}

declare class AbortSignal {
  static abort(reason?: unknown): AbortSignal;
  static timeout(ms: number): AbortSignal;
  static any(signals: Iterable<AbortSignal>): AbortSignal;
  private constructor();
  readonly aborted: boolean;
  readonly reason: any;
  onabort: ((event: { type: "abort"; target: AbortSignal }) => unknown) | null;
  throwIfAborted(): void;
  addEventListener(
    type: "abort",
    listener: NonNullable<AbortSignal["onabort"]>,
    options?: { once?: boolean; signal?: AbortSignal },
  ): void;
  removeEventListener(type: "abort", listener: NonNullable<AbortSignal["onabort"]>): void;
}
