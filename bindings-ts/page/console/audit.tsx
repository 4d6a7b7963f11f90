import { useMemo, useState } from "preact/hooks";
import type { AuditRecord } from "../../src/client/index.ts";
import { api, take } from "../state/api.ts";
import { useResource } from "../state/resource.ts";
import { Badge, type Tone } from "../ui/badge.tsx";
import { chips, Facts, shortHash } from "../ui/facts.tsx";
import { Fold } from "../ui/fold.tsx";
import { Icon } from "../ui/icon.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Button, Empty } from "../ui/states.tsx";
import { duration, ExactTime } from "../ui/time.tsx";

const AT_A_TIME = 100;
const labels = { capabilityId: "Capability", actor: "Actor", executionId: "Execution" };
type Filter = Partial<Record<keyof typeof labels, string>>;

const tones: Record<string, Tone> = {
  "capability.completed": "success",
  "capability.approved": "success",
  "capability.approval_requested": "warning",
  "capability.deferred": "warning",
  "capability.retried": "warning",
  "capability.denied": "danger",
  "capability.rejected": "danger",
  "capability.failed": "danger",
};

export function Audit() {
  const [typed, setTyped] = useState<Filter>({});
  const [filter, setFilter] = useState<Filter>({});
  const wanted = useMemo(() => ({ count: AT_A_TIME }), [filter]);
  // It is not polled: rows would move while they are being read.
  const log = useResource(
    (signal) => take(wanted.count, (limit) => api.audit.all({ ...filter, order: "newest", limit, signal })),
    [filter],
  );

  function apply(next: Filter) {
    setTyped(next);
    setFilter({ ...next });
  }

  function submit(event: Event) {
    event.preventDefault();
    apply(typed);
  }

  function showMore() {
    wanted.count += AT_A_TIME;
    void log.refresh();
  }

  return (
    <>
      <form class="toolbar row" onSubmit={submit}>
        {Object.entries(labels).map(([name, label]) => (
          <input
            key={name}
            type="search"
            aria-label={label}
            placeholder={`${label} id`}
            value={typed[name as keyof Filter] ?? ""}
            onInput={(event) => setTyped({ ...typed, [name]: event.currentTarget.value.trim() || undefined })}
          />
        ))}
        <button>
          <Icon name="retry" />
          Show
        </button>
      </form>
      <Loaded from={log}>
        {({ items, hasMore }) =>
          items.length === 0 ? (
            <Empty icon="search" title="No records">
              {Object.values(filter).some(Boolean) ? "A filter must match the whole id." : "Each call leaves records here."}
            </Empty>
          ) : (
            <>
              <div class="card list audit">
                {items.map((record) => (
                  <Entry
                    key={`${record.executionId} ${record.type} ${record.at}`}
                    record={record}
                    onTrace={() => apply({ executionId: record.executionId })}
                  />
                ))}
              </div>
              {hasMore && <Button onClick={showMore}>Show older records</Button>}
            </>
          )
        }
      </Loaded>
    </>
  );
}

function remark({ type, count, reason, code, owner }: AuditRecord): string | undefined {
  return type === "capabilities.discovered" ? `${count ?? 0} listed` : (reason ?? code ?? owner);
}

function Entry({ record, onTrace }: { record: AuditRecord; onTrace: () => void }) {
  const { type, actor, durationMicros, policies = [] } = record;
  const code = (text: string | undefined) => text && <code>{text}</code>;
  const summary = (
    <span class="audit-line">
      <Badge tone={tones[type]}>{type.replace("capability.", "").replace(/[._]/g, " ")}</Badge>
      <ExactTime at={record.at} />
      <span class="truncate">
        <code>{record.capabilityId}</code> <span class="muted">{remark(record)}</span>
      </span>
      <span class="truncate">
        {actor.id} <span class="muted">· {record.surface}</span>
      </span>
      <span class="muted">{durationMicros !== undefined && duration(durationMicros / 1000)}</span>
    </span>
  );
  return (
    <Fold summary={summary}>
      <div class="card-body stack">
        <Facts
          of={{
            Execution: code(record.executionId),
            Session: code(record.sessionId),
            Error: code(record.code),
            Reason: code(record.reason),
            Policies: chips(policies.map(({ name, phase, decision }) => `${name}: ${decision} (${phase})`)),
            Approval: code(record.approvalId),
            Approver: record.approver,
            Owner: record.owner,
            Count: record.count,
            Revision: shortHash(record.revision),
            "Input hash": shortHash(record.inputHash),
          }}
        />
        <div>
          <Button onClick={onTrace}>Show only this execution</Button>
        </div>
      </div>
    </Fold>
  );
}
