import type { Report, ReportRow } from "../../../ledger/reports.ts";
import { type Json, type Usage, useApi } from "../lib/api.ts";
import { type Dimension, dimensionOf, filteredBy, useFilter } from "../lib/filters.ts";
import { count, percent } from "../lib/format.ts";
import { hereWith, Link, navigate, useUrl } from "../lib/router.tsx";
import { Select } from "../parts/form.tsx";
import { Pager, usePage } from "../parts/pager.tsx";
import { Loaded } from "../parts/states.tsx";
import { Cost, TokensOf } from "../parts/values.tsx";
import { DimensionOptions } from "./filter-bar.tsx";
import { CacheRate } from "./stats.tsx";

function Share({ part, whole }: { part: string | null; whole: string | null }) {
  if (part === null || whole === "0") return null;
  const share = Number(part) / Number(whole);
  return (
    <span className="share">
      <span className="bar">
        <i className="series-1" style={{ width: `${share * 100}%` }} />
      </span>
      {percent(share)}
    </span>
  );
}

function Row({ row, total, dimension }: { row: Json<ReportRow>; total: Usage; dimension: Dimension }) {
  const name = row.key ?? <span className="muted">No {dimension.label}</span>;
  return (
    <tr>
      <th scope="row">
        {row.key === null && dimension.isTag ? (
          name
        ) : (
          <Link className="row-link" to={filteredBy({ [dimension.field]: row.key ?? "" })}>
            {name}
          </Link>
        )}
      </th>
      <td className="wide-only">
        <Share part={row.cost} whole={total.cost} />
      </td>
      <td className="number">{count(row.requests)}</td>
      <td className="number wide-only">
        <TokensOf usage={row} kind="input" />
      </td>
      <td className="number wide-only">
        <TokensOf usage={row} kind="output" />
      </td>
      <td className="number wide-only">
        <CacheRate usage={row} />
      </td>
      <td className="number strong">
        <Cost usage={row} />
      </td>
    </tr>
  );
}

export function Breakdown() {
  const dimension = dimensionOf(useUrl().searchParams.get("by") ?? "model");
  const page = usePage(10);
  const report = useApi<Report>("/report", { ...useFilter().query, ...page, by: dimension.by });
  return (
    <section className="card" aria-labelledby="breakdown">
      <div className="card-head">
        <h2 id="breakdown" className="grow">
          Breakdown
        </h2>
        <label htmlFor="by" className="muted small">
          Group by
        </label>
        <Select
          id="by"
          value={dimension.by}
          onChange={(event) => navigate(hereWith({ by: event.target.value, page: undefined }))}
        >
          <DimensionOptions />
        </Select>
      </div>
      <Loaded from={report}>
        {({ rows, rowCount, total }) => (
          <div>
            <div className="scroller">
              <table>
                <thead>
                  <tr>
                    <th className={dimension.isTag ? undefined : "capital"}>{dimension.label}</th>
                    <th className="wide-only">Share of spend</th>
                    <th className="number">Requests</th>
                    <th className="number wide-only">Input</th>
                    <th className="number wide-only">Output</th>
                    <th className="number wide-only">Cache rate</th>
                    <th className="number">Spend</th>
                  </tr>
                </thead>
                <tbody>
                  {rows.map((row) => (
                    <Row key={row.key ?? ""} row={row} total={total} dimension={dimension} />
                  ))}
                </tbody>
              </table>
            </div>
            <Pager {...page} total={rowCount} />
          </div>
        )}
      </Loaded>
    </section>
  );
}
