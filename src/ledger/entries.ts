import { crc32 } from "node:zlib";
import type { Valuation } from "../pricing/contract.ts";
import { Money } from "../usage/money.ts";
import { frozenUsage, recordFromJSON } from "../usage/record-json.ts";
import {
  costOf,
  isFullyPriced,
  type ModelUsageRecord,
  type UsageRecord,
  unsettledOf,
} from "../usage/records.ts";
import { TOKEN_COUNTERS, type UsageCounts } from "../usage/usage.ts";
import type { Row, Value } from "./database.ts";
import { bodyOf, pendingFromBody, recordFromBody } from "./record-body.ts";
import { NOTES, RECORDS, TOKEN_COLUMNS } from "./schema.ts";
import { highPart, joinParts, lowPart } from "./sums.ts";

/** What picks the budgets and windows that an entry counts in. */
export interface Place {
  readonly at: number;
  /** As `tagsToText` writes them. */
  readonly tags: string;
}

export interface Owner extends Place {
  readonly scope: string;
  /** The id of the top-level run. */
  readonly rootRun: string;
  readonly agent: string | null;
}

/** A call in flight, or a plain hold. */
interface NoteEntry {
  readonly kind: "note";
  readonly id: string;
  readonly owner: Owner;
  /** When its lease ends. Null once it has, and the hold is assumed. */
  readonly expiresAt: number | null;
  readonly hold: bigint;
  readonly provider: string | null;
  readonly model: string | null;
  /** The pending record. It stays text, since a settlement has no need to read it. */
  readonly body: string | null;
}

/** What the ledger has to say about a record, kept beside it. */
export interface Marks {
  /** The ledger wrote it in place of a call that went silent. The real settlement replaces it. */
  readonly standIn?: true;
  /** The writer whose claim interrupted it. */
  readonly claimedBy?: string;
  /** The version that its scope's writer knows, where that is another. Null when it knows none. */
  readonly inSnapshot?: UsageRecord | null;
  /** Budgets no longer count its assumed amount. */
  readonly forgiven?: true;
  readonly adjustment?: Valuation;
}

export interface RecordEntry {
  readonly kind: "record";
  readonly id: string;
  readonly owner: Owner;
  /** When the amount held for a suspended generation becomes assumed. Null when none is held. */
  readonly expiresAt: number | null;
  readonly record: UsageRecord;
  /** What caching saved. It is stored because prices change, and a revision must take out what was put in. */
  readonly saved: bigint;
  readonly marks: Marks | null;
}

export type Entry = NoteEntry | RecordEntry;

/** The record as reports and budgets count it: with its adjustment, if it was repriced. */
export function countedRecord({ record, marks }: RecordEntry): UsageRecord {
  if (marks?.adjustment === undefined || record.kind === "provider") return record;
  const { cost, ...pricing } = marks.adjustment;
  const rest = (record.assumedCost?.picos ?? 0n) - cost!.picos;
  const isWhole = record.usageStatus === "complete" && pricing.pricingReason === null;
  return Object.freeze({
    ...record,
    ...pricing,
    requestUsage: frozenUsage(record.requestUsage, cost),
    assumedCost: isWhole || rest <= 0n ? null : Money.fromPicos(rest),
  });
}

export interface Amounts {
  spent: bigint;
  assumed: bigint;
  held: bigint;
}

/** What an entry adds to each balance that covers it. */
export function amountsOf(entry: Entry): Amounts {
  let spent = 0n;
  let open: bigint;
  if (entry.kind === "note") {
    open = entry.hold;
  } else {
    const record = countedRecord(entry);
    const { assumed, held } = unsettledOf(record);
    spent = costOf(record)?.picos ?? 0n;
    open = entry.marks?.forgiven ? 0n : assumed + held;
  }
  return entry.expiresAt === null ? { spent, assumed: open, held: 0n } : { spent, assumed: 0n, held: open };
}

const UNSTORABLE = /[\p{Cc}\p{Cs}]/gu;

/** A provider's text, made fit for an indexed column. The record's body keeps it as it came. */
export function columnText(text: string | null): string | null {
  return text ? text.slice(0, 256).replace(UNSTORABLE, "\uFFFD") : null;
}

export function providerOf(record: UsageRecord): string | null {
  return columnText(record.kind === "model" ? record.providerName : record.receipt.provider);
}

/** A receipt's product stands where a call's model does. */
export function modelOf(record: UsageRecord): string | null {
  return columnText(record.kind === "model" ? (record.modelName ?? record.modelId) : record.receipt.product);
}

type Response = Pick<
  ModelUsageRecord,
  "providerName" | "providerResponseId" | "modelName" | "modelId" | "requestUsage"
>;

/** Equal for two records of one response. An id alone will not do, since some providers reuse them. */
export function responseIdentity(record: Response): string | null {
  if (record.providerResponseId === null) return null;
  const usage = record.requestUsage;
  const counts = `${usage.inputTokens} ${usage.outputTokens} ${usage.cacheReadTokens} ${usage.cacheWriteTokens}`;
  return `${record.providerName}\n${record.modelName ?? record.modelId}\n${counts}\n${record.providerResponseId}`;
}

export function fingerprintOf(identity: string): number {
  return crc32(identity) | 0;
}

type EntryRow<Rest extends Row> = readonly [
  id: string,
  rootRun: string,
  at: number,
  agent: string | null,
  tags: string,
  scope: string,
  expiresAt: number | null,
  provider: string | null,
  model: string | null,
  ...Rest,
];
export type NoteRow = EntryRow<[hold: string, body: string | null]>;
export type RecordRow = EntryRow<[body: string, marks: string | null, details: string | null, ...number[]]>;

export const NOTE_COLUMNS = Object.keys(NOTES.columns).join();
const FIRST_TOKEN_COLUMN = Object.keys(RECORDS.columns).indexOf(TOKEN_COLUMNS[0]!);
/** The columns that an entry is read from. The others are derived from them, for SQL to sum and search. */
export const RECORD_COLUMNS = Object.keys(RECORDS.columns)
  .slice(0, FIRST_TOKEN_COLUMN + TOKEN_COLUMNS.length)
  .join();

function leadingColumns({ id, owner, expiresAt }: Entry, provider: Value, model: Value): Value[] {
  return [id, owner.rootRun, owner.at, owner.agent, owner.tags, owner.scope, expiresAt, provider, model];
}

function ownerFrom(row: EntryRow<Row>): Owner {
  return { rootRun: row[1], at: row[2], agent: row[3], tags: row[4], scope: row[5] };
}

export function noteRow(note: NoteEntry): Row {
  const row = leadingColumns(note, note.provider, note.model);
  row.push(note.hold.toString(), note.body);
  return row;
}

export function noteFrom(row: NoteRow): NoteEntry {
  const [id, , , , , , expiresAt, provider, model, hold, body] = row;
  return { kind: "note", id, owner: ownerFrom(row), expiresAt, hold: BigInt(hold), provider, model, body };
}

export function pendingRecord(note: NoteEntry): ModelUsageRecord {
  return pendingFromBody(note.id, note.body!);
}

export function recordRow(entry: RecordEntry): Row {
  const { record, marks, saved } = entry;
  const call = record.kind === "model" ? record : null;
  const details = call === null ? "{}" : JSON.stringify(call.requestUsage.details);
  const counted = countedRecord(entry);
  const cost = costOf(counted);
  const { assumed, held } = amountsOf(entry);
  const identity = call && responseIdentity(call);
  const row = leadingColumns(entry, providerOf(record), modelOf(record));
  row.push(bodyOf(record), marks && JSON.stringify(marks), details === "{}" ? null : details);
  row.push(highPart(saved), lowPart(saved));
  for (const counter of TOKEN_COUNTERS) row.push(call === null ? 0 : call.requestUsage[counter]);
  row.push(
    cost && highPart(cost.picos),
    cost && lowPart(cost.picos),
    Number(call !== null),
    Number(!isFullyPriced(counted)),
    Number(call !== null && call.usageStatus !== "complete"),
    Number(assumed + held > 0n),
    call?.responseState === "suspended" ? columnText(call.providerResponseId) : null,
    identity === null ? null : fingerprintOf(identity),
  );
  return row;
}

function marksFrom(text: string): Marks {
  const marks = JSON.parse(text);
  if (marks.inSnapshot) marks.inSnapshot = recordFromJSON(marks.inSnapshot);
  if (marks.adjustment) marks.adjustment.cost = Money.from(marks.adjustment.cost);
  return marks;
}

export function recordEntryFrom(row: RecordRow): RecordEntry {
  const [id, , , , , , expiresAt, , , body, marks, details, savedHigh, savedLow] = row;
  const counts: Record<string, unknown> = { details: details === null ? undefined : JSON.parse(details) };
  let index = FIRST_TOKEN_COLUMN;
  for (const counter of TOKEN_COUNTERS) counts[counter] = row[index++];
  return {
    kind: "record",
    id,
    owner: ownerFrom(row),
    expiresAt,
    record: recordFromBody(id, body, counts as UsageCounts),
    saved: joinParts(savedHigh, savedLow),
    marks: marks === null ? null : marksFrom(marks),
  };
}
