import type { ModelChoice } from "./model-choice.ts";
import { offered, offerOf } from "./models.ts";

export function ModelPicker({ choice }: { choice: ModelChoice }) {
  const [all, route] = [offered.value ?? [], choice.route.value];
  const current = offerOf(route);
  if (all.length === 0 || (all.length === 1 && current)) {
    return <span class="model truncate">{current && `Model: ${current.id}`}</span>;
  }
  return (
    <select
      class="model"
      aria-label="Model"
      value={current?.id ?? ""}
      onChange={({ currentTarget }) => choice.pick(all.find(({ id }) => id === currentTarget.value)?.route)}
    >
      {!current && (
        <option value="" disabled>
          {route?.model} is gone: choose a model
        </option>
      )}
      {all.map(({ id }) => (
        <option key={id} value={id}>
          {id}
        </option>
      ))}
    </select>
  );
}
