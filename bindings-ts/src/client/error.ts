import type { Diagnostic, Plugin } from "./types/plugin.ts";

/** The body of a refusal. */
export interface ErrorBody {
  error: {
    code: string;
    message: string;
    /** What is wrong with a corrected input. */
    details?: { path: string; message: string }[];
    /** These three come with a provider's error only. */
    kind?: string;
    retryable?: boolean;
    retryAfterSeconds?: number;
  };
  /** The plugin as it is now, after a conflict. */
  plugin?: Plugin;
  /** Why a folder could not be installed. */
  diagnostic?: Diagnostic;
  /** What a package asks for beyond what its plugin had, as phrases for people. */
  asked?: string[];
}

/** A request that failed. One that its caller aborted rejects with the signal's reason instead. */
export class HarnessError extends Error {
  override readonly name = "HarnessError";
  /** The HTTP status, or 0 if no whole answer came. */
  readonly status: number;
  /** The host's code, or `UNREACHABLE`, or `BAD_RESPONSE` for an answer that is not the API's. */
  readonly code: string;
  readonly body: ErrorBody;

  constructor(status: number, body: ErrorBody, options?: ErrorOptions) {
    super(body.error.message, options);
    this.status = status;
    this.code = body.error.code;
    this.body = body;
  }
}

export function unreachable(cause: unknown): HarnessError {
  const error = { code: "UNREACHABLE", message: "The host could not be reached." };
  return new HarnessError(0, { error }, { cause });
}

/** Without the value, which may be a token. */
export function unfitHeader(name: string): HarnessError {
  const message = `The header ${name} can hold only one line of Latin-1 text.`;
  return new HarnessError(0, { error: { code: "INVALID_REQUEST", message } });
}

/** The error for an answer that was not the one hoped for. It may be a proxy's, in any shape. */
export function refusal(status: number, body: unknown): HarnessError {
  const { code, message } = (body as Partial<ErrorBody> | undefined)?.error ?? {};
  if (typeof code === "string" && typeof message === "string") {
    return new HarnessError(status, body as ErrorBody);
  }
  const error = {
    code: "BAD_RESPONSE",
    message: `The answer, with status ${status}, is not from the Harness API.`,
  };
  return new HarnessError(status, { error });
}
