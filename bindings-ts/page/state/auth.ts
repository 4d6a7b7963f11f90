import { effect, signal } from "@preact/signals";
import type { Actor } from "../../src/client/index.ts";
import { api, codeOf, describe, requests } from "./api.ts";
import { online, visible } from "./environment.ts";
import { go, NEW_CHAT } from "./route.ts";
import { forgetTab, recall, remember } from "./storage.ts";

export type Auth =
  | { state: "checking" }
  | { state: "signed-out"; problem?: string }
  | { state: "signed-in"; actor: Actor };

export const auth = signal<Auth>({ state: "checking" });

export function hasRole(role: "chat" | "admin" | "plugins"): boolean {
  return auth.value.state === "signed-in" && auth.value.actor.roles.includes(role);
}

/** Whether the viewer may read and change what all tenants share. */
export function isHostAdmin(): boolean {
  const hasTenant = auth.value.state === "signed-in" && auth.value.actor.tenant !== undefined;
  return hasRole("plugins") || (hasRole("admin") && !hasTenant);
}

/** Whose data this tab holds, drafts included. Plugins hold some too, so only a reload clears it all. */
let owner = recall("sessionStorage", "owner");
/** Sign-ins and checks take turns, so that an old answer cannot undo a newer one. */
let queue = Promise.resolve();
let isCheckDue = false;

function admit(actor: Actor): void {
  const identity = JSON.stringify([actor.tenant, actor.id, actor.roles]);
  owner ||= identity;
  remember("sessionStorage", "owner", owner);
  if (owner !== identity) startOver();
  else if (auth.value.state !== "signed-in") auth.value = { state: "signed-in", actor };
}

function startOver(): void {
  go(NEW_CHAT, "replaceState");
  forgetTab();
  location.reload();
}

/** Learns whether the host is there, and whom it takes us for. Another tab may have changed that. */
function check(): void {
  if (isCheckDue) return;
  isCheckDue = true;
  queue = queue.then(async () => {
    try {
      admit(await api.me({ signal: AbortSignal.timeout(10_000) }));
      online.value = true;
    } catch (error) {
      online.value = codeOf(error) === "UNAUTHENTICATED";
      if (online.value && auth.value.state !== "signed-out") auth.value = { state: "signed-out" };
    }
    isCheckDue = false;
  });
}

export function signIn(token: string): Promise<void> {
  return (queue = queue.then(async () => {
    try {
      admit(await api.login(token));
    } catch (error) {
      const problem = codeOf(error) === "UNAUTHENTICATED" ? "The host does not know that token." : describe(error);
      if (auth.value.state !== "signed-in") auth.value = { state: "signed-out", problem };
    }
  }));
}

export async function signOut(): Promise<void> {
  await api.logout();
  startOver();
}

/** Takes the token out of the address and the history before anything else is done with it. */
function followLink(): void {
  if (!location.hash.startsWith("#token=")) return;
  // In a query string a plus is a space, but a token may hold a plus.
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  go(NEW_CHAT, "replaceState");
  if (token) void signIn(token);
}

export function startAuth(): void {
  followLink();
  addEventListener("hashchange", followLink);
  requests.addEventListener("trouble", check);
  // Another tab's sign-in or sign-out changes the secret in storage.
  addEventListener("storage", check);
  effect(() => {
    if (!visible.value) return;
    const timer = setInterval(check, online.value ? 10_000 : 1000);
    return () => clearInterval(timer);
  });
  // This also runs at once, so a tab that opens in the background is ready when it is shown.
  visible.subscribe(check);
}
