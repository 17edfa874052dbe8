// Run with: npm ci && VIGIL_WEBHOOK_SECRET=whsec_... node receiver.mjs

import { existsSync, mkdirSync } from "node:fs";
import { appendFile, writeFile } from "node:fs/promises";

import express from "express";
import { verify } from "vigil-gate";

const secret = process.env.VIGIL_WEBHOOK_SECRET;
if (!secret) throw new Error("set VIGIL_WEBHOOK_SECRET");

// Put your own work here.
async function handle(envelope) {
  await appendFile("events.jsonl", JSON.stringify(envelope) + "\n");
}

// Drops a repeat, by the id in the signed body: the X-VIGIL-Delivery header is not signed.
// The id is recorded only after `handle` succeeds, so VIGIL's retry of a failure is handled.
// A repeat that arrives meanwhile shares the outcome. With several processes, keep the ids
// under a unique key in your database instead.
const running = new Map();
mkdirSync("handled", { recursive: true });

async function handleOnce(envelope) {
  const marker = `handled/${encodeURIComponent(envelope.id)}`;
  if (!running.has(marker) && !existsSync(marker)) {
    const work = handle(envelope).then(() => writeFile(marker, ""));
    running.set(marker, work.finally(() => running.delete(marker)));
  }
  await running.get(marker);
}

const app = express();

// express.raw keeps the bytes. Put this route before any app.use(express.json()).
app.post("/vigil", express.raw({ type: () => true, limit: "2mb" }), async (request, response) => {
  const body = request.body ?? "";
  if (!verify(secret, request.get("X-VIGIL-Signature"), body)) {
    return response.status(401).send("bad signature");
  }
  await handleOnce(JSON.parse(body));
  response.sendStatus(204);
});

app.listen(process.env.PORT ?? 8000, "127.0.0.1");
