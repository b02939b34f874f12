import type { Money } from "../usage/money.ts";

/** Where one allowance stands: a run's budget, or one window and subject of a shared budget. */
export interface Balance {
  /** The same for all calls that draw on this allowance. */
  readonly key: string;
  readonly name: string;
  /** The value of the budget's `per` tag. Null without `per`, and for calls without the tag. */
  readonly subject: string | null;
  readonly limit: Money;
  readonly spent: Money;
  readonly assumed: Money;
  readonly held: Money;
  /** Null when it never resets. */
  readonly resetsAt: Date | null;
}

/** A shared budget's spent and assumed amounts have reached a fraction of its limit. */
export interface BudgetAlert extends Omit<Balance, "key"> {
  readonly threshold: number;
}
