import { checkCount, invalidArgument, isLabel } from "../usage/arguments.ts";
import { Money } from "../usage/money.ts";
import type { RunUsageSummary } from "../usage/summary.ts";
import { type Calendar, DAY, dateOf } from "./calendar.ts";
import type { Dialect, Session, Value } from "./database.ts";
import {
  checkFilter,
  checkPageSize,
  entryCondition,
  namesModel,
  narrowings,
  type RecordFilter,
  runCondition,
  type Selection,
  scopeCondition,
} from "./filter.ts";
import { NOTES, RECORDS, ROLLUPS, SCOPES } from "./schema.ts";
import type { Sums } from "./sums.ts";
import { regroup, sumOf, Totals } from "./totals.ts";

const GROUPINGS = ["model", "provider", "day", "run", "agent"] as const;
/** `run` is the top-level run, with its descendants. `agent` is the name of a record's own run. */
export type ReportGrouping = (typeof GROUPINGS)[number] | `tag:${string}`;

export interface ReportQuery extends RecordFilter {
  readonly by?: ReportGrouping;
  /** The most rows to return. The total always covers them all. */
  readonly limit?: number;
  readonly offset?: number;
}

export interface ReportRow extends RunUsageSummary {
  /** Null for the records that have no such model, provider, name or tag. */
  readonly key: string | null;
}

export interface Report {
  readonly total: RunUsageSummary;
  /** Dearest first, and days in order. Empty without `by`. */
  readonly rows: readonly ReportRow[];
  /** How many rows there are before `limit` and `offset`. */
  readonly rowCount: number;
}

export interface UnpricedModel {
  /** `provider` where it is a receipt's product, which no price can help. */
  readonly kind: "model" | "provider";
  readonly provider: string | null;
  readonly model: string | null;
  /** Its records whose cost is unknown, in whole or in part. */
  readonly unknownCostRecords: number;
  /** Its requests whose final usage was never seen. A price cannot complete those. */
  readonly incompleteRequests: number;
}

export interface Overview {
  readonly total: RunUsageSummary;
  /** The top-level runs that `listRuns` gives for the same filter. */
  readonly runs: number;
  /** Over those that have ended. */
  readonly averageRunMs: number | null;
  /** What cache reads saved, less the premium of cache writes. An estimate from the catalog's rates. */
  readonly cacheSavings: Money;
  /** Those with unknown costs or incomplete requests, most records first. */
  readonly unpricedModels: readonly UnpricedModel[];
  /** In the whole ledger, whatever the filter. */
  readonly tagNames: readonly string[];
}

function checkGrouping(by: unknown): void {
  if (GROUPINGS.some((known) => known === by)) return;
  if (typeof by === "string" && by.startsWith("tag:") && isLabel(by.slice(4))) return;
  throw invalidArgument("by", `one of ${GROUPINGS.join(", ")} or tag:NAME`, by);
}

function modelIn(key: Value): { provider: string | null; model: string | null } {
  const [provider, model] = String(key).split("\t");
  return { provider: provider || null, model: model || null };
}

type Group = readonly [key: Value, sums: Sums];

function byKey([a]: Group, [b]: Group): number {
  return a === null ? 1 : b === null || a < b ? -1 : 1;
}

/** Unknown comes after free. */
function dearestFirst(a: Group, b: Group): number {
  const rank = ([, sums]: Group) => (sums.costedRecords === 0 ? -1n : sums.spentPicos);
  return Number(rank(b) - rank(a)) || byKey(a, b);
}

function rowsOf(groups: readonly Group[]): ReportRow[] {
  return groups.map(([key, sums]) => ({ key: key as string | null, ...sums.summary() }));
}

async function groupsBy(totals: Totals, by: ReportGrouping, selection: Selection, calendar: Calendar) {
  if (by === "model" || by === "provider") {
    return regroup(await totals.by("model", selection), (key) => modelIn(key)[by]);
  }
  if (by !== "day") return totals.by(by, selection);
  return regroup(await totals.byDay(selection, calendar), (day) => dateOf(Number(day)));
}

/** One page of runs, picked in SQL, since there can be nearly as many runs as records. */
async function dearestRuns(
  session: Session,
  dialect: Dialect,
  selection: Selection,
  limit: number,
  offset: number,
) {
  const entries = entryCondition(dialect, selection);
  const scopes = scopeCondition(dialect, selection).and(namesModel(selection) ? "FALSE" : "tool_calls > 0");
  const runs = `FROM (
    SELECT root_run, cost_high, cost_low FROM ${RECORDS.name} WHERE ${entries.sql}
    UNION ALL SELECT root_run, NULL, NULL FROM ${NOTES.name} WHERE body IS NOT NULL AND ${entries.sql}
    UNION ALL SELECT root_run, NULL, NULL FROM ${SCOPES.name} WHERE ${scopes.sql}) AS costs`;
  const parameters = [...entries.parameters, ...entries.parameters, ...scopes.parameters];
  const low = "CAST(sum(cost_low) AS BIGINT)";
  const page = await session.query<[string]>(
    `SELECT root_run ${runs} GROUP BY root_run
      ORDER BY sum(cost_high) + ${low} / 1000000000 DESC NULLS LAST, ${low} % 1000000000 DESC, root_run
      LIMIT ? OFFSET ?`,
    [...parameters, limit, offset],
  );
  const [count] = await session.query<[number]>(`SELECT count(DISTINCT root_run) ${runs}`, parameters);
  return { runs: page.flat(), rowCount: count![0] };
}

export async function report(session: Session, dialect: Dialect, query: ReportQuery): Promise<Report> {
  const { calendar, ...selection } = checkFilter(query, "by", "limit", "offset");
  const limit = checkPageSize(query.limit, Number.POSITIVE_INFINITY);
  const offset = checkCount(query.offset ?? 0, "offset");
  const { by } = query;
  const totals = new Totals(session, dialect);
  if (by === undefined) return { total: (await totals.of(selection)).summary(), rows: [], rowCount: 0 };
  checkGrouping(by);
  if (by === "run" && Number.isFinite(limit)) {
    const { runs, rowCount } = await dearestRuns(session, dialect, selection, limit, offset);
    const page = [...(await totals.by("run", { ...selection, runs }))].sort(dearestFirst);
    return { total: (await totals.of(selection)).summary(), rows: rowsOf(page), rowCount };
  }
  const groups = await groupsBy(totals, by, selection, calendar);
  // Tool calls belong to a run, so no model's row has them.
  const total = by === "model" || by === "provider" ? await totals.of(selection) : sumOf(groups);
  const used = [...groups].filter(([, sums]) => sums.isUsed).sort(by === "day" ? byKey : dearestFirst);
  return { total: total.summary(), rows: rowsOf(used.slice(offset, offset + limit)), rowCount: used.length };
}

/** Steps from one name to the next in the index, so that a tag's many values are never read. */
async function tagNames(session: Session): Promise<string[]> {
  const next = (after: string) =>
    `(SELECT min(facet) FROM ${ROLLUPS.name} WHERE span = ${DAY} AND facet > ${after} AND facet < 'tag;')`;
  const rows = await session.query<[string]>(
    `WITH RECURSIVE found (name) AS (
      SELECT ${next("'tag:'")} UNION ALL SELECT ${next("name")} FROM found WHERE name IS NOT NULL)
    SELECT substr(name, 5) FROM found WHERE name IS NOT NULL`,
  );
  return rows.flat();
}

async function countRuns(session: Session, dialect: Dialect, selection: Selection) {
  const { sql, parameters } = runCondition(dialect, selection);
  const [row] = await session.query<[number, number, Value]>(
    `SELECT count(*), count(ended_at), sum(ended_at - at) FROM ${SCOPES.name} AS run WHERE ${sql}`,
    parameters,
  );
  return { runs: row![0], endedRuns: row![1], runMilliseconds: Number(row![2]) };
}

export async function overview(session: Session, dialect: Dialect, filter: RecordFilter): Promise<Overview> {
  const selection = checkFilter(filter);
  const totals = new Totals(session, dialect);
  const total = await totals.of(selection);
  const { runs, endedRuns, runMilliseconds } =
    narrowings(selection) === 0 ? total : await countRuns(session, dialect, selection);
  const gaps = (sums: Sums) => Math.max(sums.unknownCostRecords, sums.incompleteRequests);
  const models = gaps(total) === 0 ? [] : [...(await totals.by("model", selection))];
  return {
    total: total.summary(),
    runs,
    averageRunMs: endedRuns === 0 ? null : runMilliseconds / endedRuns,
    cacheSavings: Money.fromPicos(total.savedPicos),
    unpricedModels: models
      .filter(([, sums]) => gaps(sums) > 0)
      .sort((a, b) => gaps(b[1]) - gaps(a[1]) || byKey(a, b))
      .map(([key, { requests, unknownCostRecords, incompleteRequests }]) => ({
        kind: requests > 0 ? "model" : "provider",
        ...modelIn(key),
        unknownCostRecords,
        incompleteRequests,
      })),
    tagNames: await tagNames(session),
  };
}
