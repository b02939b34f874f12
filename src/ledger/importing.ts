import type { LedgerScope } from "../meter/ledger-contract.ts";
import { checkLabel, checkOptionNames, invalidArgument } from "../usage/arguments.ts";
import { newId } from "../usage/ids.ts";
import type { Attribution, Lineage, ModelUsageRecord } from "../usage/records.ts";
import { checkTags, type Tags } from "../usage/tags.ts";
import type { Changes, Store } from "./changes.ts";
import { fingerprintOf, responseIdentity } from "./entries.ts";
import { selectRecords } from "./resuming.ts";
import { RECORDS } from "./schema.ts";
import { ownerOf, recordEntry } from "./settlement.ts";
import { tagsToText } from "./tag-text.ts";

/** A finished call, without the fields that say whose it is. The ledger gives it to the import's own run. */
export type ImportedRecord = Omit<ModelUsageRecord, keyof Lineage | keyof Attribution | "responseOrdinal">;

export interface ImportOptions {
  /** The name of the run that the records are booked to. `import` by default. */
  readonly name?: string;
  readonly tags?: Tags;
  /** Hears the running counts after each batch is stored. */
  readonly onProgress?: (counts: ImportCounts) => void;
}

export interface ImportCounts {
  readonly imported: number;
  readonly skipped: number;
}

// A larger batch is a little faster, but takes more memory and keeps live calls waiting longer.
const BATCH_SIZE = 1000;

/** The records of `batch` that neither the ledger nor an earlier place in the batch has. */
async function unseen(
  store: Store,
  changes: Changes,
  batch: readonly ImportedRecord[],
): Promise<ImportedRecord[]> {
  const identities = batch.map(responseIdentity);
  const fingerprints = identities.filter((identity) => identity !== null).map(fingerprintOf);
  const { dialect } = store.driver;
  const twins = await selectRecords(changes.session, `fingerprint ${dialect.inNumbers}`, [
    JSON.stringify(fingerprints),
  ]);
  const responses = new Set(twins.map(({ record }) => responseIdentity(record as ModelUsageRecord)));
  const ids = new Set<string>();
  return batch.filter(({ recordId }, index) => {
    const identity = identities[index] ?? null;
    if (
      changes.get(recordId) !== null ||
      ids.has(recordId) ||
      (identity !== null && responses.has(identity))
    ) {
      return false;
    }
    ids.add(recordId);
    responses.add(identity);
    return true;
  });
}

/** Each batch has a scope of its own, whose sequence is the number of records that it added. */
function importBatch(store: Store, scope: LedgerScope, batch: readonly ImportedRecord[]): Promise<number> {
  const tags = tagsToText(scope.tags);
  const placeOf = (record: ImportedRecord) => ({ at: startOf(record), tags });
  return store.change(async (changes) => {
    changes.session.beginImport();
    await changes.lock({
      scopes: [scope.usageId, (scope.continues ?? scope).usageId],
      entries: batch.map(({ recordId }) => recordId),
    });
    // It is there if the answer to an earlier attempt's commit was lost.
    const stored = changes.scopes.get(scope.usageId);
    if (stored !== undefined) return stored.sequence;
    const added = await unseen(store, changes, batch);
    const places = added.map(placeOf);
    // Balances are locked as late as can be, since live calls wait for them.
    await changes.lock({ places });
    for (const [index, call] of added.entries()) {
      const record: ModelUsageRecord = {
        ...call,
        runId: scope.runId,
        agentInstanceId: scope.agentInstanceId,
        parentAgentInstanceId: null,
        delegationId: null,
        source: "import",
        toolId: null,
        toolCallId: null,
        responseOrdinal: index,
      };
      changes.set(
        record.recordId,
        recordEntry(changes, ownerOf(changes, scope, places[index]!), record, null),
      );
    }
    if (added.length > 0) changes.scopes.ensure(scope).sequence = added.length;
    return added.length;
  });
}

function startOf({ requestStartedAt }: ImportedRecord): number {
  const at = Date.parse(requestStartedAt);
  if (at >= 0) return at;
  throw invalidArgument("requestStartedAt", "an ISO 8601 time in 1970 or later", requestStartedAt);
}

export async function importRecords(
  store: Store,
  records: Iterable<ImportedRecord> | AsyncIterable<ImportedRecord>,
  options: ImportOptions,
): Promise<ImportCounts> {
  checkOptionNames(options, ["name", "tags", "onProgress"], "The import");
  const runId = newId("run");
  const run = {
    runId,
    writerId: runId,
    threadId: runId,
    agentInstanceId: runId,
    parentAgentInstanceId: null,
    delegationId: null,
    parent: null,
    name: checkLabel(options.name ?? "import", "name"),
    tags: checkTags(options.tags),
  };
  // Its keys come in no order, which would slow every live call. So only a ledger that imports has it.
  await store.transact("define", async (session) => {
    session.run(`CREATE INDEX IF NOT EXISTS runmeter_records_by_response ON ${RECORDS.name} (fingerprint)`);
  });
  let counts: ImportCounts = { imported: 0, skipped: 0 };
  let first: LedgerScope | null = null;
  let batch: ImportedRecord[] = [];
  const flush = async () => {
    const scope = { ...run, usageId: newId("usage"), startedAt: startOf(batch[0]!), continues: first };
    const imported = await importBatch(store, scope, batch);
    if (imported > 0) first ??= scope;
    counts = { imported: counts.imported + imported, skipped: counts.skipped + batch.length - imported };
    batch = [];
    options.onProgress?.(counts);
  };
  for await (const record of records) if (batch.push(record) === BATCH_SIZE) await flush();
  if (batch.length > 0) await flush();
  return counts;
}
