// Drives one real server through toolgw with the TypeScript SDK. TARGET says which
// server it is and how to reach it.
import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { type CallToolResult, CreateMessageRequestSchema, ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

type Target = {
  // folder is the one that server-filesystem serves. Without it, the server is server-everything.
  folder?: string;
} & ({ transport: "http" | "sse"; url: string; token: string } | { transport: "stdio"; command: string[] });

const target: Target = JSON.parse(process.env.TARGET ?? "");
const client = new Client({ name: "toolgw-conformance", version: "1" }, { capabilities: { sampling: {}, elicitation: {} } });

function transport(): Transport {
  if (target.transport === "stdio") {
    return new StdioClientTransport({ command: target.command[0], args: target.command.slice(1) });
  }
  const options = { requestInit: { headers: { Authorization: `Bearer ${target.token}` } } };
  const url = new URL(target.url);
  return target.transport === "sse" ? new SSEClientTransport(url, options) : new StreamableHTTPClientTransport(url, options);
}

async function call(name: string, args: Record<string, unknown>, _meta?: Record<string, unknown>): Promise<CallToolResult> {
  return (await client.callTool({ name, arguments: args, _meta })) as CallToolResult;
}

function text(result: CallToolResult): string {
  return result.content.map((block) => (block.type === "text" ? block.text : "")).join("\n");
}

// repeatToken checks that a result is the notice of a duplicate, and returns its token.
function repeatToken(result: CallToolResult): string {
  const problem = result._meta?.["toolgw/problem"] as { code: string; outcome: string } | undefined;
  assert.deepEqual([result.isError, problem?.code, problem?.outcome], [true, "duplicate", "done"], text(result));
  const token = /toolgw_repeat="([^"]+)"/.exec(text(result));
  assert.ok(token, text(result));
  return token[1];
}

function everything(): void {
  test("a read runs each time", async () => {
    for (let i = 0; i < 2; i++) {
      const result = await call("echo", { message: "hello" });
      assert.deepEqual([text(result), result._meta], ["Echo: hello", undefined]);
    }
  });

  test("progress arrives before the result", async () => {
    const steps: number[] = [];
    const params = { name: "trigger-long-running-operation", arguments: { duration: 0.6, steps: 3 } };
    const result = await client.callTool(params, undefined, { onprogress: ({ progress }) => steps.push(progress) });
    assert.match(text(result as CallToolResult), /completed/);
    // The SDK drops a notification that it reads together with the response.
    assert.deepEqual(steps.slice(0, 2), [1, 2]);
  });

  test("sampling happens once, and again with the repeat token", async () => {
    let asked = 0;
    client.setRequestHandler(CreateMessageRequestSchema, () => {
      return { model: "test", role: "assistant", content: { type: "text", text: `sample ${++asked}` } };
    });
    const args = { prompt: "Say something" };
    assert.match(text(await call("trigger-sampling-request", args)), /sample 1/);
    const toolgw_repeat = repeatToken(await call("trigger-sampling-request", args));
    assert.equal(asked, 1);
    assert.match(text(await call("trigger-sampling-request", { ...args, toolgw_repeat })), /sample 2/);
  });

  test("elicitation reaches the client, and its answer the tool", async () => {
    client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { name: "Ada Lovelace" } }));
    assert.match(text(await call("trigger-elicitation-request", {})), /Ada Lovelace/);
  });

  test("a task runs to its result", async () => {
    const seen: string[] = [];
    const params = { name: "simulate-research-query", arguments: { topic: "gateways" } };
    for await (const message of client.experimental.tasks.callToolStream(params, undefined, { task: { ttl: 60_000 } })) {
      assert.ifError(message.type === "error" ? message.error : null);
      seen.push(message.type === "result" ? text(message.result as CallToolResult) : message.type);
    }
    assert.equal(seen[0], "taskCreated");
    assert.match(seen.at(-1) ?? "", /Research Report: gateways/);
  });

  test("resources are listed and read", async () => {
    const { uri } = (await client.listResources()).resources[0];
    const [content] = (await client.readResource({ uri })).contents;
    assert.equal(content.uri, uri);
    assert.match("text" in content ? content.text : "", /Everything Server/);
  });

  test("prompts are listed and filled in", async () => {
    assert.ok((await client.listPrompts()).prompts.some(({ name }) => name === "args-prompt"));
    const [{ content }] = (await client.getPrompt({ name: "args-prompt", arguments: { city: "Oslo" } })).messages;
    assert.match(content.type === "text" ? content.text : "", /Oslo/);
  });
}

// ledger makes a file, and an edit that adds a line to it each time it runs.
async function ledger(folder: string, name: string) {
  const path = join(folder, name);
  await writeFile(path, "end\n");
  return {
    edit: { path, edits: [{ oldText: "end", newText: "paid\nend" }] },
    payments: async (): Promise<number> => (await readFile(path, "utf8")).split("paid").length - 1,
  };
}

function filesystem(folder: string): void {
  test("a duplicate write changes the file once, even before tools are listed", async () => {
    const { edit, payments } = await ledger(folder, "duplicate.txt");
    assert.ok(!(await call("edit_file", edit)).isError);
    repeatToken(await call("edit_file", edit));
    assert.equal(await payments(), 1);
  });

  test("only writes advertise the repeat argument", async () => {
    const { tools } = await client.listTools();
    const repeatable = tools.filter((tool) => tool.inputSchema.properties?.toolgw_repeat).map((tool) => tool.name);
    assert.deepEqual(repeatable, ["edit_file", "move_file"]);
  });

  test("a repeat token is good for one more write", async () => {
    const { edit, payments } = await ledger(folder, "repeat.txt");
    await call("edit_file", edit);
    const again = { ...edit, toolgw_repeat: repeatToken(await call("edit_file", edit)) };
    assert.ok(!(await call("edit_file", again)).isError);
    assert.equal(await payments(), 2);
    await call("edit_file", again);
    assert.equal(await payments(), 2);
  });

  test("twins that are sent together change the file once", async () => {
    const { edit, payments } = await ledger(folder, "twins.txt");
    await Promise.all(Array.from({ length: 8 }, () => call("edit_file", edit)));
    assert.equal(await payments(), 1);
  });

  test("a retry with a key is replayed, and fits the output schema", async () => {
    const { edit, payments } = await ledger(folder, "keyed.txt");
    const key = { "toolgw/idempotency-key": "k-1" };
    const first = await call("edit_file", edit, key);
    assert.deepEqual(await call("edit_file", edit, key), { ...first, _meta: { "toolgw/replayed": true } });
    assert.equal(await payments(), 1);
  });

  test("idempotent writes and reads always run", async () => {
    const path = join(folder, "state.txt");
    for (const content of ["A", "B", "A"]) {
      await call("write_file", { path, content });
      assert.equal(await readFile(path, "utf8"), content);
      assert.equal(text(await call("read_text_file", { path })), content);
    }
  });
}

describe(target.folder ? "server-filesystem" : "server-everything", () => {
  before(() => client.connect(transport()));
  after(() => client.close());
  if (target.folder) {
    filesystem(target.folder);
  } else {
    everything();
  }
});
