import { RunmeterError } from "../usage/errors.ts";
import { TOKEN_COUNTERS } from "../usage/usage.ts";
import {
  type Dialect,
  type Driver,
  notALedger,
  type Session,
  type Table,
  transact,
  unavailable,
} from "./database.ts";
import { SUM_COLUMNS, snakeCase } from "./sums.ts";

function table(name: string, columns: Table["columns"], key = ["id"]): Table {
  return { name: `runmeter_${name}`, columns, key };
}

const integers = (names: readonly string[]) =>
  Object.fromEntries(names.map((name) => [name, "integer" as const]));

/** Whose a row is. Notes and records repeat it from their scope, so that no report needs a join. */
const OWNER = { id: "text", root_run: "text", at: "integer", agent: "text?", tags: "text" } as const;
const ENTRY = { ...OWNER, scope: "text", expires_at: "integer?", provider: "text?", model: "text?" } as const;
const BUCKET = { span: "integer", facet: "text", bucket: "integer", value: "text" } as const;

/** One row. A revision changes whenever its table does, so that a process knows when to read it again. */
export const STATE = table(
  "state",
  { version: "integer", budgets_revision: "text", prices_revision: "text" },
  ["version"],
);
export const BUDGETS = table("budgets", { id: "text", definition: "text" });
export const PRICES = table("prices", { id: "text", entry: "text" });

/** Amounts are counts of 10⁻¹² dollars, as text because they can pass 64 bits. */
export const BALANCES = table("balances", {
  id: "text",
  spent: "text",
  assumed: "text",
  held: "text",
  alerts: "text",
});

export const SCOPES = table("scopes", {
  ...OWNER,
  starts_run: "integer",
  writer: "text",
  sequence: "integer",
  tool_calls: "integer",
  ended_at: "integer?",
  run: "text",
  parent: "text?",
  continues: "text?",
  identity: "text",
});

/** Calls in flight and plain holds. It stays small, and the large table is spared their churn. */
export const NOTES = table("notes", { ...ENTRY, hold: "text", body: "text?" });

export const TOKEN_COLUMNS = TOKEN_COUNTERS.map(snakeCase);

export const RECORDS = table("records", {
  ...ENTRY,
  body: "text",
  marks: "text?",
  details: "text?",
  saved_high: "integer",
  saved_low: "integer",
  ...integers(TOKEN_COLUMNS),
  cost_high: "integer?",
  cost_low: "integer?",
  ...integers(["requests", "unknown_cost_records", "incomplete_requests", "unsettled"]),
  suspended_response: "text?",
  fingerprint: "integer?",
});

export const ROLLUPS = table("rollups", { ...BUCKET, ...integers(SUM_COLUMNS) }, Object.keys(BUCKET));
export const ROLLUP_DETAILS = table("rollup_details", { ...BUCKET, name: "text", total: "integer" }, [
  ...Object.keys(BUCKET),
  "name",
]);

function createTable({ name, columns, key }: Table, dialect: Dialect, options: string): string {
  const definitions = Object.entries(columns).map(
    ([column, type]) =>
      `${column} ${type.startsWith("text") ? dialect.text : dialect.integer}${type.endsWith("?") ? "" : " NOT NULL"}`,
  );
  return `CREATE TABLE ${name} (${definitions.join(", ")}, PRIMARY KEY (${key.join()})) ${options}`;
}

/** Entry N takes a ledger from version N to the next. */
const MIGRATIONS: readonly ((dialect: Dialect) => string[])[] = [
  (dialect) => [
    ...[STATE, BUDGETS, PRICES, BALANCES, NOTES, ROLLUPS, ROLLUP_DETAILS].map((compact) =>
      createTable(compact, dialect, dialect.compactTable),
    ),
    ...[SCOPES, RECORDS].map((large) => createTable(large, dialect, "")),
    `CREATE INDEX runmeter_scopes_by_time ON ${SCOPES.name} (at)`,
    `CREATE INDEX runmeter_scopes_by_run ON ${SCOPES.name} (root_run)`,
    `CREATE INDEX runmeter_records_by_time ON ${RECORDS.name} (at, id)`,
    `CREATE INDEX runmeter_records_by_scope ON ${RECORDS.name} (scope)`,
    `CREATE INDEX runmeter_records_unsettled ON ${RECORDS.name} (at, id) WHERE unsettled = 1`,
    `CREATE INDEX runmeter_records_leased ON ${RECORDS.name} (expires_at) WHERE expires_at IS NOT NULL`,
    `CREATE INDEX runmeter_records_suspended ON ${RECORDS.name} (suspended_response)
      WHERE suspended_response IS NOT NULL`,
    `INSERT INTO ${STATE.name} VALUES (0, '', '')`,
  ],
];

export function checkVersion(label: string, version: number): void {
  if (version <= MIGRATIONS.length) return;
  throw new RunmeterError(
    "ledger_incompatible",
    `The ledger ${label} has version ${version}, and this release reads up to ${MIGRATIONS.length}. Upgrade runmeter`,
  );
}

/** 0 for an empty database. */
async function storedVersion(driver: Driver, session: Session): Promise<number> {
  const tables = await session.query<[string]>(driver.dialect.tableNames);
  if (tables.length === 0) return 0;
  if (!tables.some(([name]) => name === STATE.name)) throw notALedger(driver.label);
  const [[version] = []] = await session.query(`SELECT * FROM ${STATE.name}`);
  if (typeof version !== "number" || version < 1) throw notALedger(driver.label);
  checkVersion(driver.label, version);
  return version;
}

/** Brings the schema up to date. Nothing is written until the database is known to be empty or ours. */
export async function migrate(driver: Driver, create: boolean): Promise<void> {
  const found = await transact(driver, "read", (session) => storedVersion(driver, session), {
    failFast: true,
  });
  if (found === MIGRATIONS.length) return;
  if (found === 0 && !create) throw unavailable(driver.label, "does not exist");
  await transact(driver, "define", async (session) => {
    for (const migration of MIGRATIONS.slice(await storedVersion(driver, session))) {
      for (const statement of migration(driver.dialect)) session.run(statement);
    }
    session.run(`UPDATE ${STATE.name} SET version = ?`, [MIGRATIONS.length]);
  });
}
