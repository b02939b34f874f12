import type { Changes } from "./changes.ts";
import type { Dialect, Session } from "./database.ts";
import type { Place } from "./entries.ts";
import { NOTES, RECORDS } from "./schema.ts";
import { lapse } from "./settlement.ts";

export function renewLeases(
  session: Session,
  dialect: Dialect,
  ids: Iterable<string>,
  leaseMs: number,
): void {
  session.run(
    `UPDATE ${NOTES.name} SET expires_at = ${dialect.now} + ? WHERE expires_at IS NOT NULL AND id ${dialect.inList}`,
    [leaseMs, JSON.stringify([...ids])],
  );
}

export function findExpired(session: Session, dialect: Dialect): Promise<[id: string, scope: string][]> {
  const expired = ({ name }: { name: string }) =>
    `SELECT id, scope FROM ${name} WHERE expires_at < (SELECT ${dialect.now})`;
  return session.query(`${expired(NOTES)} UNION ALL ${expired(RECORDS)}`);
}

/** `found` must be locked. A lease may have been renewed since it was found. Returns the places that changed. */
export function lapseExpired(
  changes: Changes,
  found: readonly (readonly [id: string, scope: string])[],
): Place[] {
  return found.flatMap(([id]) => {
    const entry = changes.get(id);
    if (entry?.expiresAt == null || entry.expiresAt > changes.now) return [];
    lapse(changes, entry);
    return entry.owner;
  });
}
