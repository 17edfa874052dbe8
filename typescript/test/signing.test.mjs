import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { sign, verify } from "vigil-gate";

const vectors = JSON.parse(readFileSync(new URL("../../tests/signing/vectors.json", import.meta.url)));
const bodyOf = (vector) =>
  "body_hex" in vector ? Buffer.from(vector.body_hex, "hex") : Buffer.from(vector.body);

for (const overrides of vectors.sign) {
  test(`signs ${overrides.name}`, () => {
    const vector = { ...vectors.defaults, ...overrides };
    assert.equal(sign(vector.secret, bodyOf(vector), vector.now), vector.header);
  });
}

for (const [list, expected] of [["sign", true], ["accept", true], ["refuse", false]]) {
  for (const overrides of vectors[list]) {
    test(`${expected ? "accepts" : "refuses"} ${overrides.name}`, () => {
      const vector = { ...vectors.defaults, ...overrides };
      const { secret, header, tolerance, now } = vector;
      assert.equal(verify(secret, header, bodyOf(vector), tolerance, now), expected);
    });
  }
}

test("every kind of raw body gives the same answer", () => {
  const bytes = new TextEncoder().encode("₹");
  for (const body of ["₹", bytes, bytes.buffer, Buffer.from(" ₹").subarray(1)]) {
    assert.equal(verify("whsec_a", sign("whsec_a", "₹"), body), true);
  }
});

test("a header that is not a string is refused", () => {
  for (const header of [undefined, [sign("whsec_a", "{}")], 7, {}]) {
    assert.equal(verify("whsec_a", header, "{}"), false);
  }
});

test("a tolerance that is not a number accepts nothing", () => {
  assert.equal(verify("whsec_a", sign("whsec_a", "{}", 1), "{}", Number("5m")), false);
});

test("an empty secret is a programming error", () => {
  for (const secret of ["", undefined]) {
    assert.throws(() => verify(secret, undefined, "{}"), /secret is empty/);
    assert.throws(() => sign(secret, "{}"), /secret is empty/);
  }
});

test("a parsed body is a programming error", () => {
  for (const body of [{}, [], undefined]) {
    assert.throws(() => verify("whsec_a", undefined, body), /already been parsed/);
    assert.throws(() => sign("whsec_a", body), /already been parsed/);
  }
});

test("a timestamp that no verifier reads is not signed", () => {
  for (const timestamp of [1.5, -1, 1e15, NaN]) {
    assert.throws(() => sign("whsec_a", "{}", timestamp), /whole Unix seconds/);
  }
});
