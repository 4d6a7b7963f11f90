import type { FunctionComponent } from "preact";
import { PendingCount } from "../approvals/count.tsx";
import { hasRole, isHostAdmin } from "../state/auth.ts";
import { consoleHref } from "../state/route.ts";
import { Approvals } from "./approvals.tsx";
import { Audit } from "./audit.tsx";
import { Capabilities } from "./capabilities.tsx";
import { Fibers } from "./fibers.tsx";
import { Plugins } from "./plugins.tsx";

interface Section {
  id: string;
  label: string;
  isAllowed: () => boolean;
  View: FunctionComponent;
}

// Any role at all can be given the right to decide some type of approval.
const approvals: Section = { id: "approvals", label: "Approvals", isAllowed: () => true, View: Approvals };
const sections: Section[] = [
  approvals,
  { id: "plugins", label: "Plugins", isAllowed: isHostAdmin, View: Plugins },
  { id: "capabilities", label: "Capabilities", isAllowed: () => hasRole("chat"), View: Capabilities },
  { id: "fibers", label: "Fibers", isAllowed: isHostAdmin, View: Fibers },
  { id: "audit", label: "Audit", isAllowed: () => hasRole("admin"), View: Audit },
];

export function Console({ section }: { section: string | undefined }) {
  const allowed = sections.filter(({ isAllowed }) => isAllowed());
  const current = allowed.find(({ id }) => id === section) ?? approvals;
  return (
    <>
      <nav class="tabs" aria-label="Console">
        {allowed.map(({ id, label }) => (
          <a key={id} href={consoleHref(id)} aria-current={id === current.id ? "page" : undefined}>
            {label}
            {id === approvals.id && <PendingCount />}
          </a>
        ))}
      </nav>
      <div class="console-scroll" key={current.id}>
        <div class="console-column stack">
          <current.View />
        </div>
      </div>
    </>
  );
}
