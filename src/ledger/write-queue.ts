import { clearInterval, setInterval } from "node:timers";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { AdmissionRequest, Booking, BookingResult, WriteResult } from "../meter/ledger-contract.ts";
import { messageOf, RunmeterError } from "../usage/errors.ts";
import { newId } from "../usage/ids.ts";
import type { Changes, Store } from "./changes.ts";
import type { Place } from "./entries.ts";
import { findExpired, lapseExpired, renewLeases } from "./leases.ts";
import { addLineage } from "./scopes.ts";
import { admit, book, release } from "./settlement.ts";
import { tagsToText } from "./tag-text.ts";

interface Write {
  readonly request: AdmissionRequest | Booking;
  /** One for an admission, and one for each record of a booking. */
  readonly places: readonly Place[];
  readonly resolve: (result: BookingResult) => void;
  readonly reject: (error: unknown) => void;
}

type Outcome = (BookingResult & { readonly noted?: boolean }) | Error;

const MAX_BATCH = 1000;
const EXPIRY_CHECK_MS = 1000;

/** Admissions and bookings, in order. Those that arrive together share a transaction and its commit. */
export class WriteQueue {
  readonly #store: Store;
  readonly #leaseMs: number;
  readonly #waiting: Write[] = [];
  #draining: Promise<void> | null = null;
  /** The notes whose leases this process renews. */
  readonly #leased = new Set<string>();
  #renewals: NodeJS.Timeout | null = null;
  #renewalDue = false;
  #expiryCheckedAt = Number.NEGATIVE_INFINITY;
  /** Notes of calls that were never sent, which a failed write may have left. An outage must cost nothing. */
  readonly #strays = new Set<string>();

  constructor(store: Store, leaseMs: number) {
    this.#store = store;
    this.#leaseMs = leaseMs;
  }

  admit(request: AdmissionRequest): Promise<WriteResult> {
    const places = [{ at: Math.floor(request.at), tags: tagsToText(request.scope.tags) }];
    return new Promise((resolve, reject) => this.#enqueue({ request, places, resolve, reject }));
  }

  book(booking: Booking): Promise<BookingResult> {
    const tags = tagsToText(booking.scope.tags);
    const places = booking.records.map((record) => ({
      at: record.kind === "model" ? Date.parse(record.requestStartedAt) : Math.floor(booking.at),
      tags,
    }));
    return new Promise((resolve, reject) => this.#enqueue({ request: booking, places, resolve, reject }));
  }

  async close(): Promise<void> {
    await this.#draining;
    this.#stopRenewing();
  }

  #enqueue(write: Write): void {
    this.#waiting.push(write);
    this.#draining ??= this.#drain();
  }

  async #drain(): Promise<void> {
    // Callers that the last commit let go have their next write queued by the end of this turn.
    await nextTurn();
    while (this.#waiting.length > 0 || this.#renewalDue) {
      await this.#commit(this.#waiting.splice(0, MAX_BATCH));
      await nextTurn();
    }
    this.#draining = null;
  }

  async #commit(batch: readonly Write[]): Promise<void> {
    const writeId = newId("w");
    const renew = this.#renewalDue;
    this.#renewalDue = false;
    let outcomes: Outcome[];
    try {
      outcomes = await this.#store.change((changes) => {
        if (renew) renewLeases(changes.session, this.#store.driver.dialect, this.#leased, this.#leaseMs);
        return this.#apply(changes, batch, writeId);
      });
      this.#strays.clear();
    } catch (error) {
      const concernsAll = error instanceof RunmeterError && error.code.startsWith("ledger_");
      if (!concernsAll && batch.length > 1) {
        this.#renewalDue ||= renew;
        for (const write of batch) await this.#commit([write]);
        return;
      }
      outcomes = batch.map(() => (error instanceof Error ? error : new Error(messageOf(error))));
    }
    for (const [index, write] of batch.entries()) this.#finish(write, outcomes[index]!);
  }

  async #apply(changes: Changes, batch: readonly Write[], writeId: string): Promise<Outcome[]> {
    const checksExpiry =
      performance.now() - this.#expiryCheckedAt >= Math.min(EXPIRY_CHECK_MS, this.#leaseMs);
    const expired = checksExpiry ? await findExpired(changes.session, this.#store.driver.dialect) : [];
    const scopes = new Set(expired.map(([, scope]) => scope));
    const entries = [...this.#strays, ...expired.map(([id]) => id)];
    const places: Place[] = [];
    for (const write of batch) {
      const { request } = write;
      addLineage(scopes, request.scope);
      for (const place of write.places) places.push(place);
      if ("decide" in request) entries.push(request.id);
      else for (const id of idsOf(request)) entries.push(id);
    }
    await changes.lock({ scopes, entries, places });
    if (checksExpiry) this.#expiryCheckedAt = performance.now();
    for (const id of this.#strays) release(changes, id);
    // The first write tells of the thresholds that ended leases have reached.
    const lapsed = lapseExpired(changes, expired);
    return batch.map(({ request, places }) => {
      if (!("decide" in request)) return book(changes, request, places, writeId, lapsed.splice(0));
      const noted = admit(changes, request, places[0]!, this.#leaseMs);
      if (noted instanceof Error) return noted;
      const alerts = changes.balances.fireAlerts(places.concat(lapsed.splice(0)), writeId);
      return { alerts, superseded: false, noted };
    });
  }

  #finish({ request, resolve, reject }: Write, outcome: Outcome): void {
    const failed = outcome instanceof Error;
    if ("decide" in request) {
      if (!failed && outcome.noted) this.#lease(request.id);
      else this.#leased.delete(request.id);
      if (failed) this.#strays.add(request.id);
    } else {
      // Also after a failure: if the booking never comes again, its holds must end.
      for (const id of idsOf(request)) this.#leased.delete(id);
      if (failed) for (const id of request.released) this.#strays.add(id);
    }
    if (failed) reject(outcome);
    else resolve(outcome);
  }

  #lease(id: string): void {
    this.#leased.add(id);
    this.#renewals ??= setInterval(() => {
      if (this.#leased.size === 0) return this.#stopRenewing();
      this.#renewalDue = true;
      this.#draining ??= this.#drain();
    }, this.#leaseMs / 3).unref();
  }

  #stopRenewing(): void {
    if (this.#renewals !== null) clearInterval(this.#renewals);
    this.#renewals = null;
  }
}

function idsOf({ records, released, abandoned }: Booking): string[] {
  return records.map(({ recordId }) => recordId).concat(released, abandoned);
}
