import type { Balance } from "../budget/balance.ts";
import { fixedDemand } from "../budget/demand.ts";
import { Hold } from "../budget/hold.ts";
import { newId } from "../usage/ids.ts";
import { type Amount, checkAmount, type Money } from "../usage/money.ts";
import { checkReceipt, receiptRecordId } from "../usage/receipts.ts";
import { type Attribution, costOf, type ProviderUsageRecord } from "../usage/records.ts";
import { recordConflict } from "../usage/revisions.ts";
import type { Page } from "./books.ts";
import type { RunNode } from "./run-node.ts";
import { warnOfOverrun, warnOfUnknownCost } from "./settlement.ts";
import { checkRecordSize } from "./usage-events.ts";

/** Whether this receipt was paid before. Throws if it was, with other facts. */
async function isRepeat({ engine, books }: RunNode, { recordId, receipt }: ProviderUsageRecord) {
  const isRecent = engine.receipts.get(recordId) !== undefined;
  // If the ledger cannot be asked, the receipt is kept: the ledger stores it once in any case.
  const stored = isRecent
    ? null
    : (books.find(recordId) ?? (await engine.ledger?.findRecord(recordId).catch(() => null)));
  const earlier = stored?.kind === "provider" ? stored.receipt : engine.receipts.get(recordId);
  if (earlier === undefined) {
    engine.receipts.set(recordId, receipt);
    return false;
  }
  if (JSON.stringify(earlier) === JSON.stringify(receipt)) return true;
  throw recordConflict(
    recordId,
    `receipt ${receipt.usageId} of ${receipt.provider} came again with other facts`,
  );
}

/** Books a receipt, and ends `hold` in the same step. */
export async function recordReceipt(run: RunNode, init: unknown, attribution: Attribution, hold?: PlainHold) {
  const receipt = checkReceipt(init);
  const { runId, agentInstanceId, parentAgentInstanceId, delegationId } = run.books.page.scope.identity;
  const lineage = { runId, agentInstanceId, parentAgentInstanceId, delegationId };
  const recordId = receiptRecordId(receipt);
  const record: ProviderUsageRecord = Object.freeze({
    kind: "provider",
    recordId,
    ...lineage,
    ...attribution,
    receipt,
  });
  checkRecordSize(record);
  const task = run.engine.begin(run.work);
  let page: Page | undefined;
  try {
    if (run.isResuming) await run.prepareOrRefuse();
    page = run.books.reserve();
    if (await isRepeat(run, record)) return await hold?.release();
    run.books.put(page, record);
    if (run.engine.ledger !== null) run.books.markStored();
    warnOfUnknownCost(run, record);
    const breach = run.account.enforce(({ limits, used }) => limits.checkCost(used));
    const error = breach && run.refuse(breach);
    const [, failure] = await Promise.all([hold?.settle(record), page.delivery?.send()]);
    if (error ?? failure) throw error ?? failure;
  } finally {
    if (page !== undefined) page.scope.reserved--;
    task.end();
  }
}

/** Money that a paid tool sets aside before it spends it. */
export class PlainHold {
  readonly amount: Money;
  readonly #run: RunNode;
  readonly #page: Page;
  readonly #id = newId("hold");
  readonly #hold: Hold;
  #state: "open" | "abandoned" | "released" = "open";

  private constructor(run: RunNode, amount: Money) {
    this.#run = run;
    this.#page = run.books.page;
    this.amount = amount;
    this.#hold = new Hold(run.account, run.engine.line);
  }

  static async take(run: RunNode, amount: Amount): Promise<PlainHold> {
    const plain = new PlainHold(run, checkAmount(amount, "The amount to hold"));
    const { signal, stopped } = run;
    const application = { demand: fixedDemand(plain.amount), signal, stopped, transact: plain.#transact };
    const refusal = await run
      .prepare()
      .then(() => plain.#hold.take(application))
      .catch((fault: unknown) => {
        void plain.release();
        signal?.throwIfAborted();
        throw run.refuseUnstored(fault);
      });
    if (refusal !== null) throw run.refuse(refusal);
    // After the run's end, nothing else would ever give it up.
    if (run.hasEnded) plain.#abandon();
    else (run.openHolds ??= new Set()).add(plain.#abandon);
    return plain;
  }

  async release(): Promise<void> {
    if (this.#state !== "released") await this.#close("released");
  }

  /** A receipt that is not in dollars leaves the cost unknown, so the hold is assumed in its place. */
  async settle(record: ProviderUsageRecord): Promise<void> {
    const overrun = costOf(record)?.subtract(this.amount);
    if (overrun === undefined) return this.#state === "open" ? this.#close("abandoned") : undefined;
    if (overrun.picos > 0n) warnOfOverrun(this.#run, record, overrun);
    await this.release();
  }

  readonly #abandon = (): void => void this.#close("abandoned");

  async #close(state: "abandoned" | "released"): Promise<void> {
    const assumedIn = (each: string) => (each === "abandoned" ? this.amount.picos : 0n);
    const change = assumedIn(state) - assumedIn(this.#state);
    for (const account of this.#run.account.chain) account.abandonedPicos += change;
    this.#state = state;
    this.#run.openHolds?.delete(this.#abandon);
    this.#page.delivery?.closeNote(this.#id, state);
    const delivered = this.#page.delivery?.send();
    this.#hold.release();
    await delivered;
    this.#hold.releaseShared();
  }

  readonly #transact = (decide: (shared: readonly Balance[]) => Money | null): Promise<void> | undefined => {
    const { engine } = this.#run;
    if (engine.ledger === null) return void decide([]);
    return engine.ledger
      .admit({
        scope: this.#page.scope.identity,
        id: this.#id,
        at: engine.now(),
        decide: (shared) => decide(shared) && { hold: this.amount, record: null },
      })
      .then(engine.announce);
  };
}
