"""Settles a claim with the OpenAI Agents SDK. It streams from the Responses API, and has HTTP and MCP tools."""

import asyncio
import os
import sys
from datetime import datetime

import httpx
from agents import Agent, RunContextWrapper, RunHooks, Runner, Tool, function_tool
from agents.items import ModelResponse
from agents.mcp import MCPServerStreamableHttp, create_static_tool_filter

api = httpx.AsyncClient(base_url=os.environ["CLAIMS_API"], timeout=60)


@function_tool
async def read_claim(claim: str) -> str:
    """Read a claim."""
    return (await api.get(f"/claims/{claim}")).text


@function_tool
async def pay(claim: str, amount: int, note: str) -> str:
    """Pay a claim."""
    return (await api.post("/payouts", json={"claim": claim, "amount": amount, "note": note})).text


@function_tool
async def close_claim(claim: str, note: str) -> str:
    """Close a claim."""
    return (await api.patch(f"/claims/{claim}", json={"status": "closed", "note": note})).text


class Progress(RunHooks[None]):
    """Prints the calls that the model asks for, and their results."""

    async def on_llm_end(self, context: RunContextWrapper[None], agent: Agent[None], response: ModelResponse) -> None:
        for item in response.output:
            if item.type == "function_call":
                print("\n->", item.call_id, item.name, item.arguments, flush=True)

    async def on_tool_end(self, context: RunContextWrapper[None], agent: Agent[None], tool: Tool, result: str) -> None:
        print("<-", result, flush=True)


async def settle(claim: str) -> None:
    async with MCPServerStreamableHttp(
        {"url": os.environ["CLAIMS_MCP"], "timeout": 60},
        client_session_timeout_seconds=60,
        tool_filter=create_static_tool_filter(allowed_tool_names=["check_fraud", "send_letter"]),
    ) as office:
        agent = Agent[None](
            name="claims-agent",
            model="gpt-5",
            instructions=f"You settle insurance claims. It is {datetime.now().astimezone().isoformat()}.",
            tools=[read_claim, pay, close_claim],
            mcp_servers=[office],
        )
        task = f"Check claim {claim}, pay it, write to the customer and close it."
        async for event in Runner.run_streamed(agent, task, hooks=Progress()).stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                print(event.data.delta, end="", flush=True)
        print()


asyncio.run(settle(sys.argv[1]))
