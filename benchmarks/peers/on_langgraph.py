"""LangGraph with its SQLite checkpointer and durability="sync", which stores each step before the next."""

import operator
import uuid
from contextlib import asynccontextmanager
from typing import Annotated, TypedDict

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send

from benchmarks.peers import diamonds, main


class State(TypedDict):
    size: int
    done: Annotated[int, operator.add]


async def step(state):
    return {"done": 1}


async def repeat(state):
    return "step" if state["done"] < state["size"] else END


async def spread(state):
    return [Send("step", {})] * state["size"]


class LangGraph:
    def __init__(self, saver):
        loop = StateGraph(State).add_node(step).add_edge(START, "step").add_conditional_edges("step", repeat)
        fan = StateGraph(State).add_node("start", step).add_node(step).add_node("join", step)
        fan.add_edge(START, "start").add_conditional_edges("start", spread).add_edge("step", "join")
        self.loop, self.fan = loop.compile(checkpointer=saver), fan.compile(checkpointer=saver)

    async def chain(self, size):
        return await self.invoke(self.loop, size)

    async def fanout(self, size):
        return await self.invoke(self.fan, size)

    async def runs(self, count):
        return await diamonds(self, count, in_flight=50)

    async def invoke(self, graph, size):
        config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 10**9}
        return (await graph.ainvoke({"size": size}, config, durability="sync"))["done"]


@asynccontextmanager
async def open_langgraph(folder):
    async with AsyncSqliteSaver.from_conn_string(str(folder / "langgraph.db")) as saver:
        yield LangGraph(saver)


if __name__ == "__main__":
    main(open_langgraph)
