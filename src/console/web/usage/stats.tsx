import type { ReactNode } from "react";
import type { Usage } from "../lib/api.ts";
import { percent } from "../lib/format.ts";
import { Blank, Dollars, Tokens, TokensOf, Unpriced } from "../parts/values.tsx";

export function Stat({ label, value, children }: { label: string; value: ReactNode; children?: ReactNode }) {
  return (
    <div className="stat">
      <dt>{label}</dt>
      <dd className="stat-value">{value}</dd>
      <dd className="stat-note">{children}</dd>
    </div>
  );
}

export function CostStat({ label, usage, children }: { label: string; usage: Usage; children: ReactNode }) {
  return (
    <Stat label={label} value={<Dollars amount={usage.cost} />}>
      {children} <Unpriced usage={usage} />
    </Stat>
  );
}

export function TokenStat({ usage }: { usage: Usage }) {
  return (
    <Stat label="Tokens" value={<TokensOf usage={usage} kind="total" />}>
      <TokensOf usage={usage} kind="input" /> in · <TokensOf usage={usage} kind="output" /> out
    </Stat>
  );
}

export function CacheRate({ usage }: { usage: Usage }) {
  return usage.inputTokens === 0 ? <Blank meaning="No input" /> : percent(usage.cacheHitRatio);
}

export function CacheStat({ usage }: { usage: Usage }) {
  return (
    <Stat label="Cache rate" value={<CacheRate usage={usage} />}>
      <Tokens value={usage.cacheReadTokens} /> cached tokens
    </Stat>
  );
}
