import { checkLabel, checkOptionNames, invalidArgument } from "../usage/arguments.ts";
import { divideHalfEven, parseDecimal } from "../usage/decimal.ts";
import { type Amount, checkAmount, type Money } from "../usage/money.ts";
import { checkTags, type Tags } from "../usage/tags.ts";
import { type BudgetWindow, type Calendar, calendarOf, type Period, WINDOWS } from "./calendar.ts";
import type { Place } from "./entries.ts";
import { tagIn, tagNeedles } from "./tag-text.ts";

export interface BudgetInit {
  readonly name: string;
  readonly limit: Amount;
  readonly window: BudgetWindow;
  /** Whose calendar the window follows. UTC by default. */
  readonly timeZone?: string;
  /** A tag whose every value gets its own allowance. Calls without the tag share one. */
  readonly per?: string | null;
  /** Only calls with all of these tags count. */
  readonly where?: Tags;
  /** Fractions of the limit, such as `[0.5, 0.9]`. */
  readonly alertAt?: number | readonly number[];
}

export interface BudgetDefinition extends Required<BudgetInit> {
  readonly limit: Money;
  readonly alertAt: readonly number[];
}

const FIELDS = ["name", "limit", "window", "timeZone", "per", "where", "alertAt"];

function checkThresholds(alertAt: unknown): number[] {
  const thresholds = [...new Set<unknown>([alertAt ?? []].flat())].map((threshold) => {
    if (typeof threshold === "number" && threshold > 0 && threshold <= 1) return threshold;
    throw invalidArgument("alertAt", "fractions of the limit, above 0 and at most 1", threshold);
  });
  return thresholds.sort((a, b) => a - b);
}

/** A shared budget, and how it sorts calls into balances. */
export class Budget {
  readonly definition: BudgetDefinition;
  readonly calendar: Calendar;
  /** Each threshold with the amount that reaches it. */
  readonly alerts: readonly { readonly threshold: number; readonly picos: bigint }[];
  readonly #needles: readonly string[];
  #latest: Period = { start: 0, end: 0 };

  constructor(init: BudgetInit) {
    checkOptionNames(init, FIELDS, "The budget");
    const name = checkLabel(init.name, "name");
    const limit = checkAmount(init.limit, "limit");
    const { window, timeZone = "UTC" } = init;
    if (!WINDOWS.includes(window)) throw invalidArgument("window", `one of ${WINDOWS.join(", ")}`, window);
    this.calendar = calendarOf(timeZone);
    const per = init.per == null ? null : checkLabel(init.per, "per");
    const where = checkTags(init.where, "where");
    const alertAt = Object.freeze(checkThresholds(init.alertAt));
    this.definition = Object.freeze({ name, limit, window, timeZone, per, where, alertAt });
    this.#needles = tagNeedles(where);
    this.alerts = alertAt.map((threshold) => {
      const { digits, scale } = parseDecimal(threshold)!;
      return { threshold, picos: divideHalfEven(limit.picos * digits, 10n ** BigInt(scale)) };
    });
  }

  /** Whether both sort every call alike, so that the balances of one serve the other. */
  hasShapeOf(other: Budget): boolean {
    const shape = ({ definition: { window, timeZone, per, where } }: Budget) =>
      JSON.stringify([window, timeZone, per, tagNeedles(where).sort()]);
    return shape(this) === shape(other);
  }

  covers({ tags }: Place): boolean {
    return this.#needles.every((needle) => tags.includes(needle));
  }

  subjectOf({ tags }: Place): string | null {
    return this.definition.per === null ? null : tagIn(tags, this.definition.per);
  }

  windowAt(at: number): Period {
    if (at < this.#latest.start || at >= this.#latest.end) {
      this.#latest = this.calendar.windowAt(this.definition.window, at);
    }
    return this.#latest;
  }

  /** The keys of one budget, and of one of its windows, share a prefix that ends in a line break. */
  balanceKey(window: Period, subject: string | null): string {
    return `${this.definition.name}\n${window.start}\n${subject ?? ""}`;
  }
}
