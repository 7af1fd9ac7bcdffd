// An agent on the OpenAI Agents SDK that is given the same task twice, as a job
// queue does after a crash. Only the URL and the headers below concern toolgw.
import { Agent, MCPServerStreamableHttp, run, setTracingDisabled } from "@openai/agents";
import { ScriptedModel, assistantMessage, functionCall } from "@openai/agents/testing";
import { z } from "zod";

const order = process.argv[2] ?? "ord_17";
const url = process.env.MCP_URL ?? "http://127.0.0.1:8080/shop";
const token = process.env.MCP_TOKEN;
if (!token) {
  console.error("Set MCP_TOKEN, such as to the output of: toolgw token --agent support-bot");
  process.exit(1);
}

// The run is named after the task, so that every attempt at it has the same one.
const headers = { Authorization: `Bearer ${token}`, "Toolgw-Run": `refund-${order}` };
const shop = new MCPServerStreamableHttp({ name: "shop", url, requestInit: { headers } });

const scripted = !process.env.OPENAI_API_KEY;
if (scripted) console.log("OPENAI_API_KEY is not set, so the model is scripted. The SDK and its tool calls are real.");
setTracingDisabled(true);

/** Returns a model that calls the refund tool once, whatever it is told. */
function scriptedModel(): ScriptedModel {
  return new ScriptedModel([
    [functionCall("refund", { order, amount: 40 }, { callId: "call_1" })],
    [assistantMessage("End of the script.")],
  ]);
}

const textBlock = z.object({ text: z.string() });
const toolOutput = z.union([z.string(), textBlock.transform((block) => block.text)]);

function textOf(output: unknown): string {
  return [output].flat().map((part) => toolOutput.parse(part)).join("\n");
}

try {
  await shop.connect();
  for (const attempt of [1, 2]) {
    const agent = new Agent({
      name: "support-bot",
      instructions: "You handle refunds for a shop.",
      mcpServers: [shop],
      model: scripted ? scriptedModel() : undefined,
    });
    const result = await run(agent, `Refund 40 on order ${order}.`);
    console.log(`\nAttempt ${attempt}`);
    for (const item of result.newItems) {
      if (item.type === "tool_call_output_item") console.log(textOf(item.output));
    }
    if (!scripted) console.log(`The model says: ${result.finalOutput}`);
  }
  console.log(`\nThe shop's ledger: ${textOf(await shop.callTool("list_refunds", { order }))}`);
} catch (error) {
  console.error(`The task failed; its tools are at ${url}: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 1;
} finally {
  await shop.close();
}
