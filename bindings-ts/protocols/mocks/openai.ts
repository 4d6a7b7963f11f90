/** What OpenAI's two protocols share. */

import { LONG_WAIT_SECONDS, type Protocol, type Response } from "./protocol.ts";

export const TOOL_NAME = /^[\w-]{1,64}$/;

export function error(status: number, type: string, code: string | undefined, message: string): Response {
  return { status, body: { error: { type, code: code ?? null, message, param: null } } };
}

export const refuse: Protocol["refuse"] = ({ says, code }) => error(400, "invalid_request_error", code, says);

export const failures: Protocol["failures"] = {
  "bad key": error(401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided."),
  overloaded: error(503, "server_error", undefined, "The server is overloaded."),
  "rate limit": {
    ...error(429, "requests", "rate_limit_exceeded", "Rate limit reached on requests per min."),
    headers: { "retry-after-ms": String(LONG_WAIT_SECONDS * 1000) },
  },
  "no credit": error(429, "insufficient_quota", "insufficient_quota", "You exceeded your current quota."),
  overflow: refuse({ code: "context_length_exceeded", says: "Your input exceeds the context window of this model." }),
};
