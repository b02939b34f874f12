import type { Refusal } from "../budget/account.ts";
import type { Hold } from "../budget/hold.ts";
import type { Money } from "../usage/money.ts";
import { costOf, type ModelUsageRecord, type UsageRecord } from "../usage/records.ts";
import type { Observation } from "../wire/contract.ts";
import type { Page } from "./books.ts";
import type { RunNode } from "./run-node.ts";
import { isSuspended } from "./state.ts";

/** A model call's place in its run, which later polls of a background response go on to use. */
export interface Generation {
  readonly run: RunNode;
  /** Null for a descendant's call from before a resume. */
  readonly page: Page | null;
  readonly recordId: string;
  /** Null after a resume. */
  readonly hold: Hold | null;
  readonly countsToolCalls: boolean;
}

export function suspensionKey(provider: string | null, responseId: string): string {
  return `${provider} ${responseId}`;
}

/** Lets polls find a generation for as long as the provider goes on with it. */
export function trackSuspension(generation: Generation, record: ModelUsageRecord): void {
  if (record.providerResponseId === null) return;
  const { suspended } = generation.run.engine;
  suspended.set(suspensionKey(record.providerName, record.providerResponseId), generation);
}

function describe(record: UsageRecord): string {
  return record.kind === "model" ? `A call to ${record.modelName}` : `A ${record.receipt.product} receipt`;
}

export function warnOfOverrun({ engine }: RunNode, record: UsageRecord, overrun: Money): void {
  engine.warn(
    "BudgetOverrunWarning",
    `${describe(record)} cost $${String(overrun)} more than was held for it`,
  );
}

export function warnOfUnknownCost(run: RunNode, record: UsageRecord): void {
  if (costOf(record) !== null || isSuspended(record)) return;
  const limited = run.chain.filter(
    (each) => each.account.limits.costLimit !== null && !each.warnedOfUnknownCost,
  );
  if (limited.length === 0) return;
  for (const each of limited) each.warnedOfUnknownCost = true;
  const why = record.kind === "model" ? ` ${record.pricingReason}` : "";
  run.engine.warn(
    "CostNotFoundWarning",
    `${describe(record)} has no cost, so costLimit does not count it.${why}`,
  );
}

/** Books a response and tests the limits on it. Returns the error that it earns, if any. */
export function settle(
  generation: Generation,
  record: ModelUsageRecord,
  seen: Observation | null,
): Error | null {
  const { run, page } = generation;
  run.books.put(page, record);
  if (isSuspended(record)) trackSuspension(generation, record);
  warnOfUnknownCost(run, record);
  if (record.overrun !== null) warnOfOverrun(run, record, record.overrun);
  const refusal = seen && checkResponse(generation, record, seen);
  return refusal && run.refuse(refusal);
}

function checkResponse(generation: Generation, record: ModelUsageRecord, seen: Observation): Refusal | null {
  const { run, page, hold, countsToolCalls } = generation;
  const { account } = run;
  const breach =
    account.limitsSize && seen.usage !== null
      ? account.enforce(({ limits, used }) => {
          limits.checkTokens(used);
          limits.checkCost(used);
          limits.checkPerRequestInputTokens(record.requestUsage.inputTokens);
        })
      : null;
  if (breach !== null || record.responseState !== "complete") return breach;
  const cut = seen.truncated ? hold?.cutShort() : null;
  if (cut) return cut;
  if (!countsToolCalls || seen.toolCalls === 0) return null;
  const refusal = account.checkToolCalls(seen.toolCalls);
  if (refusal === null) run.books.addToolCalls(seen.toolCalls, page ?? undefined);
  return refusal;
}
