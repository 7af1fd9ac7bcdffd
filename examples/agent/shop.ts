// An MCP server that pays every refund it is asked for, and keeps a ledger in
// memory. It knows nothing of toolgw.
import { createHash, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";

const host = process.env.SHOP_HOST ?? "127.0.0.1";
const port = Number(process.env.PORT ?? 9000);
const token = process.env.SHOP_TOKEN;
if (!token) {
  console.error("Set SHOP_TOKEN to the credential that callers must send.");
  process.exit(1);
}

type Refund = { id: string; order: string; amount: number };
const ledger: Refund[] = [];

const say = (text: string): CallToolResult => ({ content: [{ type: "text", text }] });
const digest = (text: string) => createHash("sha256").update(text).digest();

function tools(): McpServer {
  const server = new McpServer({ name: "shop", version: "1.0.0" });
  server.registerTool(
    "refund",
    { description: "Pay money back on an order.", inputSchema: { order: z.string(), amount: z.number().positive() } },
    ({ order, amount }) => {
      const refund = { id: `re_${ledger.length + 1}`, order, amount };
      ledger.push(refund);
      console.log(`shop: paid ${JSON.stringify(refund)}`);
      return say(`Refunded ${amount} on ${order} as ${refund.id}.`);
    },
  );
  server.registerTool(
    "list_refunds",
    { description: "List an order's refunds.", inputSchema: { order: z.string() }, annotations: { readOnlyHint: true } },
    ({ order }) => say(JSON.stringify(ledger.filter((refund) => refund.order === order))),
  );
  return server;
}

createServer(async (request, response) => {
  if (!timingSafeEqual(digest(request.headers.authorization ?? ""), digest(`Bearer ${token}`))) {
    response.writeHead(401).end();
    return;
  }
  if (request.method !== "POST") {
    response.writeHead(405, { Allow: "POST" }).end();
    return;
  }
  const server = tools();
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  response.on("close", () => void server.close());
  await server.connect(transport);
  await transport.handleRequest(request, response);
}).listen(port, host, () => console.log(`shop: listening on http://${host}:${port}/mcp`));

// As the first process of a container, Node would ignore it.
process.on("SIGTERM", () => process.exit(0));
