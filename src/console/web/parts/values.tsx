import { type ReactNode, use } from "react";
import type { Usage } from "../lib/api.ts";
import { compact, count, exactDollars, plural, shortDollars } from "../lib/format.ts";
import { ExactAmounts } from "../lib/preferences.ts";

export function Blank({ meaning }: { meaning: string }) {
  return (
    <span className="blank" role="img" aria-label={meaning} title={meaning}>
      —
    </span>
  );
}

/** `exact` shows every digit whatever the viewer's setting. */
export function Dollars({ amount, exact = false }: { amount: string | null; exact?: boolean }) {
  const isExact = use(ExactAmounts) || exact;
  if (amount === null) return <Blank meaning="Unknown" />;
  return (
    <data value={amount} title={exactDollars(amount)}>
      {isExact ? exactDollars(amount) : shortDollars(amount)}
    </data>
  );
}

export function Tokens({ value }: { value: number }) {
  return (
    <data value={value} title={count(value)}>
      {use(ExactAmounts) ? count(value) : compact(value)}
    </data>
  );
}

/** Calls that ended before they reported any usage leave the count unknown, not zero. */
export function TokensOf({ usage, kind }: { usage: Usage; kind: "input" | "output" | "total" }) {
  if (usage.totalTokens === 0 && usage.incompleteRequests > 0) return <Blank meaning="Unknown" />;
  return <Tokens value={usage[`${kind}Tokens`]} />;
}

export function isLowerBound({ unknownCostRecords, incompleteRequests }: Usage): boolean {
  return unknownCostRecords + incompleteRequests > 0;
}

export function Unpriced({ usage }: { usage: Usage }) {
  const { unknownCostRecords, incompleteRequests } = usage;
  if (!isLowerBound(usage)) return null;
  // A call can be both, so the larger count stands for them all.
  const [calls, word, meaning] =
    unknownCostRecords >= incompleteRequests
      ? [unknownCostRecords, "unpriced", "is unknown, in whole or in part"]
      : [incompleteRequests, "incomplete", "covers only the usage that was seen"];
  return (
    <span className="badge warning" title={`The cost of ${plural(calls, "call")} ${meaning}`}>
      {count(calls)} {word}
    </span>
  );
}

/** A total, flagged when it leaves something out. */
export function Cost({ usage }: { usage: Usage }) {
  return (
    <span className="cost">
      <Unpriced usage={usage} />
      {usage.cost === null && usage.unknownCostRecords === 0 ? (
        <Blank meaning="No calls" />
      ) : (
        <Dollars amount={usage.cost} />
      )}
    </span>
  );
}

export function TagList({ tags }: { tags: Readonly<Record<string, string>> }) {
  return (
    <span className="tags">
      {Object.entries(tags).map(([name, value]) => (
        <span className="tag" key={name}>
          <bdi className="muted">{name}</bdi> <bdi>{value}</bdi>
        </span>
      ))}
    </span>
  );
}

export function Fact({ label, children }: { label: string; children: ReactNode }) {
  return (
    <div>
      <dt>{label}</dt>
      <dd>{children}</dd>
    </div>
  );
}
