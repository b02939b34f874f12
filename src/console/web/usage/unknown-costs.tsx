import { useState } from "react";
import type { DailyOverview, UnknownCostCause } from "../../overview.ts";
import type { Json } from "../lib/api.ts";
import { count, plural } from "../lib/format.ts";
import { Notice } from "../parts/states.tsx";
import { isLowerBound } from "../parts/values.tsx";
import { PriceLink } from "../prices/price-link.tsx";

const FIRST_SHOWN = 3;

function Cause({
  kind,
  provider,
  model,
  unknownCostRecords,
  incompleteRequests,
  hasPrice,
}: UnknownCostCause) {
  const counts = [
    unknownCostRecords > 0 && plural(unknownCostRecords, kind === "model" ? "call" : "receipt"),
    incompleteRequests > 0 && `${count(incompleteRequests)} without final usage`,
  ];
  return (
    <li>
      <bdi className="name">{[provider, model].filter(Boolean).join(":") || "No model"}</bdi>
      <span className="muted">{counts.filter(Boolean).join(", ")}</span>
      {kind === "model" && model !== null && unknownCostRecords > 0 && (
        <PriceLink provider={provider} model={model} label={hasPrice ? "See its price" : "Set a price"} />
      )}
    </li>
  );
}

export function UnknownCosts({ total, unpricedModels }: Json<DailyOverview>) {
  const [showsAll, setShowsAll] = useState(false);
  if (!isLowerBound(total)) return null;
  const shown = showsAll ? unpricedModels : unpricedModels.slice(0, FIRST_SHOWN);
  return (
    <Notice tone="warning">
      <div className="causes">
        <strong>
          {total.unknownCostRecords > 0
            ? `Spend leaves out the unknown cost of ${plural(total.unknownCostRecords, "call")}.`
            : `Spend covers only what was seen of ${plural(total.incompleteRequests, "call")}.`}
        </strong>
        <ul>
          {shown.map((cause) => (
            <Cause key={`${cause.provider}\t${cause.model}`} {...cause} />
          ))}
          {shown.length < unpricedModels.length && (
            <li>
              <button type="button" className="link" onClick={() => setShowsAll(true)}>
                Show {count(unpricedModels.length - shown.length)} more
              </button>
            </li>
          )}
        </ul>
      </div>
    </Notice>
  );
}
