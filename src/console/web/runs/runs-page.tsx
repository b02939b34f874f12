import type { RunPage, RunSummary } from "../../../ledger/runs.ts";
import { type Json, useApi } from "../lib/api.ts";
import { filterSearch, useFilter } from "../lib/filters.ts";
import { count, moment } from "../lib/format.ts";
import { hereWith, href, Link, useUrl } from "../lib/router.tsx";
import { PageButton } from "../parts/pager.tsx";
import { Empty, Loaded, Page } from "../parts/states.tsx";
import { Cost, TagList, TokensOf } from "../parts/values.tsx";
import { FilterChips, FilterControls } from "../usage/filter-bar.tsx";
import { nameOf, RunTime } from "./run-facts.tsx";

function Row({ run }: { run: Json<RunSummary> }) {
  const { searchParams } = useUrl();
  return (
    <tr>
      <th scope="row">
        <Link className="row-link" to={href(`/runs/${run.id}`, filterSearch(searchParams))}>
          {nameOf(run)}
        </Link>
        <small className="narrow-only">{moment(run.startedAt)}</small>
      </th>
      <td className="wide-only">
        <TagList tags={run.tags} />
      </td>
      <td className="wide-only muted nowrap">{moment(run.startedAt)}</td>
      <td className="number wide-only">
        <RunTime {...run} />
      </td>
      <td className="number">{count(run.usage.requests)}</td>
      <td className="number wide-only">
        <TokensOf usage={run.usage} kind="total" />
      </td>
      <td className="number strong">
        <Cost usage={run.usage} />
      </td>
    </tr>
  );
}

export function RunsPage() {
  const cursor = useUrl().searchParams.get("cursor") ?? undefined;
  const page = useApi<RunPage>("/runs", { ...useFilter().query, cursor, limit: 25 });
  return (
    <Page title="Runs" actions={<FilterControls />}>
      <FilterChips />
      <Loaded from={page}>
        {({ runs, nextCursor }) =>
          runs.length === 0 ? (
            <Empty title="No runs match">Try a longer period, or fewer filters.</Empty>
          ) : (
            <div className="card">
              <div className="scroller">
                <table aria-label="Runs, newest first">
                  <thead>
                    <tr>
                      <th>Run</th>
                      <th className="wide-only">Tags</th>
                      <th className="wide-only">Started</th>
                      <th className="number wide-only">Run time</th>
                      <th className="number">Requests</th>
                      <th className="number wide-only">Tokens</th>
                      <th className="number">Cost</th>
                    </tr>
                  </thead>
                  <tbody>
                    {runs.map((run) => (
                      <Row key={run.id} run={run} />
                    ))}
                  </tbody>
                </table>
              </div>
              {(cursor ?? nextCursor) && (
                <div className="card-foot">
                  <PageButton
                    label="Newest"
                    icon="left"
                    to={cursor ? hereWith({ cursor: undefined }) : null}
                  />
                  <PageButton
                    label="Older"
                    icon="right"
                    to={nextCursor && hereWith({ cursor: nextCursor })}
                  />
                </div>
              )}
            </div>
          )
        }
      </Loaded>
    </Page>
  );
}
