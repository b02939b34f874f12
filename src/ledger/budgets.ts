import type { Balance } from "../budget/balance.ts";
import { checkLabel, checkOptionNames } from "../usage/arguments.ts";
import { RunmeterError } from "../usage/errors.ts";
import { newId } from "../usage/ids.ts";
import { Money } from "../usage/money.ts";
import { Allowance, BALANCE_COLUMNS, type BalanceRow, Balances } from "./balances.ts";
import type { Budget, BudgetDefinition } from "./budget.ts";
import { ALL_TIME, instantOf, type Moment, type Period } from "./calendar.ts";
import { type Changes, readBudgets } from "./changes.ts";
import type { Dialect, Session, Value } from "./database.ts";
import { amountsOf, type Entry, NOTE_COLUMNS, type NoteRow, noteFrom } from "./entries.ts";
import { Condition, checkPageSize, entryCondition } from "./filter.ts";
import { selectRecords } from "./resuming.ts";
import { BALANCES, BUDGETS, NOTES, RECORDS, STATE } from "./schema.ts";
import { forgiven } from "./settlement.ts";
import { joinParts } from "./sums.ts";
import { tagExpression } from "./tag-text.ts";

export interface BalanceQuery {
  /** Picks the window. Now by default. */
  readonly at?: Moment;
  /** Only this value of the `per` tag. Null is the calls without it. */
  readonly subject?: string | null;
}

export interface BudgetQuery extends BalanceQuery {
  /** Only this budget. */
  readonly name?: string;
  /** The most balances to give for each budget. 100 by default. */
  readonly limit?: number;
}

export interface BudgetStatus extends BudgetDefinition {
  /** Null when it never resets. */
  readonly resetsAt: Date | null;
  /** Dearest first. A budget without `per` has exactly one. */
  readonly balances: readonly Balance[];
  /** How many balances there are before `limit`. */
  readonly balanceCount: number;
}

/** A prefix ends in a line break, and a vertical tab is the next character. */
function keysUnder(prefix: string): Condition {
  return new Condition().and("id >= ? AND id < ?", prefix, `${prefix.slice(0, -1)}\v`);
}

function windowOf(budget: Budget, { at = Date.now(), subject }: BalanceQuery): Period {
  if (subject != null) checkLabel(subject, "subject");
  return budget.windowAt(instantOf(at, "at", budget.calendar, "start"));
}

/** The notes and records of one window that have something held or assumed. */
async function unsettledIn(
  session: Session,
  dialect: Dialect,
  budget: Budget,
  period: Period,
): Promise<Entry[]> {
  const { sql, parameters } = entryCondition(dialect, { period, where: budget.definition.where });
  const notes = await session.query<NoteRow>(
    `SELECT ${NOTE_COLUMNS} FROM ${NOTES.name} WHERE ${sql}`,
    parameters,
  );
  return [...notes.map(noteFrom), ...(await selectRecords(session, `unsettled = 1 AND ${sql}`, parameters))];
}

/** Every window is filled, not only today's: a late settlement, an import or a meter's clock can reach any. */
async function fillBalances(session: Session, dialect: Dialect, budget: Budget): Promise<void> {
  const { per, where } = budget.definition;
  const subject = per === null ? { sql: "NULL", parameters: [] } : tagExpression(dialect, per);
  for (let from = ALL_TIME.start; ; ) {
    const [next] = await session.query<[number | null]>(
      `SELECT min(at) FROM (SELECT min(at) AS at FROM ${RECORDS.name} WHERE at >= ?
        UNION ALL SELECT min(at) FROM ${NOTES.name} WHERE at >= ?) AS firsts`,
      [from, from],
    );
    if (next![0] === null) return;
    const period = budget.windowAt(next![0]);
    const condition = entryCondition(dialect, { period, where });
    const spending = await session.query<[string | null, Value, Value]>(
      `SELECT ${subject.sql}, CAST(sum(cost_high) AS TEXT), CAST(sum(cost_low) AS TEXT)
        FROM ${RECORDS.name} WHERE unsettled = 0 AND ${condition.sql} GROUP BY 1`,
      [...subject.parameters, ...condition.parameters],
    );
    const balances = new Balances([budget]);
    for (const [value, high, low] of spending)
      balances.account(budget, period, value).spent = joinParts(high, low);
    for (const entry of await unsettledIn(session, dialect, budget, period)) balances.add(entry, 1n);
    balances.save(session);
    from = period.end;
  }
}

/** Stores `budget` under `name`, or with null removes it. It tells whether there was one before. */
export async function replaceBudget(
  session: Session,
  dialect: Dialect,
  name: string,
  budget: Budget | null,
): Promise<boolean> {
  const before = (await readBudgets(session)).find(({ definition }) => definition.name === name);
  session.delete(BUDGETS, [name]);
  session.run(`UPDATE ${STATE.name} SET budgets_revision = ?`, [newId("b")]);
  if (budget !== null) session.insert(BUDGETS, [[name, JSON.stringify(budget.definition)]]);
  if (before !== undefined && budget?.hasShapeOf(before)) return true;
  const { sql, parameters } = keysUnder(`${name}\n`);
  session.run(`DELETE FROM ${BALANCES.name} WHERE ${sql}`, parameters);
  if (budget !== null) await fillBalances(session, dialect, budget);
  return before !== undefined;
}

async function statusOf(session: Session, budget: Budget, query: BudgetQuery): Promise<BudgetStatus> {
  const window = windowOf(budget, query);
  const subject = budget.definition.per === null ? null : query.subject;
  const unused = new Allowance(budget, window, subject ?? null).toBalance();
  const prefix = budget.balanceKey(window, null);
  const { sql, parameters } =
    subject === undefined ? keysUnder(prefix) : new Condition().and("id = ?", unused.key);
  const used = `FROM ${BALANCES.name} WHERE ${sql} AND (spent <> '0' OR assumed <> '0' OR held <> '0')`;
  const rows = await session.query<BalanceRow>(
    `SELECT ${BALANCE_COLUMNS} ${used}
      ORDER BY CAST(spent AS NUMERIC) + CAST(assumed AS NUMERIC) DESC, CAST(held AS NUMERIC) DESC, id LIMIT ?`,
    [...parameters, checkPageSize(query.limit, 100)],
  );
  const [count] = await session.query<[number]>(`SELECT count(*) ${used}`, parameters);
  const balances = rows.map((row) =>
    new Allowance(budget, window, row[0].slice(prefix.length) || null).load(row).toBalance(),
  );
  if (subject !== undefined && balances.length === 0) balances.push(unused);
  const balanceCount = Math.max(count![0], balances.length);
  return { ...budget.definition, resetsAt: unused.resetsAt, balances, balanceCount };
}

export async function listBudgets(session: Session, query: BudgetQuery): Promise<BudgetStatus[]> {
  checkOptionNames(query, ["at", "name", "subject", "limit"], "The query");
  const statuses: BudgetStatus[] = [];
  for (const budget of await readBudgets(session)) {
    if (query.name !== undefined && budget.definition.name !== query.name) continue;
    statuses.push(await statusOf(session, budget, query));
  }
  return statuses;
}

export async function releaseAssumed(
  changes: Changes,
  dialect: Dialect,
  name: string,
  query: BalanceQuery,
): Promise<Money> {
  checkOptionNames(query, ["at", "subject"], "The query");
  await changes.lock({});
  const budget = changes.balances.budgets.find(({ definition }) => definition.name === name);
  if (budget === undefined) {
    throw new RunmeterError("invalid_argument", `There is no budget named ${JSON.stringify(name)}`);
  }
  const found = (await unsettledIn(changes.session, dialect, budget, windowOf(budget, query)))
    .filter(({ expiresAt }) => expiresAt === null)
    .filter(({ owner }) => query.subject === undefined || budget.subjectOf(owner) === query.subject);
  let released = 0n;
  for (const entry of await changes.lockFound(found.map(({ id, owner }) => [id, owner.scope]))) {
    const { assumed } = amountsOf(entry);
    if (assumed === 0n) continue;
    released += assumed;
    changes.set(entry.id, entry.kind === "note" ? null : forgiven(entry));
  }
  return Money.fromPicos(released);
}
