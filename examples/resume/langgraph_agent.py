"""Settles a claim with LangGraph. It takes whole answers from Chat Completions, and has HTTP tools and no checkpointer."""

import os
import sys
from datetime import datetime

import httpx
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

api = httpx.Client(base_url=os.environ["CLAIMS_API"], timeout=60)


def call(method: str, path: str, body: dict[str, str | int] | None = None) -> str:
    result = api.request(method, path, json=body).text
    print("<-", result, flush=True)
    return result


@tool
def read_claim(claim: str) -> str:
    """Read a claim."""
    return call("GET", f"/claims/{claim}")


@tool
def check_fraud(claim: str) -> str:
    """Get a claim's fraud score."""
    return call("GET", f"/claims/{claim}/fraud")


@tool
def pay(claim: str, amount: int, note: str) -> str:
    """Pay a claim."""
    return call("POST", "/payouts", {"claim": claim, "amount": amount, "note": note})


@tool
def send_letter(claim: str, note: str) -> str:
    """Write to the customer."""
    return call("POST", "/letters", {"claim": claim, "note": note})


@tool
def close_claim(claim: str, note: str) -> str:
    """Close a claim."""
    return call("PATCH", f"/claims/{claim}", {"status": "closed", "note": note})


tools = [read_claim, check_fraud, pay, send_letter, close_claim]
model = ChatOpenAI(model="gpt-4.1").bind_tools(tools)


def think(state: MessagesState) -> MessagesState:
    prompt = SystemMessage(f"You settle insurance claims. It is {datetime.now():%A, %B %d, %Y, %H:%M:%S}.")
    answer = model.invoke([prompt, *state["messages"]])
    print(answer.text, flush=True)
    for request in answer.tool_calls:
        print("->", request["id"], request["name"], request["args"], flush=True)
    return {"messages": [answer]}


graph = StateGraph(MessagesState)
graph.add_node("model", think)
graph.add_node("tools", ToolNode(tools))
graph.add_edge(START, "model")
graph.add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "model")

task = f"Check claim {sys.argv[1]}, pay it, write to the customer and close it."
graph.compile().invoke({"messages": [HumanMessage(task)]})
