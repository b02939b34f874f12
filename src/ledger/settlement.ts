import type { AdmissionRequest, Booking, BookingResult, LedgerScope } from "../meter/ledger-contract.ts";
import { RunmeterError } from "../usage/errors.ts";
import { Money } from "../usage/money.ts";
import { type UsageRecord, unsettledOf } from "../usage/records.ts";
import { revisionFault, sameRecord } from "../usage/revisions.ts";
import { DAY } from "./calendar.ts";
import type { Changes } from "./changes.ts";
import {
  type Entry,
  type Marks,
  modelOf,
  type Owner,
  type Place,
  pendingRecord,
  providerOf,
  type RecordEntry,
} from "./entries.ts";
import { pendingBodyOf } from "./record-body.ts";
import { firstOf } from "./scopes.ts";
import { cacheSaving } from "./valuation.ts";

/** Nobody renews it, and a provider can take hours over a background response. */
const SUSPENDED_LEASE_MS = DAY;

export function ownerOf(changes: Changes, scope: LedgerScope, { at, tags }: Place): Owner {
  return { rootRun: changes.scopes.ensure(scope).rootRun, at, agent: scope.name, tags, scope: scope.usageId };
}

export function recordEntry(
  changes: Changes,
  owner: Owner,
  record: UsageRecord,
  marks: Marks | null,
): RecordEntry {
  const expiresAt = unsettledOf(record).held > 0n ? changes.now + SUSPENDED_LEASE_MS : null;
  return { kind: "record", id: record.recordId, owner, expiresAt, record, saved: cacheSaving(record), marks };
}

/** Whether the entry only keeps the place of a call that is yet to be settled. */
function isOpen(entry: Entry): boolean {
  return entry.kind === "note" || entry.marks?.standIn === true;
}

/** Nobody will settle the entry in time, so what it holds becomes assumed. */
export function lapse(changes: Changes, entry: Entry): void {
  if (entry.kind === "record" || entry.body === null) {
    if (entry.expiresAt !== null) changes.set(entry.id, { ...entry, expiresAt: null });
    return;
  }
  const interrupted = Object.freeze({
    ...pendingRecord(entry),
    responseState: "interrupted",
    outcome: "failed",
    assumedCost: entry.hold === 0n ? null : Money.fromPicos(entry.hold),
  });
  changes.set(entry.id, recordEntry(changes, entry.owner, interrupted, { standIn: true, inSnapshot: null }));
}

export function forgiven(entry: RecordEntry): RecordEntry {
  return { ...entry, marks: { ...entry.marks, forgiven: true } };
}

export function release(changes: Changes, id: string): void {
  const entry = changes.get(id);
  if (entry === null || !isOpen(entry)) return;
  // Once a claim has handed it to another writer it is in that one's snapshots, so it stays, at no cost.
  const isClaimed = entry.kind === "record" && entry.marks?.claimedBy !== undefined;
  changes.set(id, isClaimed ? forgiven(entry) : null);
}

/** Whether a note was stored, or the error that refuses the call. */
export function admit(
  changes: Changes,
  request: AdmissionRequest,
  place: Place,
  leaseMs: number,
): boolean | Error {
  const { id, scope } = request;
  if (changes.scopes.isSuperseded(scope)) {
    return new RunmeterError("usage_state_conflict", `Another worker has resumed run ${scope.runId}`);
  }
  release(changes, id);
  const note = request.decide(changes.balances.covering(place).map((account) => account.toBalance()));
  if (note === null || changes.get(id) !== null) return false;
  const { record } = note;
  changes.set(id, {
    kind: "note",
    id,
    owner: ownerOf(changes, scope, place),
    expiresAt: changes.now + leaseMs,
    hold: note.hold.picos,
    provider: record && providerOf(record),
    model: record && modelOf(record),
    body: record && pendingBodyOf(record),
  });
  return true;
}

/** The version of an entry that its scope's writer knows. */
export function snapshotVersion(entry: Entry | null): UsageRecord | null {
  if (entry === null || entry.kind === "note") return null;
  return entry.marks?.inSnapshot === undefined ? entry.record : entry.marks.inSnapshot;
}

/** Whether `record` is news, and not a repeat or an older version of what is stored. */
export function supersedes(record: UsageRecord, stored: Entry | null): boolean {
  if (record.kind === "model" && record.responseState === "pending") return false;
  if (stored === null || stored.kind === "note") return true;
  const known = stored.marks?.inSnapshot;
  if (sameRecord(stored.record, record) || (known && sameRecord(known, record))) return false;
  return isOpen(stored) || revisionFault(stored.record, record) === null;
}

/** `places` has one for each of the booking's records. `alertPlaces` are looked at beside its own. */
export function book(
  changes: Changes,
  booking: Booking,
  places: readonly Place[],
  writeId: string,
  alertPlaces: readonly Place[],
): BookingResult {
  const { scope, records } = booking;
  const superseded = changes.scopes.isSuperseded(scope);
  const stored = changes.scopes.ensure(scope);
  const touched = [...alertPlaces];
  for (const id of booking.released) release(changes, id);
  for (const [index, record] of records.entries()) {
    const before = changes.get(record.recordId);
    const place = before?.owner ?? places[index]!;
    touched.push(place);
    if (!supersedes(record, before)) continue;
    // The money was spent, but the scope's snapshot stays what its new writer knows.
    const marks = superseded ? { inSnapshot: snapshotVersion(before) } : null;
    changes.set(record.recordId, recordEntry(changes, ownerOf(changes, scope, place), record, marks));
  }
  for (const id of booking.abandoned) {
    const entry = changes.get(id);
    if (entry?.kind !== "note") continue;
    lapse(changes, entry);
    touched.push(entry.owner);
  }
  if (!superseded) {
    stored.sequence = Math.max(stored.sequence, booking.sequence);
    stored.toolCalls = Math.max(stored.toolCalls, booking.toolCalls);
    if (booking.endedAt !== null) {
      const first = changes.scopes.ensure(firstOf(scope));
      first.endedAt = Math.max(first.endedAt ?? first.at, Math.floor(booking.endedAt));
    }
  }
  return { alerts: changes.balances.fireAlerts(touched, writeId), superseded };
}
