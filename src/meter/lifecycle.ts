import { RunmeterError } from "../usage/errors.ts";
import type { UsageRecord } from "../usage/records.ts";
import type { RunState } from "../usage/snapshot.ts";
import type { RunUsageSummary } from "../usage/summary.ts";
import { AGENT_WORK, currentContext, runInContext } from "./context.ts";
import type { Engine } from "./engine.ts";
import { withinGrace } from "./open-work.ts";
import type { RunOptions } from "./options.ts";
import { refusalOf } from "./refusal.ts";
import type { RunResult } from "./run.ts";
import { RunNode, type RunSetup } from "./run-node.ts";
import { trackSuspension } from "./settlement.ts";
import { exportState, isSuspended } from "./state.ts";

/** Starts a run, as a child of the current one if there is one. */
export function startRun(engine: Engine, options: RunOptions, setup: Omit<RunSetup, "parent">): RunNode {
  const context = currentContext(engine);
  const parent = context?.run ?? null;
  const run = new RunNode(engine, options, {
    parent,
    delegationId: context?.attribution.toolCallId,
    ...setup,
  });
  if (options.resumeUsage) {
    const { page } = run.books;
    for (const record of run.books.records()) {
      if (record.kind !== "model" || !isSuspended(record) || !page.scope.has(record.recordId)) continue;
      trackSuspension({ run, page, recordId: record.recordId, hold: null, countsToolCalls: true }, record);
    }
  }
  return run;
}

/** Its state is built on first use, since most callers never read it. */
class Result<Output> implements RunResult<Output> {
  // One accessor for all results: a closure of each one's own would make every result a slow dictionary.
  static readonly #STATE = {
    enumerable: true,
    get(this: Result<unknown>): RunState {
      if (typeof this.#state === "function") this.#state = this.#state();
      return this.#state;
    },
  };

  readonly output: Output;
  readonly usage: RunUsageSummary;
  readonly usageRecords: readonly UsageRecord[];
  declare readonly state: RunState;
  #state: RunState | (() => RunState);

  constructor({ books, baseState }: RunNode, output: Output) {
    this.output = output;
    this.usage = books.summary();
    this.usageRecords = books.records();
    const accounting = books.capture(this.usageRecords);
    this.#state = () => exportState(baseState(), accounting());
    Object.defineProperty(this, "state", Result.#STATE);
  }
}

/** What the run has used, detached from whatever it does next. */
export function accountingOf<Output>(run: RunNode, output: Output): RunResult<Output> {
  return new Result(run, output);
}

/** Puts the run's accounting on an error of ours. It is not enumerable, so that logging the error leaves it out. */
export function withAccounting(error: unknown, run: RunNode): unknown {
  if (!(error instanceof RunmeterError)) return error;
  const accounting = accountingOf(run, undefined);
  return Object.defineProperties(error, {
    usage: { configurable: true, value: accounting.usage },
    usageRecords: { configurable: true, value: accounting.usageRecords },
    state: { configurable: true, get: () => accounting.state },
    flush: { configurable: true, value: () => run.flush() },
  });
}

/** Marks the run's end, and delivers what remains. Undefined when there is nothing to wait for. */
function closeBooks(run: RunNode): Promise<unknown> | undefined {
  for (const abandon of run.openHolds ?? []) abandon();
  const { delivery } = run.books.page;
  if (delivery === null) return undefined;
  const pending = run.pendingDeliveries();
  if (run.books.isStored) {
    delivery.end(run.engine.now());
    if (!pending.has(delivery)) void delivery.send();
  }
  run.engine.outlast(run.engine.work);
  return pending.size === 0 ? undefined : Promise.all([...pending].map((each) => each.send()));
}

/** Calls `fn` within `run`, and settles when it does. Calls that it leaves open are still the run's. */
export async function executeRun<Output>(
  run: RunNode,
  fn: () => Output,
): Promise<RunResult<Awaited<Output>>> {
  let output!: Awaited<Output>;
  let thrown: { readonly error: unknown } | null = null;
  try {
    if (run.isResuming)
      await run.prepare().catch((fault: unknown) => Promise.reject(run.refuseUnstored(fault)));
    run.signal?.throwIfAborted();
    output = await runInContext(run, AGENT_WORK, null, fn);
  } catch (error) {
    thrown = { error: refusalOf(error) ?? error };
  }
  const delivered = closeBooks(run);
  if (delivered !== undefined) await ((thrown ?? run.failure) ? withinGrace(delivered) : delivered);
  run.hasEnded = true;
  const { failure } = run;
  if (thrown === null && failure === null) return accountingOf(run, output);
  const wouldMask =
    thrown !== null && failure instanceof RunmeterError && failure.code === "usage_report_failed";
  if (wouldMask && !(thrown!.error instanceof RunmeterError)) run.warnOfUndelivered();
  throw withAccounting(failure === null || wouldMask ? thrown!.error : failure, run);
}

export async function endRun(run: RunNode): Promise<RunResult<undefined>> {
  await run.work.idle();
  await closeBooks(run);
  run.hasEnded = true;
  try {
    await run.flush();
    if (run.failure !== null) throw run.failure;
  } catch (error) {
    throw withAccounting(error, run);
  }
  return accountingOf(run, undefined);
}
