import { useState } from "react";
import type { Report } from "../../../ledger/reports.ts";
import { useApi, useLedger } from "../lib/api.ts";
import { dimensionOf, dimensionsOf, filteredBy, useFilter } from "../lib/filters.ts";
import { period } from "../lib/format.ts";
import { Link, navigate } from "../lib/router.tsx";
import { DialogButton } from "../parts/dialog.tsx";
import { Field, SelectField } from "../parts/form.tsx";
import { Icon } from "../parts/icon.tsx";

export function DimensionOptions() {
  return dimensionsOf(useLedger().data?.tagNames ?? []).map(({ by, label, isTag }) => (
    <option key={by} value={by}>
      {isTag ? `Tag: ${label}` : label[0]!.toUpperCase() + label.slice(1)}
    </option>
  ));
}

function FilterFields() {
  const [by, setBy] = useState("model");
  const { from, to, timeZone } = useFilter().query;
  const { data } = useApi<Report>("/report", { from, to, timeZone, by, limit: 200 });
  return (
    <div className="field-row">
      <SelectField label="Field" name="by" value={by} onChange={(event) => setBy(event.target.value)}>
        <DimensionOptions />
      </SelectField>
      <Field
        label="Value"
        name="value"
        required
        suggestions={data?.rows.flatMap(({ key }) => key ?? []) ?? []}
      />
    </div>
  );
}

export function FilterControls() {
  const { days, from, to } = useFilter();
  return (
    <div className="controls">
      <DialogButton
        label={
          <>
            <Icon name="filter" />
            Filter
          </>
        }
        title="Add a filter"
        submit="Apply"
        onSubmit={(text) => navigate(filteredBy({ [dimensionOf(text("by")).field]: text("value") }))}
      >
        <FilterFields />
      </DialogButton>
      <div className="segments" role="group" aria-label="Period">
        {[7, 30].map((length) => (
          <Link
            key={length}
            className="segment"
            to={filteredBy({ days: length === 7 ? undefined : length, from: undefined, to: undefined })}
            aria-current={length === days}
          >
            {length} days
          </Link>
        ))}
        <DialogButton
          label={days === null ? period(from, to) : "Custom"}
          button={{ className: "segment", "aria-current": days === null }}
          title="Choose a period"
          submit="Apply"
          onSubmit={(text) => navigate(filteredBy({ days: undefined, from: text("from"), to: text("to") }))}
        >
          <div className="field-row">
            <Field label="First day" name="from" type="date" defaultValue={from} required />
            <Field label="Last day" name="to" type="date" defaultValue={to} required />
          </div>
        </DialogButton>
      </div>
    </div>
  );
}

export function FilterChips() {
  const { chips } = useFilter();
  if (chips.length === 0) return null;
  return (
    <div className="tags" role="group" aria-label="Filters">
      {chips.map(({ field, label, value }) => (
        <Link
          key={field}
          className="chip"
          to={filteredBy({ [field]: undefined })}
          aria-label={`Remove the filter ${label} ${value || "none"}`}
        >
          <bdi className="muted">{label}</bdi> <bdi>{value || "none"}</bdi>
          <Icon name="close" />
        </Link>
      ))}
    </div>
  );
}
