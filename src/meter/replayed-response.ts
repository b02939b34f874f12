import { textOf } from "../wire/json.ts";

/** `original`, with a stream in the place of its body. */
export function withStream(original: Response, body: ReadableStream<Uint8Array>): Response {
  const origin = { url: { value: original.url }, redirected: { value: original.redirected } };
  return Object.defineProperties(new Response(body, original), origin);
}

// Defined on first use, since merely naming Response makes Node load its whole HTTP client.
function defineReplayedResponse() {
  // Node's types declare Response's members as fields, which a subclass could not override with accessors.
  const Base = Response as new (body: null, init: ResponseInit) => object;

  return class ReplayedResponse extends Base {
    readonly #original: Response;
    /** The bytes, until they are read or a response is built on them. */
    #content: Uint8Array | Response | null;

    constructor(original: Response, content: Uint8Array | Response) {
      super(null, { status: original.status, statusText: original.statusText });
      this.#original = original;
      this.#content = content;
    }

    get headers(): Headers {
      return this.#original.headers;
    }

    get url(): string {
      return this.#original.url;
    }

    get redirected(): boolean {
      return this.#original.redirected;
    }

    get type(): Response["type"] {
      return this.#original.type;
    }

    get body(): Response["body"] {
      return this.#built().body;
    }

    get bodyUsed(): boolean {
      return this.#content instanceof Response ? this.#content.bodyUsed : this.#content === null;
    }

    async text(): Promise<string> {
      return this.#takeText() ?? this.#built().text();
    }

    async json(): Promise<unknown> {
      return JSON.parse(this.#takeText() ?? (await this.#built().text()));
    }

    arrayBuffer(): Promise<ArrayBuffer> {
      return this.#built().arrayBuffer();
    }

    async bytes(): Promise<Uint8Array> {
      return new Uint8Array(await this.arrayBuffer());
    }

    blob(): Promise<Blob> {
      return this.#built().blob();
    }

    formData(): Promise<FormData> {
      return this.#built().formData();
    }

    clone(): object {
      const content = this.#content;
      return new ReplayedResponse(
        this.#original,
        content instanceof Uint8Array ? content : this.#built().clone(),
      );
    }

    #takeText(): string | undefined {
      const content = this.#content;
      if (!(content instanceof Uint8Array)) return undefined;
      this.#content = null;
      return textOf(content);
    }

    /** Once the bytes are read, the original answers: its own body is used up too. */
    #built(): Response {
      if (this.#content instanceof Uint8Array) this.#content = new Response(this.#content, this.#original);
      return this.#content ?? this.#original;
    }
  };
}

let ReplayedResponse: ReturnType<typeof defineReplayedResponse> | undefined;

/**
 * A response whose body we have read, as if we had not. Building a stream costs a tenth of a whole call on
 * loopback, so one is built only for a caller who asks for it.
 */
export function withBytes(original: Response, bytes: Uint8Array): Response {
  ReplayedResponse ??= defineReplayedResponse();
  return new ReplayedResponse(original, bytes) as unknown as Response;
}
