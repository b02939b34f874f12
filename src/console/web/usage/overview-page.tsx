import { lazy, Suspense } from "react";
import type { DailyOverview } from "../../overview.ts";
import { type Json, useApi } from "../lib/api.ts";
import { TIME_ZONE, useFilter } from "../lib/filters.ts";
import { count, duration, plural } from "../lib/format.ts";
import { hereWith, Link, useUrl } from "../lib/router.tsx";
import { Empty, Loaded, Page, Skeleton } from "../parts/states.tsx";
import { Dollars } from "../parts/values.tsx";
import { Breakdown } from "./breakdown.tsx";
import { FilterChips, FilterControls } from "./filter-bar.tsx";
import { CacheStat, CostStat, Stat, TokenStat } from "./stats.tsx";
import { UnknownCosts } from "./unknown-costs.tsx";

// The chart library is most of the app's size.
const DailyChart = lazy(() => import("./daily-chart.tsx"));

type Overview = Json<DailyOverview>;

function Stats({ total, runs, averageRunMs, cacheSavings }: Overview) {
  return (
    <dl className="card stats">
      <CostStat label="Spend" usage={total}>
        {plural(total.requests, "request")}
      </CostStat>
      <Stat label="Runs" value={count(runs)}>
        {averageRunMs === null ? "None has ended" : `${duration(averageRunMs)} on average`}
      </Stat>
      <TokenStat usage={total} />
      <CacheStat usage={total} />
      <Stat label="Saved by caching" value={<Dollars amount={total.cost && cacheSavings} />}>
        Estimated, net of writes
      </Stat>
    </dl>
  );
}

function Daily({ days }: Overview) {
  const measure = useUrl().searchParams.get("chart") === "tokens" ? "tokens" : "spend";
  return (
    <section className="card" aria-labelledby="daily">
      <div className="card-head">
        <h2 id="daily">Daily {measure}</h2>
        <span className="muted grow small">{TIME_ZONE}</span>
        <div className="segments" role="group" aria-label="Measure">
          <Link className="segment" to={hereWith({ chart: undefined })} aria-current={measure === "spend"}>
            Spend
          </Link>
          <Link className="segment" to={hereWith({ chart: "tokens" })} aria-current={measure === "tokens"}>
            Tokens
          </Link>
        </div>
      </div>
      <div className="chart">
        <Suspense fallback={<Skeleton />}>
          <DailyChart days={days} measure={measure} />
        </Suspense>
      </div>
    </section>
  );
}

export function OverviewPage() {
  const resource = useApi<DailyOverview>("/overview", useFilter().query);
  return (
    <Page title="Overview" actions={<FilterControls />}>
      <FilterChips />
      <Loaded from={resource}>
        {(overview) =>
          overview.days.every(({ usage }) => usage === null) ? (
            <Empty title="No calls match">Try a longer period, or fewer filters.</Empty>
          ) : (
            <>
              <Stats {...overview} />
              <UnknownCosts {...overview} />
              <Daily {...overview} />
              <Breakdown />
            </>
          )
        }
      </Loaded>
    </Page>
  );
}
