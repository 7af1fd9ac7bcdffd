// Settles a claim with the AI SDK. It streams from Anthropic's Messages API, and has HTTP and MCP tools.
import { anthropic } from "@ai-sdk/anthropic";
import { createMCPClient } from "@ai-sdk/mcp";
import { isStepCount, streamText, tool } from "ai";
import { z } from "zod";

const { CLAIMS_API, CLAIMS_MCP } = z.object({ CLAIMS_API: z.url(), CLAIMS_MCP: z.url() }).parse(process.env);

const readClaim = tool({
  description: "Read a claim.",
  inputSchema: z.object({ claim: z.string() }),
  execute: async ({ claim }): Promise<string> => (await fetch(`${CLAIMS_API}/claims/${claim}`)).text(),
});

const office = await createMCPClient({ transport: { type: "http", url: CLAIMS_MCP } });
try {
  const result = streamText({
    model: anthropic("claude-sonnet-4-5"),
    instructions: `You settle insurance claims. It is ${new Date()}.`,
    prompt: `Check claim ${process.argv[2]}, pay it, write to the customer and close it.`,
    tools: { ...(await office.tools()), read_claim: readClaim },
    stopWhen: isStepCount(10),
  });
  for await (const part of result.stream) {
    if (part.type === "text-delta") process.stdout.write(part.text);
    if (part.type === "tool-call") console.log("\n->", part.toolCallId, part.toolName, JSON.stringify(part.input));
    if (part.type === "tool-result") console.log("<-", JSON.stringify(part.output));
    if (part.type === "tool-error") console.log("<-", String(part.error));
    if (part.type === "error") throw part.error;
  }
  console.log();
} finally {
  await office.close();
}
