import type { Valuation } from "../pricing/contract.ts";
import { addKnown, type Money } from "../usage/money.ts";
import type { ModelUsageRecord } from "../usage/records.ts";
import { lowersAnyCount, sameRecord } from "../usage/revisions.ts";
import type { Observation } from "../wire/contract.ts";
import { reportFailure } from "./delivery.ts";
import { type Ending, type ResponseSink, standingAfter } from "./ending.ts";
import { modelRecord, NOT_PRICED, PENDING, valueObservation } from "./model-record.ts";
import type { Task } from "./open-work.ts";
import type { RunNode } from "./run-node.ts";
import { type Generation, settle, suspensionKey } from "./settlement.ts";
import { isSuspended } from "./state.ts";

/** What a poll makes of a suspended record, or null if it tells nothing new. */
function refine(earlier: ModelUsageRecord, seen: Observation, run: RunNode): ModelUsageRecord | null {
  const usage = seen.usage ?? (earlier.usageStatus === "unavailable" ? null : earlier.requestUsage);
  if (!isSuspended(earlier) || (usage !== null && lowersAnyCount(earlier.requestUsage, usage))) return null;
  const observation = {
    ...seen,
    usage,
    final: seen.final && seen.usage !== null,
    responseId: earlier.providerResponseId,
  };
  const { providerName: provider, providerAssumed, modelId } = earlier;
  const { engine } = run;
  const now = engine.now();
  const call = { provider, modelId, startedAt: Date.parse(earlier.requestStartedAt) };
  let valuation: Valuation = valueObservation(run.pricer!, call, observation, now, engine.onPricingFault);
  if (earlier.pricingStatus === "applied" && valuation.pricingRevision !== earlier.pricingRevision) {
    const pricingReason = "Prices changed while the response was suspended, so its later usage is not priced";
    valuation = { ...earlier, cost: earlier.requestUsage.cost, pricingReason };
  }
  const hold: Money | null = earlier.assumedCost && addKnown(earlier.assumedCost, earlier.requestUsage.cost);
  const standing = standingAfter(
    "answered",
    observation,
    valuation,
    { hold, demand: null, elapsedMs: 0 },
    now,
  );
  const later = modelRecord(earlier, { provider, providerAssumed }, observation, valuation, standing);
  return sameRecord({ ...later, responseTimestamp: earlier.responseTimestamp }, earlier) ? null : later;
}

/** A read of a background response. It refines the record of the request that created it, and is never a charge. */
export class Poll implements ResponseSink {
  readonly #run: RunNode;
  /** The generation if this process has it, else the ledger's record of it. */
  readonly #target: Generation | ModelUsageRecord;
  readonly #task: Task;

  private constructor(run: RunNode, target: Generation | ModelUsageRecord) {
    this.#run = run;
    this.#target = target;
    this.#task = run.engine.begin(run.work);
  }

  /** Null when no call is waiting for this response. */
  static async find(run: RunNode, provider: string | null, responseId: string): Promise<Poll | null> {
    const { suspended, ledger } = run.engine;
    const target =
      suspended.get(suspensionKey(provider, responseId)) ??
      (await ledger?.findSuspended(provider, responseId));
    if (!target) return null;
    await ("run" in target ? target.run : run).prepare();
    return new Poll(run, target);
  }

  isOverLimit(): boolean {
    return false;
  }

  async finish(_ending: Ending, seen: Observation | null): Promise<Error | null> {
    const run = this.#run;
    const target = this.#target;
    try {
      // Without an id, the body was an error or was unreadable.
      if (!seen?.responseId) return null;
      if ("run" in target) return await refineHere(target, seen);
      const record = seen.responseId === target.providerResponseId ? refine(target, seen, run) : null;
      return record && (await storeRefined(run, record));
    } finally {
      this.#task.end();
    }
  }
}

/** For a record of a scope that this process does not write. */
async function storeRefined(run: RunNode, record: ModelUsageRecord): Promise<Error | null> {
  try {
    await run.engine.ledger?.refine(record).then(run.engine.announce);
    return null;
  } catch (fault) {
    // Reading the response again is free, and books it.
    return run.refuse({ error: reportFailure(fault), by: null });
  }
}

async function refineHere(generation: Generation, seen: Observation): Promise<Error | null> {
  const { run, recordId } = generation;
  const known = run.books.find(recordId);
  if (known?.kind !== "model") return null;
  if (seen.responseId === known.providerResponseId) {
    const record = refine(known, seen, run);
    return record && revise(generation, record, seen);
  }
  const { page } = run.books;
  const record = refine(otherResponse(run, known, seen), seen, run);
  return record && revise({ ...generation, page, recordId: record.recordId, hold: null }, record, seen);
}

async function revise(generation: Generation, record: ModelUsageRecord, seen: Observation | null) {
  const { run, page, hold } = generation;
  const error = settle(generation, record, seen);
  if (!isSuspended(record)) {
    run.engine.suspended.delete(suspensionKey(record.providerName, record.providerResponseId!));
    hold?.release();
  }
  const unstored = page === null ? await storeRefined(run, record) : null;
  await page?.delivery?.send();
  hold?.releaseShared();
  return error ?? unstored;
}

/** Brings in the background responses of `run`'s tree that a poll in another process has seen end. */
export async function catchUp({ chain, engine }: RunNode): Promise<void> {
  const { books } = chain.at(-1)!;
  for (const record of books.records()) {
    if (record.kind !== "model" || !isSuspended(record) || record.providerResponseId === null) continue;
    const stored = await engine.ledger!.findRecord(record.recordId);
    const generation = engine.suspended.get(suspensionKey(record.providerName, record.providerResponseId));
    if (
      generation?.recordId === record.recordId &&
      stored?.kind === "model" &&
      stored.responseState === "complete"
    ) {
      await revise(generation, stored, null);
    }
  }
}

/** A poll that shows another response id has found a request of its own, with its own record. */
function otherResponse({ books }: RunNode, polled: ModelUsageRecord, seen: Observation): ModelUsageRecord {
  const recordId = `${polled.recordId}_${seen.responseId}`;
  const known = books.find(recordId);
  if (known?.kind === "model") return known;
  const { identity: owner, nextOrdinal } = books.page.scope;
  const identity = { ...polled, ...owner, recordId, responseOrdinal: nextOrdinal };
  const server = { provider: polled.providerName, providerAssumed: polled.providerAssumed };
  return modelRecord(identity, server, { ...seen, usage: null }, NOT_PRICED, {
    ...PENDING,
    responseState: "suspended",
  });
}
