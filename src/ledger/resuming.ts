import type { Claim, LedgerScope, WriteResult } from "../meter/ledger-contract.ts";
import { RunmeterError } from "../usage/errors.ts";
import { Money } from "../usage/money.ts";
import type { ModelUsageRecord, UsageRecord } from "../usage/records.ts";
import { UsageSnapshot } from "../usage/snapshot.ts";
import type { Changes } from "./changes.ts";
import type { Dialect, Row, Session } from "./database.ts";
import { columnText, RECORD_COLUMNS, type RecordEntry, type RecordRow, recordEntryFrom } from "./entries.ts";
import { byTime } from "./record-pages.ts";
import { NOTES, RECORDS, SCOPES } from "./schema.ts";
import { addLineage, identityFrom } from "./scopes.ts";
import { lapse, recordEntry, snapshotVersion, supersedes } from "./settlement.ts";

export async function selectRecords(
  session: Session,
  condition: string,
  parameters: Row,
): Promise<RecordEntry[]> {
  const sql = `SELECT ${RECORD_COLUMNS} FROM ${RECORDS.name} WHERE ${condition}`;
  return (await session.query<RecordRow>(sql, parameters)).map(recordEntryFrom);
}

export async function findRecord(session: Session, recordId: string): Promise<UsageRecord | null> {
  const [entry] = await selectRecords(session, "id = ?", [recordId]);
  return entry?.record ?? null;
}

export async function findSuspended(
  session: Session,
  provider: string | null,
  responseId: string,
): Promise<ModelUsageRecord | null> {
  const entries = await selectRecords(session, "suspended_response = ?", [columnText(responseId)]);
  const records = entries.sort(byTime).map(({ record }) => record as ModelUsageRecord);
  return (
    records.findLast((each) => each.providerName === provider && each.providerResponseId === responseId) ??
    null
  );
}

export async function readSnapshot(session: Session, usageId: string): Promise<UsageSnapshot | null> {
  const [scope] = await session.query<[string, string, number, number]>(
    `SELECT run, identity, sequence, tool_calls FROM ${SCOPES.name} WHERE id = ?`,
    [usageId],
  );
  if (scope === undefined) return null;
  const [runId, identity, sequence, toolCalls] = scope;
  const entries = await selectRecords(session, "scope = ?", [usageId]);
  const records = entries.sort(byTime).flatMap((entry) => snapshotVersion(entry) ?? []);
  return new UsageSnapshot({ ...identityFrom(usageId, runId, identity), sequence, toolCalls }, records);
}

export async function refine(
  changes: Changes,
  record: ModelUsageRecord,
  writeId: string,
): Promise<WriteResult> {
  const [before] = await changes.lockFound(
    await changes.session.query<[string, string]>(`SELECT id, scope FROM ${RECORDS.name} WHERE id = ?`, [
      record.recordId,
    ]),
  );
  if (before === undefined) return { alerts: [] };
  if (supersedes(record, before)) {
    changes.set(before.id, recordEntry(changes, before.owner, record, null));
    changes.scopes.get(before.owner.scope)!.sequence++;
  }
  return { alerts: changes.balances.fireAlerts([before.owner], writeId) };
}

/** The scopes below one, and those that a long-lived run rolled over into after it, which are marked true. */
async function descendantsOf(
  session: Session,
  usageId: string,
  rootRun: string,
): Promise<Map<string, boolean>> {
  const rows = await session.query<[string, string | null, string | null]>(
    `SELECT id, parent, continues FROM ${SCOPES.name} WHERE root_run = ?`,
    [rootRun],
  );
  const below = new Map<string | null, typeof rows>();
  for (const row of rows) {
    const above = row[2] ?? row[1];
    if (!below.get(above)?.push(row)) below.set(above, [row]);
  }
  const found = new Map([[usageId, true]]);
  for (const [id, isSameRun] of found) {
    for (const [next, , continues] of below.get(id) ?? []) found.set(next, isSameRun && continues !== null);
  }
  found.delete(usageId);
  return found;
}

export async function claim(
  changes: Changes,
  dialect: Dialect,
  scope: LedgerScope,
  sequence: number,
): Promise<Claim> {
  const lineage = new Set<string>();
  addLineage(lineage, scope);
  // From here on the earlier writer and its descendants wait, and then find that they are superseded.
  await changes.lock({ scopes: lineage });
  const stored = changes.scopes.ensure(scope);
  // The writer is already ours when a claim is tried again because the answer to its commit was lost.
  if (stored.writer !== scope.writerId && stored.sequence > sequence) {
    throw new RunmeterError(
      "usage_state_conflict",
      `The state of run ${scope.runId} is stale: it has sequence ${sequence}, and the ledger has ${stored.sequence}. ` +
        "Restore ledger.snapshot(usageId) over it first",
    );
  }
  stored.writer = scope.writerId;
  stored.sequence = Math.max(stored.sequence, sequence);

  const descendants = await descendantsOf(changes.session, stored.id, stored.rootRun);
  const owned = ({ name }: { name: string }) => `SELECT id, scope FROM ${name} WHERE scope ${dialect.inList}`;
  const scopes = JSON.stringify([stored.id, ...descendants.keys()]);
  await changes.lock({ scopes: descendants.keys() });
  const entries = await changes.lockFound(
    await changes.session.query<[string, string]>(`${owned(NOTES)} UNION ALL ${owned(RECORDS)} ORDER BY id`, [
      scopes,
      scopes,
    ]),
  );

  const interrupted: ModelUsageRecord[] = [];
  const descendantRecords: UsageRecord[] = [];
  let assumedHolds = 0n;
  for (const found of entries) {
    if (found.kind === "note") lapse(changes, found);
    const entry = changes.get(found.id)!;
    if (entry.kind === "note") {
      assumedHolds += entry.hold;
      continue;
    }
    const { inSnapshot, ...marks } = entry.marks ?? {};
    // A lease that ended earlier interrupted its call too, and no writer has been told of it yet.
    const isUntold = marks.standIn === true && inSnapshot === null;
    if (isUntold) {
      changes.set(entry.id, { ...entry, marks: { ...marks, claimedBy: scope.writerId } });
      changes.scopes.get(entry.owner.scope)!.sequence++;
    }
    if (entry.owner.scope !== stored.id) descendantRecords.push(entry.record);
    else if (isUntold || marks.claimedBy === scope.writerId)
      interrupted.push(entry.record as ModelUsageRecord);
  }
  let descendantToolCalls = 0;
  for (const [id, isSameRun] of descendants) {
    const descendant = changes.scopes.get(id)!;
    descendantToolCalls += descendant.toolCalls;
    if (isSameRun) descendant.writer = `before ${scope.writerId}`;
  }
  return { interrupted, descendantRecords, descendantToolCalls, assumedHolds: Money.fromPicos(assumedHolds) };
}
