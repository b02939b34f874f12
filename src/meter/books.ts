import type { Account } from "../budget/account.ts";
import { RunmeterError } from "../usage/errors.ts";
import { newId } from "../usage/ids.ts";
import { Money } from "../usage/money.ts";
import type { ModelUsageRecord, UsageRecord } from "../usage/records.ts";
import { sameRecord } from "../usage/revisions.ts";
import { MAX_SNAPSHOT_RECORDS } from "../usage/snapshot.ts";
import { type RunUsageSummary, Tally } from "../usage/summary.ts";
import { type Audience, Delivery } from "./delivery.ts";
import type { Claim, LedgerScope } from "./ledger-contract.ts";
import { Scope } from "./scope.ts";
import { type Accounting, isSuspended } from "./state.ts";

/** A scope with the way out for its changes. There is no delivery where nobody listens. */
export interface Page {
  readonly scope: Scope;
  readonly delivery: Delivery | null;
}

export interface OpenCall {
  readonly heldPicos: bigint;
  /** What has been observed so far, with the rest of the hold assumed. */
  provisionalRecord(): ModelUsageRecord;
}

/** What a run and its descendants have used: the records, and the totals that its caps read. */
export class Books {
  page: Page;
  /** Whether the ledger has heard of this run. */
  isStored = false;
  readonly #account: Account;
  readonly #audience: Audience;
  /** These books, then the ancestors'. */
  readonly #chain: readonly Books[];
  readonly #rollsOver: boolean;
  readonly #records = new Map<string, UsageRecord>();
  readonly #open = new Set<OpenCall>();
  #carried: Tally | null = null;

  constructor(scope: Scope, account: Account, audience: Audience, parent: Books | null, rollsOver: boolean) {
    this.#account = account;
    this.#audience = audience;
    this.#chain = parent === null ? [this] : [this, ...parent.#chain];
    this.#rollsOver = rollsOver;
    this.page = this.#pageOf(scope);
  }

  /** Takes over what the run had used before it was resumed. Its present ancestors did not pay for that. */
  resume({ snapshot, isDelivered, otherRecords, descendantToolCalls, carried, openHolds }: Accounting): void {
    for (const record of [...otherRecords, ...snapshot.records]) this.#count(record);
    if (!isDelivered) this.page.delivery?.resend(snapshot.records);
    this.#carried = carried;
    this.#account.used.merge(carried).toolCalls += snapshot.toolCalls + descendantToolCalls;
    this.#account.abandonedPicos = openHolds.picos;
  }

  /**
   * The ledger knows what happened after the state was taken, and the state knows what never reached the
   * ledger. Returns the descendants' records of that kind.
   */
  resumeFromLedger(claim: Claim, accounting: Accounting): ModelUsageRecord[] {
    const settledHere = (stored: UsageRecord) => {
      const known = this.#records.get(stored.recordId);
      const isNews =
        known?.kind === "model" && known.responseState !== "pending" && !sameRecord(known, stored);
      return isNews && stored.kind === "model" && stored.responseState === "interrupted" ? known : undefined;
    };
    for (const stored of claim.interrupted) {
      const known = settledHere(stored);
      this.page.scope.put(known ?? stored);
      if (known) this.page.delivery?.add(known);
      else this.#count(stored);
    }
    const untold: ModelUsageRecord[] = [];
    for (const stored of claim.descendantRecords) {
      const known = settledHere(stored);
      if (known) untold.push(known);
      else this.#count(stored);
    }
    this.#account.used.toolCalls += Math.max(0, claim.descendantToolCalls - accounting.descendantToolCalls);
    this.#account.abandonedPicos = claim.assumedHolds.picos;
    this.isStored = true;
    return untold;
  }

  /** The scope that a new child belongs under. */
  identityForChild(): LedgerScope {
    if (this.#rollsOver && this.#records.size >= MAX_SNAPSHOT_RECORDS) this.#rollOver();
    return this.page.scope.identity;
  }

  /** Keeps a place for one more record. The caller gives it back through `scope.reserved`. */
  reserve(): Page {
    if (this.page.scope.isFull) {
      if (!this.#rollsOver) {
        const message = `A run keeps at most ${MAX_SNAPSHOT_RECORDS} records and 16 MiB of its own. Split the work into child runs, or use meter.start with a ledger.`;
        throw new RunmeterError("usage_capacity_exceeded", message);
      }
      this.#rollOver();
    }
    this.page.scope.reserved++;
    return this.page;
  }

  markStored(): void {
    for (const books of this.#chain) books.isStored = true;
  }

  opened(call: OpenCall): void {
    for (const books of this.#chain) books.#open.add(call);
  }

  closed(call: OpenCall): void {
    for (const books of this.#chain) books.#open.delete(call);
  }

  /** Without a page, the record is a descendant's from before a resume. */
  put(page: Page | null, record: UsageRecord): void {
    page?.scope.put(record);
    page?.delivery?.add(record);
    for (const books of this.#chain) books.#count(record);
  }

  addToolCalls(count: number, { scope }: Page = this.page): void {
    scope.addToolCalls(count);
    for (const account of this.#account.chain) account.used.toolCalls += count;
  }

  find(recordId: string): UsageRecord | undefined {
    return this.#records.get(recordId);
  }

  /** The latest version of every record, with open calls as far as they have got. */
  records(): readonly UsageRecord[] {
    const records = [...this.#records.values()];
    for (const call of this.#open) records.push(call.provisionalRecord());
    return records;
  }

  summary(): RunUsageSummary {
    if (this.#open.size === 0) return this.#account.used.summary();
    const tally = new Tally().merge(this.#account.used);
    for (const call of this.#open) tally.add(call.provisionalRecord());
    return tally.summary();
  }

  /** The accounting as it is now, built only if somebody calls the result. */
  capture(records: readonly UsageRecord[]): () => Accounting {
    const { scope, delivery } = this.page;
    const isDelivered = !delivery?.isBehind;
    const carried = this.#carried;
    const snapshotOf = scope.capture();
    const descendantToolCalls = this.#account.used.toolCalls - scope.toolCalls - (carried?.toolCalls ?? 0);
    let holdPicos = this.#account.heldPicos + this.#account.abandonedPicos;
    for (const call of this.#open) holdPicos -= call.heldPicos;
    return () => {
      const snapshot = snapshotOf();
      const own = new Set(snapshot.records);
      return {
        snapshot,
        isDelivered,
        otherRecords: records.filter((record) => !own.has(record)),
        descendantToolCalls,
        carried: carried ?? new Tally(),
        openHolds: Money.fromPicos(holdPicos),
      };
    };
  }

  #count(record: UsageRecord): void {
    const earlier = this.#records.get(record.recordId);
    if (earlier !== undefined) this.#account.used.add(earlier, -1);
    this.#account.used.add(record);
    this.#records.set(record.recordId, record);
  }

  #pageOf(scope: Scope): Page {
    const { engine, reporter, listeners } = this.#audience;
    const isHeard = engine.ledger !== null || reporter !== null || listeners.length > 0;
    return { scope, delivery: isHeard ? new Delivery(scope, this.#audience) : null };
  }

  /** Starts a new scope and keeps only the totals of the old, whose records are the ledger's to keep. */
  #rollOver(): void {
    const { scope, delivery } = this.page;
    if (delivery?.isBehind) void delivery.send();
    const carried = new Tally().merge(this.#carried ?? new Tally());
    for (const record of this.#records.values()) {
      if (isSuspended(record)) continue;
      carried.add(record);
      this.#records.delete(record.recordId);
    }
    carried.toolCalls = this.#account.used.toolCalls;
    this.#carried = carried;
    const earlier = scope.identity;
    this.page = this.#pageOf(new Scope({ ...earlier, usageId: newId("usage"), continues: earlier }));
  }
}
