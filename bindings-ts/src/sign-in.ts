/**
 * The page's half of a sign-in. The cookie, which is the other half, goes to every port of the host's
 * name. This one stays in the origin's storage, where the client and the runtime of each tab find it.
 */

/** For a browser that refuses storage or is out of it, and for a program with a cookie jar. */
const unstored = new Map<string, string>();

const keyOf = (base: URL) => `harness.sign-in.${base.origin}${base.pathname}`;

/** Keeps the secret of a sign-in to the API at `base`, or forgets it. */
export function keepSecret(base: URL, secret: string | undefined): void {
  const key = keyOf(base);
  unstored.delete(key);
  try {
    if (secret === undefined) window.localStorage.removeItem(key);
    else window.localStorage.setItem(key, secret);
  } catch {
    if (secret !== undefined) unstored.set(key, secret);
  }
}

/** It is read for each request, since another tab may have signed in meanwhile. */
function secretOf(base: URL): string | undefined {
  const key = keyOf(base);
  try {
    return unstored.get(key) ?? window.localStorage.getItem(key) ?? undefined;
  } catch {
    return undefined;
  }
}

export function signInHeaders(base: URL): Record<string, string> {
  const secret = secretOf(base);
  return secret === undefined ? {} : { "X-Harness-Sign-In": secret };
}

/** A WebSocket can have no headers, so it offers the secret beside the subprotocol that the host picks. */
export function signInProtocols(base: URL): string[] {
  const secret = secretOf(base);
  return secret === undefined ? [] : ["harness", `harness.sign-in.${secret}`];
}
