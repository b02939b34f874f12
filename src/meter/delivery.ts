import { setImmediate as nextTurn } from "node:timers/promises";
import { messageOf, RunmeterError } from "../usage/errors.ts";
import type { UsageRecord } from "../usage/records.ts";
import type { UsageSnapshot } from "../usage/snapshot.ts";
import type { Engine } from "./engine.ts";
import type { Task } from "./open-work.ts";
import type { UsageReporter } from "./options.ts";
import type { Scope } from "./scope.ts";
import { type UsageEvent, usageEvents } from "./usage-events.ts";

/** A reporter that a run shares with its descendants, who take turns at it. */
export class ReporterLine {
  readonly #reporter: UsageReporter;
  #last: Promise<unknown> = Promise.resolve();

  constructor(reporter: UsageReporter) {
    this.#reporter = reporter;
  }

  report(snapshot: UsageSnapshot): Promise<unknown> {
    const report = () => this.#reporter.report(snapshot);
    return (this.#last = this.#last.then(report, report));
  }
}

/** Where a run's usage goes, and who hears how that went. */
export interface Audience {
  readonly engine: Engine;
  readonly reporter: ReporterLine | null;
  readonly listeners: readonly ((event: UsageEvent) => unknown)[];
  onDelivery(delivery: Delivery, failure: RunmeterError | null): void;
  onSuperseded(): void;
}

export function reportFailure(cause: unknown): RunmeterError {
  return new RunmeterError("usage_report_failed", `Usage could not be stored: ${messageOf(cause)}`, {
    cause,
  });
}

const GRACE_MS = 5_000;
const RETRY_MS = { first: 500, most: 30_000 };

/** Takes one scope's changes to the ledger, the reporter and the display: in that order, and one lot at a time. */
export class Delivery {
  readonly #scope: Scope;
  readonly #audience: Audience;
  /** Each stays until it has been delivered. */
  readonly #records = new Map<string, UsageRecord>();
  readonly #notes = new Map<string, "released" | "abandoned">();
  #deliveredSequence: number;
  #endedAt: number | null = null;
  #endIsStored = true;
  #current: Promise<RunmeterError | null> | null = null;
  #next: Promise<RunmeterError | null> | null = null;
  #retry: NodeJS.Timeout | undefined;
  #grace: Promise<unknown> | undefined;
  #graceTimer: NodeJS.Timeout | undefined;
  #retryMs = RETRY_MS.first;

  constructor(scope: Scope, audience: Audience) {
    this.#scope = scope;
    this.#audience = audience;
    this.#deliveredSequence = scope.sequence;
  }

  /** Whether any usage has yet to arrive. The time of the run's end is not usage. */
  get isBehind(): boolean {
    return this.#scope.sequence !== this.#deliveredSequence;
  }

  add(record: UsageRecord): void {
    this.#records.set(record.recordId, record);
  }

  /** For a resumed scope whose earlier worker could not deliver all of these. */
  resend(records: readonly UsageRecord[]): void {
    for (const record of records) this.add(record);
    this.#deliveredSequence = -1;
  }

  closeNote(id: string, how: "released" | "abandoned"): void {
    this.#notes.set(id, how);
  }

  end(at: number): void {
    this.#endedAt = at;
    this.#endIsStored = false;
  }

  /** Resolves once all changes so far have been offered, with the failure if they were not taken. */
  send(): Promise<RunmeterError | null> {
    if (this.#next !== null) return this.#next;
    const { engine } = this.#audience;
    const task = engine.begin(engine.work);
    // Other calls of the scope that end in this turn would otherwise wait for a second commit.
    const before = this.#current ?? (engine.ledger !== null && this.#scope.reserved > 0 ? nextTurn() : null);
    if (before === null) return this.#start(task);
    return (this.#next = before.then(() => {
      this.#next = null;
      return this.#start(task);
    }));
  }

  /** After a failure, a delivery that hangs keeps the original error from its callers for five seconds in all. */
  async withinGrace(sent: Promise<unknown>): Promise<void> {
    if (this.#current === null && this.#next === null) return;
    this.#grace ??= new Promise((resolve) => (this.#graceTimer = setTimeout(resolve, GRACE_MS)));
    await Promise.race([sent, this.#grace]);
  }

  #start(task: Task): Promise<RunmeterError | null> {
    return (this.#current = this.#deliver().then((failure) => {
      this.#current = null;
      if (this.#next === null) {
        clearTimeout(this.#graceTimer);
        this.#grace = undefined;
      }
      this.#audience.onDelivery(this, failure);
      task.end();
      return failure;
    }));
  }

  async #deliver(): Promise<RunmeterError | null> {
    const { engine, reporter } = this.#audience;
    const { identity, sequence, toolCalls } = this.#scope;
    const { isBehind } = this;
    const records = [...this.#records.values()];
    const notes = [...this.#notes];
    const endedAt = this.#endedAt;
    const snapshot = reporter !== null && isBehind ? this.#scope.snapshot() : null;
    let failure: RunmeterError | null = null;

    if (engine.ledger !== null && (isBehind || notes.length > 0 || !this.#endIsStored)) {
      const ids = (how: string) => notes.filter((note) => note[1] === how).map(([id]) => id);
      try {
        const result = await engine.ledger.book({
          scope: identity,
          sequence,
          toolCalls,
          records,
          released: ids("released"),
          abandoned: ids("abandoned"),
          at: engine.now(),
          endedAt,
        });
        this.#endIsStored = this.#endedAt === endedAt;
        this.#retryMs = RETRY_MS.first;
        for (const [id, how] of notes) if (this.#notes.get(id) === how) this.#notes.delete(id);
        if (result.superseded) this.#audience.onSuperseded();
        engine.announce(result);
      } catch (error) {
        failure = reportFailure(error);
        this.#retryLater();
      }
    }
    try {
      if (snapshot !== null) await reporter!.report(snapshot);
    } catch (error) {
      failure ??= reportFailure(error);
    }
    if (failure !== null || !isBehind) return failure;

    this.#deliveredSequence = sequence;
    for (const record of records) {
      if (this.#records.get(record.recordId) === record) this.#records.delete(record.recordId);
    }
    this.#display(sequence, records);
    return null;
  }

  #display(sequence: number, records: readonly UsageRecord[]): void {
    const { engine, listeners } = this.#audience;
    if (listeners.length === 0) return;
    engine.notify((scope) => {
      for (const event of usageEvents(scope, sequence, records)) {
        for (const listener of listeners) engine.notify(listener, event);
      }
    }, this.#scope.identity);
  }

  /** The ledger's outage ends by itself, so its records go in without anybody asking. */
  #retryLater(): void {
    clearTimeout(this.#retry);
    this.#retry = setTimeout(() => void this.send(), this.#retryMs).unref();
    this.#retryMs = Math.min(this.#retryMs * 2, RETRY_MS.most);
  }
}

/** Delivers each again, and throws the first failure. */
export async function redeliver(deliveries: Iterable<Delivery>): Promise<void> {
  const failures = await Promise.all([...deliveries].map((delivery) => delivery.send()));
  const failure = failures.find((each) => each !== null);
  if (failure) throw failure;
}
