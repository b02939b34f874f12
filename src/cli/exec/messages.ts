import type { IncomingMessage } from "node:http";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import zlib from "node:zlib";

/** A request that the proxy answers itself. */
export class Rejection extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

// The first of these concern one connection. The rest describe bytes that fetch decodes and the meter may edit.
const NOT_FORWARDED =
  /^(?:connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|host|expect|alt-svc|accept-encoding|content-(?:length|encoding|md5|digest))$/;

/** `headers` are named in lower case. */
export function forwarded(headers: readonly [string, string][]): [string, string][] {
  const connection = headers.filter(([name]) => name === "connection");
  const hopByHop = connection.flatMap(([, value]) => value.toLowerCase().split(/\s*,\s*/));
  return headers.filter(([name]) => !NOT_FORWARDED.test(name) && !hopByHop.includes(name));
}

export function headersOf({ headersDistinct }: IncomingMessage): [string, string][] {
  return Object.entries(headersDistinct).flatMap(([name, values = []]) =>
    values.map((value): [string, string] => [name, value]),
  );
}

/** Above what any provider accepts in one model call. */
const MAX_DECODED_BYTES = 256 * 1024 * 1024;

const DECODERS = new Map<string, typeof zlib.unzip | undefined>([
  ["gzip", zlib.unzip],
  ["x-gzip", zlib.unzip],
  ["deflate", zlib.unzip],
  ["br", zlib.brotliDecompress],
  // From Node 22.15.
  ["zstd", (zlib as { zstdDecompress?: typeof zlib.unzip }).zstdDecompress],
]);

/** The body without its compression, so that the meter can read and bound it. */
export async function bodyOf(request: IncomingMessage): Promise<Buffer | null> {
  const bytes = await buffer(request);
  if (bytes.length === 0 || request.method === "GET" || request.method === "HEAD") return null;
  const encoding = request.headers["content-encoding"]?.toLowerCase() || "identity";
  if (encoding === "identity") return bytes;
  const decode = DECODERS.get(encoding);
  if (decode === undefined)
    throw new Rejection(415, `A request in the encoding ${encoding} cannot be metered`);
  return promisify(decode)(bytes, { maxOutputLength: MAX_DECODED_BYTES }).catch(() => {
    throw new Rejection(400, `A request's body is not valid ${encoding}, or unpacks to more than 256 MB`);
  });
}
