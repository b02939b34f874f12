import { addDetails } from "../usage/details.ts";
import { type Calendar, type Period, QUARTER_HOUR } from "./calendar.ts";
import type { Dialect, Row, Session, Table, Value } from "./database.ts";
import {
  Condition,
  entryCondition,
  namesModel,
  narrowings,
  type Selection,
  scopeCondition,
} from "./filter.ts";
import { type Facet, spansOf } from "./rollups.ts";
import { NOTES, RECORDS, ROLLUP_DETAILS, ROLLUPS, SCOPES } from "./schema.ts";
import { MONEY_COLUMNS, SUM_COLUMNS, Sums, sumsAt } from "./sums.ts";
import { tagExpression } from "./tag-text.ts";

/** The key of `quarter` is the number of a quarter of an hour, and that of `model` is as in its facet. */
type Grouping = Facet | "quarter" | "run" | "scope";
type Groups = Map<Value, Sums>;

interface Fragment {
  readonly sql: string;
  readonly parameters: Row;
}

/** What a table adds to each sum. It adds nothing to one that it leaves out. */
type Terms = Readonly<Record<string, string>>;

const summed = (columns: readonly string[]): Terms =>
  Object.fromEntries(columns.map((name) => [name, `sum(${name})`]));

const ROLLUP_TERMS = summed(SUM_COLUMNS);
const RECORD_TERMS: Terms = {
  ...summed(SUM_COLUMNS.filter((column) => column in RECORDS.columns)),
  provider_receipts: "count(*) - sum(requests)",
  costed_records: "count(cost_high)",
};
const PENDING_TERMS: Terms = {
  requests: "count(*)",
  unknown_cost_records: "count(*)",
  incomplete_requests: "count(*)",
};
const SCOPE_TERMS: Terms = {
  tool_calls: "sum(tool_calls)",
  runs: "sum(starts_run)",
  ended_runs: "count(nullif(starts_run, 0) * ended_at)",
  run_milliseconds: "sum(starts_run * (ended_at - at))",
};

/** The rollups that a query can read. */
interface Source {
  readonly facet: Facet;
  readonly spans: readonly number[];
  readonly values: Condition;
}

/** Null when the selection and the grouping, between them, need more than one facet. */
function sourceOf({ position }: Dialect, selection: Selection, grouping: Facet): Source | null {
  const { where, agent, provider, model } = selection;
  const facets = new Set<Facet>(grouping === "total" ? [] : [grouping]);
  const values = new Condition();
  const narrow = (facet: Facet, sql: string, parameter: string) => {
    facets.add(facet);
    values.and(sql, parameter);
  };
  for (const [name, value] of Object.entries(where)) narrow(`tag:${name}`, "value = ?", value);
  if (agent !== undefined) narrow("agent", "value = ?", agent ?? "");
  if (provider !== undefined) narrow("model", `${position}(value, ?) = 1`, `${provider ?? ""}\t`);
  if (model !== undefined) narrow("model", `${position}(value || '\n', ?) > 0`, `\t${model ?? ""}\n`);
  const [facet = "total"] = facets;
  return facets.size > 1 ? null : { facet, spans: spansOf(facet), values };
}

/** Sums in SQL: whole buckets of time from the rollups where one serves, and the rest from the rows. */
export class Totals {
  readonly #session: Session;
  readonly #dialect: Dialect;

  constructor(session: Session, dialect: Dialect) {
    this.#session = session;
    this.#dialect = dialect;
  }

  async of(selection: Selection): Promise<Sums> {
    return (await this.by("total", selection)).get(null) ?? new Sums();
  }

  async by(grouping: Exclude<Grouping, "quarter">, selection: Selection): Promise<Groups> {
    if (grouping === "run" || grouping === "scope") return this.#collect(selection, grouping, null);
    const source = sourceOf(this.#dialect, selection, grouping);
    const groups = await this.#collect(selection, grouping, source);
    if (!grouping.startsWith("tag:") || narrowings(selection) > 0) return groups;
    // A tag's rollups know only the records that have it.
    groups.delete(null);
    return groups.set(null, (await this.of(selection)).without(sumOf(groups)));
  }

  /** By the number of the day. */
  async byDay(selection: Selection, calendar: Calendar): Promise<Groups> {
    const source = sourceOf(this.#dialect, selection, "total");
    const span = source?.spans.at(-1) ?? QUARTER_HOUR;
    const startOf = (quarter: Value) => Number(quarter) * QUARTER_HOUR;
    const straddlesMidnight = (quarter: Value) =>
      startOf(quarter) % span === 0 &&
      calendar.dayOf(startOf(quarter)) !== calendar.dayOf(startOf(quarter) + span - 1);
    let quarters = await this.#collect(selection, "quarter", source && { ...source, spans: [span] });
    if ([...quarters.keys()].some(straddlesMidnight))
      quarters = await this.#collect(selection, "quarter", null);
    return regroup(quarters, (quarter) => calendar.dayOf(startOf(quarter)));
  }

  async #collect(selection: Selection, grouping: Grouping, source: Source | null): Promise<Groups> {
    const groups: Groups = new Map();
    const queries: Promise<void>[] = [];
    const cover = (period: Period, [span, ...shorter]: readonly number[]): void => {
      if (period.start >= period.end) return;
      if (span === undefined) {
        queries.push(...this.#addRows(groups, grouping, { ...selection, period }));
        return;
      }
      const first = Math.ceil(period.start / span);
      const next = Math.floor(period.end / span);
      if (first >= next) return cover(period, shorter);
      const { facet, values } = source!;
      const buckets = new Condition()
        .and("span = ? AND facet = ? AND bucket >= ? AND bucket < ?", span, facet, first, next)
        .and(values.sql, ...values.parameters);
      queries.push(...this.#addRollups(groups, grouping, buckets));
      cover({ start: period.start, end: first * span }, shorter);
      cover({ start: next * span, end: period.end }, shorter);
    };
    cover(selection.period, source?.spans ?? []);
    const pending = entryCondition(this.#dialect, selection).and("body IS NOT NULL");
    queries.push(this.#addSums(groups, NOTES, PENDING_TERMS, this.#keyOf(grouping), pending));
    await Promise.all(queries);
    return groups;
  }

  #addRollups(groups: Groups, grouping: Grouping, buckets: Condition): Promise<void>[] {
    const sql =
      grouping === "total"
        ? "NULL"
        : grouping === "quarter"
          ? `bucket * span / ${QUARTER_HOUR}`
          : "nullif(value, '')";
    const key = { sql, parameters: [] };
    return [
      this.#addSums(groups, ROLLUPS, ROLLUP_TERMS, key, buckets),
      this.#addDetails(groups, key, `name, sum(total) FROM ${ROLLUP_DETAILS.name} WHERE`, buckets),
    ];
  }

  #addRows(groups: Groups, grouping: Grouping, selection: Selection): Promise<void>[] {
    const dialect = this.#dialect;
    const key = this.#keyOf(grouping);
    const records = entryCondition(dialect, selection);
    const details = `detail.key, sum(CAST(detail.value AS BIGINT))
      FROM ${RECORDS.name}, ${dialect.members("details")} AS detail WHERE details IS NOT NULL AND`;
    const queries = [
      this.#addSums(groups, RECORDS, RECORD_TERMS, key, records),
      this.#addDetails(groups, key, details, records),
    ];
    if (grouping === "model" || namesModel(selection)) return queries;
    const scopeKey = grouping === "scope" ? { sql: "id", parameters: [] } : key;
    const scopes = scopeCondition(dialect, selection);
    // Runs are counted only for the overview, which reads the plain total of everything in a period.
    if (grouping !== "total" || narrowings(selection) > 0) scopes.and("tool_calls > 0");
    return [...queries, this.#addSums(groups, SCOPES, SCOPE_TERMS, scopeKey, scopes)];
  }

  #keyOf(grouping: Grouping): Fragment {
    if (grouping.startsWith("tag:")) return tagExpression(this.#dialect, grouping.slice(4));
    return { sql: ROW_KEYS[grouping as keyof typeof ROW_KEYS], parameters: [] };
  }

  async #addSums(
    groups: Groups,
    table: Table,
    terms: Terms,
    key: Fragment,
    condition: Fragment,
  ): Promise<void> {
    // Money comes back as text, since a sum of its low parts can pass what a number holds.
    const sums = SUM_COLUMNS.map((column) =>
      MONEY_COLUMNS.includes(column) && column in terms
        ? `CAST(${terms[column]} AS TEXT)`
        : (terms[column] ?? "0"),
    );
    const grouped = key.sql === "NULL" ? "" : "GROUP BY 1";
    const sql = `SELECT ${key.sql}, ${sums.join()} FROM ${table.name} WHERE ${condition.sql} ${grouped}`;
    for (const row of await this.#session.query(sql, [...key.parameters, ...condition.parameters])) {
      sumsAt(groups, row[0] ?? null).addRow(row, 1);
    }
  }

  async #addDetails(groups: Groups, key: Fragment, source: string, condition: Fragment): Promise<void> {
    const rows = await this.#session.query<[Value, string, Value]>(
      `SELECT ${key.sql}, ${source} ${condition.sql} GROUP BY 1, 2`,
      [...key.parameters, ...condition.parameters],
    );
    for (const [group, name, total] of rows)
      addDetails(sumsAt(groups, group).details, { [name]: Number(total) }, 1);
  }
}

const ROW_KEYS = {
  total: "NULL",
  quarter: `at / ${QUARTER_HOUR}`,
  model: "coalesce(provider, '') || '\t' || coalesce(model, '')",
  agent: "agent",
  run: "root_run",
  scope: "scope",
};

export function sumOf(groups: Groups): Sums {
  const total = new Sums();
  for (const sums of groups.values()) total.merge(sums);
  return total;
}

export function regroup(groups: Groups, keyOf: (key: Value) => Value): Groups {
  const merged: Groups = new Map();
  for (const [key, sums] of groups) sumsAt(merged, keyOf(key)).merge(sums);
  return merged;
}
