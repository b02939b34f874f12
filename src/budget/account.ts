import { Money } from "../usage/money.ts";
import { Tally } from "../usage/summary.ts";
import type { Balance } from "./balance.ts";
import type { UsageLimits } from "./limits.ts";

/** What a run may still use, by the strictest cap above it. Null where nothing caps it. */
export interface Remaining {
  readonly requests: number | null;
  readonly toolCalls: number | null;
  readonly inputTokens: number | null;
  readonly outputTokens: number | null;
  readonly totalTokens: number | null;
  /** Under `costLimit`. */
  readonly cost: Money | null;
  /** Under run budgets, and under shared budgets as the run's last call found them. */
  readonly budget: Money | null;
}

/** Why work may not go on, and whose cap said so. */
export interface Refusal {
  readonly error: Error;
  /**
   * The run's account; `shared` for a ledger's budget; `reserve` where the rest of a cap is kept back, which
   * stops no run; null where no cap is the cause.
   */
  readonly by: Account | "shared" | "reserve" | null;
}

/** What is kept back for the last calls of agents that wind down. */
export interface Reserve {
  requests: number;
  inputTokens: number;
  outputTokens: number;
  costPicos: bigint;
}

/** One run's caps, and what it and its descendants have used and hold against them. */
export class Account {
  readonly key: string;
  readonly limits: UsageLimits;
  readonly budget: Money | null;
  /** This account, then its ancestors'. A call must pass them all. */
  readonly chain: readonly Account[];
  /** Whether any of the chain limits tokens or cost, so that calls in flight need a worst case. */
  readonly limitsSize: boolean;
  readonly countsAhead: boolean;
  readonly #name: string;

  readonly used = new Tally();
  /** The worst case of the calls in flight. */
  readonly inFlight = { requests: 0, worstCases: 0, inputTokens: 0, outputTokens: 0, costPicos: 0n };
  readonly reserve: Reserve = { requests: 0, inputTokens: 0, outputTokens: 0, costPicos: 0n };
  heldPicos = 0n;
  /** Plain holds that were never settled. */
  abandonedPicos = 0n;
  runningToolCalls = 0;
  /** What shared budgets had free at the last call, plus what this account had taken from them by then. */
  #sharedLimitPicos: bigint | null = null;

  constructor(key: string, name: string, limits: UsageLimits, budget: Money | null, parent: Account | null) {
    this.key = key;
    this.#name = name;
    this.limits = limits;
    this.budget = budget;
    this.chain = parent === null ? [this] : [this, ...parent.chain];
    this.limitsSize = limits.hasTokenLimits() || limits.costLimit !== null || (parent?.limitsSize ?? false);
    this.countsAhead = limits.countTokensBeforeRequest || (parent?.countsAhead ?? false);
  }

  /** Runs `check` on each account of the chain. Where several refuse, the outermost has the say. */
  enforce(check: (account: Account) => void): Refusal | null {
    for (let index = this.chain.length - 1; index >= 0; index--) {
      const account = this.chain[index]!;
      try {
        check(account);
      } catch (error) {
        return { error: error as Error, by: account };
      }
    }
    return null;
  }

  /** The all-or-none test for a batch of tool calls. */
  checkToolCalls(count: number): Refusal | null {
    return this.enforce(({ limits, used, runningToolCalls }) =>
      limits.checkBeforeToolCall({ toolCalls: used.toolCalls + runningToolCalls + count }),
    );
  }

  /** Keeps `reserve` from all work under the caps of the chain, or gives it back. */
  keepBack({ requests, inputTokens, outputTokens, costPicos }: Reserve, sign: 1 | -1): void {
    for (const { reserve } of this.chain) {
      reserve.requests += sign * requests;
      reserve.inputTokens += sign * inputTokens;
      reserve.outputTokens += sign * outputTokens;
      reserve.costPicos += BigInt(sign) * costPicos;
    }
  }

  /** The reserve of the whole tree of runs, which is kept from shared budgets. */
  get treeReserve(): Reserve {
    return this.chain.at(-1)!.reserve;
  }

  /** Whether a background response holds money, or room under a limit. */
  get awaitsBackground(): boolean {
    return this.used.heldPicos > 0n || this.inFlight.worstCases > this.inFlight.requests;
  }

  /** Whether the calls in flight could cross a token or cost limit by themselves. */
  isCrowded(): boolean {
    const { limits, used, inFlight } = this;
    if (inFlight.worstCases === 0) return false;
    const input = used.inputTokens + inFlight.inputTokens;
    const output = used.outputTokens + inFlight.outputTokens;
    return (
      input > (limits.inputTokensLimit ?? Infinity) ||
      output > (limits.outputTokensLimit ?? Infinity) ||
      input + output > (limits.totalTokensLimit ?? Infinity) ||
      (limits.costLimit !== null && used.spentPicos + inFlight.costPicos > limits.costLimit.picos)
    );
  }

  balance(limit: Money): Balance {
    return {
      key: this.key,
      name: this.#name,
      subject: null,
      limit,
      spent: Money.fromPicos(this.used.spentPicos),
      assumed: Money.fromPicos(this.used.assumedPicos + this.abandonedPicos),
      held: Money.fromPicos(this.used.heldPicos + this.heldPicos),
      resetsAt: null,
    };
  }

  noteSharedRoom(freePicos: bigint | null): void {
    this.#sharedLimitPicos = freePicos === null ? null : freePicos + this.#takenPicos();
  }

  remaining(): Remaining {
    const count = (left: (account: Account) => number) => {
      const least = Math.min(...this.chain.map(left));
      return least === Infinity ? null : Math.max(0, least);
    };
    const money = (amounts: (bigint | null)[]) => {
      const known = amounts.filter((picos) => picos !== null);
      if (known.length === 0) return null;
      const least = known.reduce((a, b) => (a < b ? a : b));
      return Money.fromPicos(least > 0n ? least : 0n);
    };
    const less = (limit: bigint | null | undefined, taken: bigint) => (limit == null ? null : limit - taken);
    return Object.freeze({
      requests: count(
        (a) =>
          (a.limits.requestLimit ?? Infinity) - a.used.requests - a.inFlight.requests - a.reserve.requests,
      ),
      toolCalls: count((a) => (a.limits.toolCallsLimit ?? Infinity) - a.used.toolCalls - a.runningToolCalls),
      inputTokens: count(
        (a) => (a.limits.inputTokensLimit ?? Infinity) - a.used.inputTokens - a.reserve.inputTokens,
      ),
      outputTokens: count(
        (a) => (a.limits.outputTokensLimit ?? Infinity) - a.used.outputTokens - a.reserve.outputTokens,
      ),
      totalTokens: count(
        (a) =>
          (a.limits.totalTokensLimit ?? Infinity) -
          a.used.totalTokens -
          a.reserve.inputTokens -
          a.reserve.outputTokens,
      ),
      cost: money(
        this.chain.map((a) => less(a.limits.costLimit?.picos, a.used.spentPicos + a.reserve.costPicos)),
      ),
      budget: money([
        less(this.#sharedLimitPicos, this.#takenPicos() + this.treeReserve.costPicos),
        ...this.chain.map((a) => less(a.budget?.picos, a.#takenPicos() + a.reserve.costPicos)),
      ]),
    });
  }

  #takenPicos(): bigint {
    const { spentPicos, assumedPicos, heldPicos } = this.used;
    return spentPicos + assumedPicos + heldPicos + this.heldPicos + this.abandonedPicos;
  }
}
