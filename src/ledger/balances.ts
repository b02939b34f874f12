import type { Balance, BudgetAlert } from "../budget/balance.ts";
import { Money } from "../usage/money.ts";
import type { Budget } from "./budget.ts";
import { ALL_TIME, type Period, QUARTER_HOUR } from "./calendar.ts";
import type { Row, Session } from "./database.ts";
import { type Amounts, amountsOf, type Entry, type Place } from "./entries.ts";
import { BALANCES } from "./schema.ts";

export type BalanceRow = readonly [id: string, spent: string, assumed: string, held: string, alerts: string];
const CHANGING_COLUMNS = Object.keys(BALANCES.columns).slice(1);
export const BALANCE_COLUMNS = Object.keys(BALANCES.columns).join();

/** One window and subject of a budget. */
export class Allowance implements Amounts {
  readonly budget: Budget;
  readonly window: Period;
  readonly subject: string | null;
  readonly key: string;
  spent = 0n;
  assumed = 0n;
  held = 0n;
  /** The amounts whose alert has fired, each with the write that fired it. */
  fired: Record<string, string> = {};
  stored: BalanceRow | null = null;

  constructor(budget: Budget, window: Period, subject: string | null) {
    this.budget = budget;
    this.window = window;
    this.subject = subject;
    this.key = budget.balanceKey(window, subject);
  }

  load(row: BalanceRow): this {
    this.stored = row;
    this.spent = BigInt(row[1]);
    this.assumed = BigInt(row[2]);
    this.held = BigInt(row[3]);
    this.fired = JSON.parse(row[4]);
    return this;
  }

  toRow(): BalanceRow {
    return [this.key, `${this.spent}`, `${this.assumed}`, `${this.held}`, JSON.stringify(this.fired)];
  }

  add({ spent, assumed, held }: Amounts, sign: bigint): void {
    this.spent += sign * spent;
    this.assumed += sign * assumed;
    this.held += sign * held;
  }

  toBalance(): Balance {
    return {
      key: this.key,
      name: this.budget.definition.name,
      subject: this.subject,
      limit: this.budget.definition.limit,
      spent: Money.fromPicos(this.spent),
      assumed: Money.fromPicos(this.assumed),
      held: Money.fromPicos(this.held),
      resetsAt: this.window === ALL_TIME ? null : new Date(this.window.end),
    };
  }

  reachedAlerts(): Budget["alerts"] {
    return this.budget.alerts.filter(({ picos }) => this.spent + this.assumed >= picos);
  }
}

/** The balances that one transaction reads and changes. */
export class Balances {
  readonly budgets: readonly Budget[];
  readonly #accounts = new Map<string, Allowance>();
  #unread: Allowance[] = [];
  readonly #announced = new Set<string>();
  #latest: { tags: string; quarter: number; accounts: Allowance[] } | null = null;

  constructor(budgets: readonly Budget[]) {
    this.budgets = budgets;
  }

  covering(place: Place): readonly Allowance[] {
    const quarter = Math.floor(place.at / QUARTER_HOUR);
    if (this.#latest?.quarter === quarter && this.#latest.tags === place.tags) return this.#latest.accounts;
    const accounts: Allowance[] = [];
    for (const budget of this.budgets) {
      if (!budget.covers(place)) continue;
      accounts.push(this.account(budget, budget.windowAt(place.at), budget.subjectOf(place)));
    }
    this.#latest = { tags: place.tags, quarter, accounts };
    return accounts;
  }

  account(budget: Budget, window: Period, subject: string | null): Allowance {
    let account = this.#accounts.get(budget.balanceKey(window, subject));
    if (account === undefined) {
      account = new Allowance(budget, window, subject);
      this.#accounts.set(account.key, account);
      this.#unread.push(account);
    }
    return account;
  }

  /** Reads and locks the balances of `places`. It must come before any change to them. */
  async lock(session: Session, places: Iterable<Place>): Promise<void> {
    if (this.budgets.length === 0) return;
    for (const place of places) this.covering(place);
    const keys = this.#unread.map(({ key }) => key);
    this.#unread = [];
    for (const row of await session.lock<BalanceRow>(BALANCES, BALANCE_COLUMNS, keys)) {
      this.#accounts.get(row[0])!.load(row);
    }
  }

  add(entry: Entry, sign: bigint): void {
    if (this.budgets.length === 0) return;
    const amounts = amountsOf(entry);
    for (const account of this.covering(entry.owner)) account.add(amounts, sign);
  }

  /**
   * Fires the thresholds that `places` have reached. `writeId` is the same when a write is tried again, so an
   * alert is not lost with the answer to its commit.
   */
  fireAlerts(places: readonly Place[], writeId: string): BudgetAlert[] {
    const alerts: BudgetAlert[] = [];
    if (!this.budgets.some((budget) => budget.alerts.length > 0)) return alerts;
    for (const account of places.flatMap((place) => this.covering(place))) {
      for (const { threshold, picos } of account.reachedAlerts()) {
        const name = `${account.key}\n${threshold}`;
        if ((account.fired[`${picos}`] ??= writeId) !== writeId || this.#announced.has(name)) continue;
        this.#announced.add(name);
        const { key: _key, ...balance } = account.toBalance();
        alerts.push({ ...balance, threshold });
      }
    }
    return alerts;
  }

  save(session: Session): void {
    const added: Row[] = [];
    const changed: Row[] = [];
    for (const account of this.#accounts.values()) {
      const { stored } = account;
      const row = account.toRow();
      if (stored === null) added.push(row);
      else if (row.some((value, index) => value !== stored[index])) changed.push([...row.slice(1), row[0]]);
    }
    session.insert(BALANCES, added);
    session.update(BALANCES, CHANGING_COLUMNS, changed);
  }
}
