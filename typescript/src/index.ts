/** The X-VIGIL-Signature header: `t=<unix>,v1=<hex hmac-sha256(secret, "{t}.{body}")>`. */

import { createHmac, timingSafeEqual } from "node:crypto";
import { types } from "node:util";

/** A request's body exactly as it arrived. A `Buffer` is a `Uint8Array`. */
export type RawBody = Uint8Array | ArrayBuffer | string;

/** Whatever a framework gives for a header. Only a string can pass. */
export type Header = string | readonly string[] | null | undefined;

// A number is exact up to 15 digits.
const TIMESTAMP = /^(0|[1-9][0-9]{0,14})$/;

/** The header's value for `body`, dated now or at `timestamp` (Unix seconds). */
export function sign(secret: string, body: RawBody, timestamp: number = unixNow()): string {
  if (!TIMESTAMP.test(String(timestamp))) {
    throw new RangeError(`timestamp must be whole Unix seconds, not ${timestamp}`);
  }
  return `t=${timestamp},v1=${signature(key(secret), raw(body), timestamp)}`;
}

/**
 * Whether `header` signs the raw `body`, and is dated within `tolerance` seconds of `now`.
 *
 * No header makes it throw. An empty secret or a parsed body throws a `TypeError`.
 */
export function verify(
  secret: string,
  header: Header,
  body: RawBody,
  tolerance = 300,
  now: number = unixNow(),
): boolean {
  const signingKey = key(secret);
  const bytes = raw(body);
  if (typeof header !== "string") return false;

  const [dated, ...others] = values(header, "t=");
  if (dated === undefined || others.length > 0 || !TIMESTAMP.test(dated)) return false;

  const timestamp = Number(dated);
  const expected = Buffer.from(signature(signingKey, bytes, timestamp));
  const matches = values(header, "v1=")
    .map((hex) => Buffer.from(hex))
    .some((given) => given.length === expected.length && timingSafeEqual(given, expected));
  return matches && Math.abs(now - timestamp) <= tolerance;
}

function values(header: string, prefix: string): string[] {
  return header
    .split(",")
    .filter((part) => part.startsWith(prefix))
    .map((part) => part.slice(prefix.length));
}

function signature(secret: string, body: Uint8Array | string, timestamp: number): string {
  return createHmac("sha256", secret).update(`${timestamp}.`).update(body).digest("hex");
}

function unixNow(): number {
  return Math.floor(Date.now() / 1000);
}

function key(secret: unknown): string {
  if (!secret) {
    throw new TypeError("the secret is empty, so anyone could sign: pass the webhook's whsec_...");
  }
  if (typeof secret !== "string") {
    throw new TypeError(`the secret must be a string, not ${typeof secret}`);
  }
  return secret;
}

// Not `instanceof`, which fails for values from another realm, such as a test runner's sandbox.
function raw(body: unknown): Uint8Array | string {
  if (typeof body === "string" || types.isUint8Array(body)) return body;
  if (types.isArrayBuffer(body)) return new Uint8Array(body);
  throw new TypeError(
    `the body must be the raw request bytes, not ${typeof body}: ` +
      "a body that has already been parsed cannot be signed or verified",
  );
}
