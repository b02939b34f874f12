import { parseJson, textOf } from "../json.ts";

/** Divides one stream into events. It keeps its place between chunks, and sees each byte once. */
export interface Framing {
  /** The offsets in a chunk, given as Latin-1, at which events end. */
  ends(chunk: string): number[];
  /** The JSON of one whole event, else its text. */
  payload(event: Buffer): unknown;
}

function endsOf(chunk: string, separator: string, from: number, ends: number[]): number[] {
  for (let at = chunk.indexOf(separator, from); at !== -1; at = chunk.indexOf(separator, at)) {
    ends.push((at += separator.length));
  }
  return ends;
}

// A line ends in CRLF, LF or CR, so each of these is the end of one line and then an empty one.
const BLANK_LINE = /\n\n|[\n\r]\r\n?/g;
const DATA_LINE = /(?:^|[\r\n])data:([^\r\n]*)/g;

export function serverSentEvents(): Framing {
  let previous = "";
  let betweenEvents = false;
  return {
    ends(chunk) {
      const ends: number[] = [];
      const first = chunk[0];
      const afterLine = previous === "\n" || previous === "\r";
      if (afterLine && first === "\r") ends.push(chunk[1] === "\n" ? 2 : 1);
      // The LF of a CRLF that ended an event is an event of its own, or a reader would wait for it.
      else if (first === "\n" && (previous === "\n" || betweenEvents)) ends.push(1);
      const from = ends[0] ?? 0;
      if (chunk.includes("\r")) {
        BLANK_LINE.lastIndex = from;
        while (BLANK_LINE.test(chunk)) ends.push(BLANK_LINE.lastIndex);
      } else {
        endsOf(chunk, "\n\n", from, ends);
      }
      previous = chunk.at(-1)!;
      betweenEvents = ends.at(-1) === chunk.length;
      return ends;
    },
    payload(event) {
      const text = textOf(event);
      let data = "";
      for (let line = DATA_LINE.exec(text); line !== null; line = DATA_LINE.exec(text)) data += line[1];
      data = data.trim();
      return data.startsWith("{") ? parseJson(data) : data;
    },
  };
}

export function jsonLines(): Framing {
  return { ends: (chunk) => endsOf(chunk, "\n", 0, []), payload: (event) => parseJson(textOf(event)) };
}

/** The objects of one long JSON array. Each event takes the bracket or comma before it. */
export function jsonArray(): Framing {
  let depth = 0;
  let inString = false;
  let escaped = false;
  return {
    ends(chunk) {
      const ends: number[] = [];
      for (let at = 0; at < chunk.length; at++) {
        const char = chunk[at];
        if (escaped) escaped = false;
        else if (char === '"') inString = !inString;
        else if (inString) escaped = char === "\\";
        else if (char === "{") depth++;
        else if (char === "}" && --depth === 0) ends.push(at + 1);
      }
      return ends;
    },
    payload: (event) => parseJson(textOf(event.subarray(event.indexOf("{")))),
  };
}

const LENGTH_BYTES = 4;
const PRELUDE_BYTES = 12;
const CHECKSUM_BYTES = 4;

/** AWS messages: total length, headers' length, checksum, headers, payload, checksum. The SDK verifies them. */
export function awsEventStream(): Framing {
  let length = 0;
  let position = 0;
  return {
    ends(chunk) {
      const ends: number[] = [];
      for (let at = 0; at < chunk.length; ) {
        if (position < LENGTH_BYTES) {
          length = length * 256 + chunk.charCodeAt(at++);
          position++;
          continue;
        }
        const step = Math.min(Math.max(length - position, 1), chunk.length - at);
        at += step;
        position += step;
        if (position >= length) {
          ends.push(at);
          length = position = 0;
        }
      }
      return ends;
    },
    payload(event) {
      if (event.length < PRELUDE_BYTES) return undefined;
      const start = PRELUDE_BYTES + event.readUInt32BE(LENGTH_BYTES);
      return parseJson(textOf(event.subarray(start, -CHECKSUM_BYTES)));
    },
  };
}
