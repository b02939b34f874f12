import { MAX_RATE_ROWS, RATE_COLUMNS, type RateRow } from "../../rate-columns.ts";
import { Icon } from "../parts/icon.tsx";

const BLANK_ROW: RateRow = { start: "", input: "", output: "", cacheRead: "", cacheWrite: "" };

interface RateGridProps {
  rows: readonly RateRow[];
  onChange: (rows: readonly RateRow[]) => void;
}

export function RateGrid({ rows, onChange }: RateGridProps) {
  function cell(index: number, name: keyof RateRow, label: string, fullLabel: string) {
    const row = rows[index]!;
    return (
      <label key={name} className={`field cell-${name}`}>
        <span className="cell-label">{label}</span>
        <input
          name={`rows.${index}.${name}`}
          aria-label={fullLabel}
          inputMode={name === "start" ? "numeric" : "decimal"}
          autoFocus={name === "start" && row === BLANK_ROW}
          value={row[name]}
          onChange={(event) => onChange(rows.with(index, { ...row, [name]: event.target.value }))}
        />
      </label>
    );
  }
  return (
    <div className="rate-grid">
      <div className="rate-row wide-only" aria-hidden="true">
        {["Input tokens above", ...RATE_COLUMNS.map(({ label }) => label)].map((label) => (
          <span key={label} className="column-label">
            {label}
          </span>
        ))}
      </div>
      {rows.map((_, index) => (
        <div className="rate-row" key={index}>
          {index === 0 ? (
            <span className="cell-start base">Base rates</span>
          ) : (
            cell(index, "start", "Input tokens above", `Input tokens above, threshold ${index}`)
          )}
          {RATE_COLUMNS.map(({ name, label }) =>
            cell(index, name, label, index === 0 ? `${label} rate` : `${label} rate, threshold ${index}`),
          )}
          {index > 0 && (
            <button
              type="button"
              className="icon-button"
              aria-label={`Remove threshold ${index}`}
              onClick={() => onChange(rows.toSpliced(index, 1))}
            >
              <Icon name="close" />
            </button>
          )}
        </div>
      ))}
      <div>
        <button
          type="button"
          className="button"
          disabled={rows.length >= MAX_RATE_ROWS}
          onClick={() => onChange([...rows, BLANK_ROW])}
        >
          <Icon name="plus" />
          Add a threshold
        </button>
      </div>
    </div>
  );
}
