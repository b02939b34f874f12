import { invalidArgument } from "../usage/arguments.ts";
import { BoundedMap } from "../usage/bounded-map.ts";

/** Every zone's midnight falls on a quarter of an hour. */
export const QUARTER_HOUR = 900_000;
export const HOUR = 3_600_000;
export const DAY = 86_400_000;

export const WINDOWS = ["day", "week", "month", "total"] as const;
export type BudgetWindow = (typeof WINDOWS)[number];

/** From `start` up to, and without, `end`, in epoch milliseconds. */
export interface Period {
  readonly start: number;
  readonly end: number;
}

export const ALL_TIME: Period = { start: -100_000_000 * DAY, end: 100_000_000 * DAY };

/** The days of one time zone, numbered from 1970-01-01. */
export class Calendar {
  readonly #format: Intl.DateTimeFormat | null;
  readonly #starts = new BoundedMap<number, number>(8192);

  constructor(timeZone: string) {
    this.#format =
      timeZone === "UTC" ? null : new Intl.DateTimeFormat("en-US", { timeZone, weekday: "short" });
  }

  /** The first instant of `day`. Daylight saving can make that 01:00. */
  startOf(day: number): number {
    return this.#format === null ? day * DAY : (this.#starts.get(day) ?? this.#findStart(day, this.#format));
  }

  #findStart(day: number, format: Intl.DateTimeFormat): number {
    let before = day * DAY - 16 * HOUR;
    let after = day * DAY + 16 * HOUR;
    while (after - before > QUARTER_HOUR) {
      const middle = (before + after) / 2;
      const daysAhead = modulo(WEEKDAYS.indexOf(format.format(middle)) - weekdayOf(day), 7);
      if (daysAhead <= 2) after = middle;
      else before = middle;
    }
    return this.#starts.set(day, after);
  }

  dayOf(at: number): number {
    const day = Math.floor(at / DAY);
    return at < this.startOf(day) ? day - 1 : at < this.startOf(day + 1) ? day : day + 1;
  }

  windowAt(window: BudgetWindow, at: number): Period {
    if (window === "total") return ALL_TIME;
    const [first, next] = daysOf(window, this.dayOf(at));
    return { start: this.startOf(first), end: this.startOf(next) };
  }
}

const WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

function modulo(value: number, divisor: number): number {
  return ((value % divisor) + divisor) % divisor;
}

/** 0 is Monday. */
function weekdayOf(day: number): number {
  return modulo(day + 3, 7);
}

function daysOf(window: Exclude<BudgetWindow, "total">, day: number): [first: number, next: number] {
  if (window === "day") return [day, day + 1];
  if (window === "week") return [day - weekdayOf(day), day - weekdayOf(day) + 7];
  const date = new Date(day * DAY);
  return [date.setUTCDate(1) / DAY, date.setUTCMonth(date.getUTCMonth() + 1) / DAY];
}

export function dateOf(day: number): string {
  return new Date(day * DAY).toISOString().slice(0, 10);
}

const calendars = new BoundedMap<string, Calendar>(64);

export function calendarOf(timeZone: unknown = "UTC"): Calendar {
  // Newer engines take an offset for a zone, and it need not be a whole quarter of an hour.
  if (typeof timeZone === "string" && /^[a-z]/i.test(timeZone)) {
    try {
      return calendars.get(timeZone) ?? calendars.set(timeZone, new Calendar(timeZone));
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
    }
  }
  throw invalidArgument("timeZone", 'the name of a time zone, such as "Europe/Paris"', timeZone);
}

/** A `Date`, epoch milliseconds, an ISO 8601 time with a zone, or a date such as `"2026-03-31"`. */
export type Moment = Date | number | string;

const ISO_MOMENT = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d))?$/;

/** A date alone is the start of that day, or its end. */
export function instantOf(moment: unknown, field: string, calendar: Calendar, side: keyof Period): number {
  if (typeof moment === "string") {
    const [, date = "", time] = ISO_MOMENT.exec(moment) ?? [];
    const day = Date.parse(date) / DAY;
    // Date.parse would take February 30 for a day in March.
    if (!Number.isNaN(day) && dateOf(day) === date) {
      const at = time === undefined ? calendar.startOf(side === "end" ? day + 1 : day) : Date.parse(moment);
      if (!Number.isNaN(at)) return at;
    }
  } else if (moment instanceof Date || typeof moment === "number") {
    const at = new Date(moment).getTime();
    if (!Number.isNaN(at)) return at;
  }
  throw invalidArgument(field, 'a date such as "2026-03-31", or a time with a zone', moment);
}
