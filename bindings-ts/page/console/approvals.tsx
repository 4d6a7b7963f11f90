import { useEffect, useMemo } from "preact/hooks";
import type { Approval } from "../../src/client/index.ts";
import { ApprovalCard } from "../approvals/card.tsx";
import { api } from "../state/api.ts";
import { pendingApprovals } from "../state/lists.ts";
import { useOutcome } from "../state/outcome.ts";
import { Loaded } from "../ui/loaded.tsx";
import { Empty } from "../ui/states.tsx";

export function Approvals() {
  // A card keeps its place until the user leaves, whoever decides it, and new ones come last.
  // Otherwise another card's buttons would slide under the pointer.
  const shown = useMemo(() => new Map<string, Approval>(), []);
  useEffect(() => void pendingApprovals.refresh(), []);
  return (
    <Loaded from={pendingApprovals}>
      {({ items, hasMore }) => {
        for (const approval of items.toReversed()) shown.set(approval.id, approval);
        if (shown.size === 0) {
          return (
            <Empty icon="shield" title="Nothing is waiting">
              Calls that need approval appear here, if you made them or may decide them.
            </Empty>
          );
        }
        const pending = new Set(items.map(({ id }) => id));
        return (
          <>
            {Array.from(shown.values(), (approval) => (
              <Entry key={approval.id} approval={approval} isListed={pending.has(approval.id)} />
            ))}
            {hasMore && <p class="muted">These are the newest {items.length}. Older ones appear as you decide them.</p>}
          </>
        );
      }}
    </Loaded>
  );
}

/** One that has left the list of those pending is read again, to show what came of it. */
function Entry({ approval, isListed }: { approval: Approval; isListed: boolean }) {
  const latest = useOutcome(isListed ? undefined : (signal) => api.approvals.get(approval.id, { signal }), [approval.id]);
  return <ApprovalCard approval={latest ?? approval} standalone />;
}
