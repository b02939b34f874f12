import { Bar, CartesianGrid, ComposedChart, Line, Tooltip, XAxis, YAxis } from "recharts";
import type { DailyOverview } from "../../overview.ts";
import type { Json, Usage } from "../lib/api.ts";
import { compact, count, day } from "../lib/format.ts";
import { Cost, Fact, isLowerBound, Tokens } from "../parts/values.tsx";

type Day = Json<DailyOverview>["days"][number];

interface Series {
  readonly label: string;
  readonly className: string;
  /** A float, which only sizes a bar. */
  readonly height: (usage: Usage) => number;
}

const SERIES: Record<"spend" | "tokens", Series[]> = {
  spend: [{ label: "Spend", className: "series-1", height: ({ cost }) => Number(cost) }],
  tokens: [
    {
      label: "Uncached input",
      className: "series-1",
      height: (usage) => usage.inputTokens - usage.cacheReadTokens,
    },
    { label: "Cached input", className: "series-2", height: (usage) => usage.cacheReadTokens },
    { label: "Output", className: "series-3", height: (usage) => usage.outputTokens },
  ],
};

const AXIS_DOLLARS = new Intl.NumberFormat("en-US", {
  style: "currency",
  currency: "USD",
  notation: "compact",
  maximumSignificantDigits: 3,
});
const AXIS = { axisLine: false, tickLine: false, tickMargin: 6 };

function DayCard({ date, usage }: Day) {
  return (
    <div className="day-card" role="status">
      <strong>{day(date, { weekday: "short" })}</strong>
      {usage === null ? (
        <p className="muted">No calls</p>
      ) : (
        <dl>
          <Fact label="Spend">
            <Cost usage={usage} />
          </Fact>
          <Fact label="Requests">{count(usage.requests)}</Fact>
          {SERIES.tokens.map(({ label, height }) => (
            <Fact key={label} label={label}>
              <Tokens value={height(usage)} />
            </Fact>
          ))}
        </dl>
      )}
    </div>
  );
}

export default function DailyChart({
  days,
  measure,
}: {
  days: readonly Day[];
  measure: keyof typeof SERIES;
}) {
  const series = SERIES[measure];
  const partialSpend = ({ usage }: Day) => (usage && isLowerBound(usage) ? Number(usage.cost) : null);
  const marksPartial = measure === "spend" && days.some((each) => partialSpend(each) !== null);
  return (
    <>
      <ComposedChart
        responsive
        className="plot"
        data={days}
        margin={{ top: 12, right: 4, bottom: 0, left: 0 }}
        barCategoryGap="14%"
        aria-label={`Daily ${measure}. The arrow keys move between days.`}
      >
        <CartesianGrid vertical={false} />
        <XAxis {...AXIS} dataKey="date" tickFormatter={(date: string) => day(date)} minTickGap={28} />
        <YAxis
          {...AXIS}
          width="auto"
          allowDecimals={measure === "spend"}
          tickFormatter={(value: number) =>
            measure === "spend" ? AXIS_DOLLARS.format(value) : compact(value)
          }
        />
        <Tooltip
          isAnimationActive={false}
          filterNull={false}
          content={({ label }) => {
            const pointed = days.find(({ date }) => date === label);
            return pointed && <DayCard {...pointed} />;
          }}
        />
        {series.map(({ label, className, height }, index) => (
          <Bar
            key={label}
            className={className}
            stackId="day"
            dataKey={({ usage }: Day) => (usage === null ? 0 : height(usage))}
            radius={index === series.length - 1 ? [3, 3, 0, 0] : 0}
            maxBarSize={64}
            isAnimationActive={false}
          />
        ))}
        {marksPartial && (
          <Line
            dataKey={partialSpend}
            stroke="none"
            dot={{ r: 4, className: "partial" }}
            activeDot={false}
            isAnimationActive={false}
          />
        )}
      </ComposedChart>
      <ul className="legend">
        {series.map(({ label, className }) => (
          <li key={label}>
            <i className={`swatch ${className}`} /> {label}
          </li>
        ))}
        {marksPartial && (
          <li>
            <i className="swatch partial" /> Partly unknown
          </li>
        )}
      </ul>
    </>
  );
}
