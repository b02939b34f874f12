import type { Money } from "../usage/money.ts";

export interface WorstCase {
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly costPicos: bigint;
}

export type Fit =
  /** `outputCap` is null where the request goes unchanged; `wholePicos` is what that could cost. */
  | {
      readonly status: "fits";
      readonly picos: bigint;
      readonly outputCap: number | null;
      readonly wholePicos: bigint;
    }
  | { readonly status: "loose" }
  | { readonly status: "short"; readonly picos: bigint; readonly advice: string }
  | { readonly status: "unpriced"; readonly reason: string };

/** What a piece of work asks of the caps above it. */
export interface Demand {
  /** Whether it is a model request, which limits count. */
  readonly isRequest: boolean;
  worstCase(): WorstCase;
  /**
   * The most that it should hold, given what the budgets have left (`alonePicos`) and how much of that no
   * other call holds (`freePicos`). `loose` asks for `tighten` first, and is not answered for ever.
   */
  fit(alonePicos: bigint, freePicos: bigint): Fit;
  tighten(): Promise<void>;
}

/** The demand of a paid tool, which knows its price. */
export function fixedDemand({ picos }: Money): Demand {
  return {
    isRequest: false,
    worstCase: () => ({ inputTokens: 0, outputTokens: 0, costPicos: picos }),
    fit: (alonePicos) =>
      picos <= alonePicos
        ? { status: "fits", picos, outputCap: null, wholePicos: picos }
        : { status: "short", picos, advice: "" },
    tighten: () => Promise.resolve(),
  };
}
