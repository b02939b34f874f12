import type { Pricer, Valuation } from "../pricing/contract.ts";
import { addKnown, type Money } from "../usage/money.ts";
import type { ModelUsageRecord } from "../usage/records.ts";
import { lowersAnyCount, sameRecord } from "../usage/revisions.ts";
import type { Observation } from "../wire/contract.ts";
import { reportFailure } from "./delivery.ts";
import { type Ending, type ResponseSink, standingAfter } from "./ending.ts";
import { modelRecord, NOT_PRICED, PENDING, valueObservation } from "./model-record.ts";
import type { RunNode } from "./run-node.ts";
import { type Generation, settle, suspensionKey } from "./settlement.ts";
import { isSuspended } from "./state.ts";

/** What a poll makes of a suspended record, or null if it tells nothing new. */
function refine(
  earlier: ModelUsageRecord,
  seen: Observation,
  pricer: Pricer,
  run: RunNode,
): ModelUsageRecord | null {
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
  let valuation: Valuation = valueObservation(pricer, call, observation, now, engine.onPricingFault);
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
  readonly #key: string;
  /** The generation if this process has it, else the ledger's record of it. */
  readonly #target: Generation | ModelUsageRecord;

  private constructor(run: RunNode, key: string, target: Generation | ModelUsageRecord) {
    this.#run = run;
    this.#key = key;
    this.#target = target;
    run.work.enter();
    run.engine.outlast(run.work);
  }

  /** Null when no call is waiting for this response. */
  static async find(run: RunNode, provider: string | null, responseId: string): Promise<Poll | null> {
    const { suspended, ledger } = run.engine;
    const key = suspensionKey(provider, responseId);
    const target = suspended.get(key) ?? (await ledger?.findSuspended(provider, responseId));
    if (!target) return null;
    await ("run" in target ? target.run : run).prepare();
    return new Poll(run, key, target);
  }

  isOverLimit(): boolean {
    return false;
  }

  async finish(_ending: Ending, seen: Observation | null): Promise<Error | null> {
    const target = this.#target;
    try {
      // Without an id, the body was an error or was unreadable.
      if (!seen?.responseId) return null;
      return await ("run" in target ? this.#refineHere(target, seen) : this.#refineInLedger(target, seen));
    } finally {
      this.#run.work.leave();
    }
  }

  async #refineHere(generation: Generation, seen: Observation): Promise<Error | null> {
    const { run, page, recordId, hold } = generation;
    const known = run.books.find(recordId);
    if (known?.kind !== "model") return null;
    const earlier =
      seen.responseId === known.providerResponseId ? known : otherResponse(run, known, seen, page);
    const record = refine(earlier, seen, run.pricer!, run);
    if (record === null) return null;
    if (earlier === known && !isSuspended(record)) run.engine.suspended.delete(this.#key);
    const error = settle({ ...generation, recordId: record.recordId }, record, seen);
    const delivered = page.delivery?.send();
    hold?.release();
    await delivered;
    hold?.releaseShared();
    return error;
  }

  async #refineInLedger(earlier: ModelUsageRecord, seen: Observation): Promise<Error | null> {
    const run = this.#run;
    const record =
      seen.responseId === earlier.providerResponseId ? refine(earlier, seen, run.pricer!, run) : null;
    if (record === null) return null;
    try {
      run.engine.announce(await run.engine.ledger!.refine(record));
      return null;
    } catch (fault) {
      // Reading the response again is free, and books it.
      return run.refuse({ error: reportFailure(fault), by: null });
    }
  }
}

/** A poll that shows another response id has found a request of its own, with its own record. */
function otherResponse(run: RunNode, polled: ModelUsageRecord, seen: Observation, page: Generation["page"]) {
  const recordId = `${polled.recordId}_${seen.responseId}`;
  const known = run.books.find(recordId);
  if (known?.kind === "model") return known;
  const identity = { ...polled, recordId, responseOrdinal: page.scope.nextOrdinal };
  const observation = { ...seen, usage: null };
  const server = { provider: polled.providerName, providerAssumed: polled.providerAssumed };
  return modelRecord(identity, server, observation, NOT_PRICED, { ...PENDING, responseState: "suspended" });
}
