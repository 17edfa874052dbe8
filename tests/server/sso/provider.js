// Runs oidc-provider with one client. Its accounts are in a JSON file, which a test may change.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const [certificate, accountsFile, callback, secret] = process.argv.slice(2);
const pem = readFileSync(certificate);
const server = createServer({ cert: pem, key: pem });
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));

// VIGIL is at 127.0.0.1, so the browser treats this as another site.
const issuer = `https://localhost:${server.address().port}`;
const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "vigil",
      client_secret: secret,
      redirect_uris: [callback],
      grant_types: ["authorization_code", "refresh_token"],
    },
  ],
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  features: { devInteractions: { enabled: false } },
  pkce: { required: () => true },
  rotateRefreshToken: true,
  findAccount(context, sub) {
    const groups = JSON.parse(readFileSync(accountsFile))[sub];
    const claims = () => ({ sub, groups, email: `${sub}@example.com`, email_verified: true });
    return groups ? { accountId: sub, claims } : undefined;
  },
});

// The package's own login page loads a font from the internet, so this one stands in.
async function logIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form method="post"><input name="login"><button>Log in</button></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("login");
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

const serve = provider.callback();
server.on("request", (request, response) =>
  request.url.startsWith("/interaction/") ? logIn(request, response) : serve(request, response),
);
console.log(`serving ${issuer}`);
