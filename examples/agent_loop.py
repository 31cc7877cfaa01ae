"""An agent that acts by writing Python, which calls the host's tools from inside a sandbox.

No model is used here: `ScriptedModel` is a stand-in that plays back three fixed replies. Put a call
to a real model in its place, and the rest stays as it is. The orders are made up.

    pip install ./sdk/python
    python examples/agent_loop.py
"""

import inspect
import re
from collections.abc import Callable

import rung

MAX_TURNS = 10
TASK = "Refund each order that came more than five days late, and tell me the total."
ORDERS = {
    "A-101": {"price": 40, "days_late": 0},
    "A-102": {"price": 125, "days_late": 9},
    "A-103": {"price": 15, "days_late": 6},
}
refunded: list[str] = []


def list_orders() -> dict[str, dict[str, int]]:
    """Each order, by its id."""
    return ORDERS


def refund(order_id: str) -> int:
    """Pays an order back, and returns the amount."""
    # The sandbox's code is untrusted, so a tool checks its arguments as a server would.
    if order_id not in ORDERS or order_id in refunded:
        raise ValueError(f"{order_id!r} is not the id of an order that can be refunded")
    refunded.append(order_id)
    return ORDERS[order_id]["price"]


class ScriptedModel:
    """NOT A MODEL. It ignores what it is told, but for quoting the last result at the end."""

    def __init__(self) -> None:
        self.script = [
            "orders = list_orders()\norders",
            "late = [id for id, order in orders.items() if order['days_late'] > 5]\nrefund(late)",
            "sum(refund(id) for id in late)",
        ]

    def reply(self, messages: list[str]) -> str:
        if self.script:
            return f"```python\n{self.script.pop(0)}\n```"
        return f"The refunds come to {messages[-1]}."


def observe(result: rung.Result) -> str:
    """What the model is told of its code's run."""
    error = result.error and f"{result.error.name}: {result.error.message}"
    return "\n".join(part for part in (result.stdout, result.value, error, result.hint) if part)


def main() -> None:
    tools: list[Callable[..., object]] = [list_orders, refund]
    manual = [f"{tool.__name__}{inspect.signature(tool)}: {tool.__doc__}" for tool in tools]
    messages = ["Act with a block of Python, or else answer. You can call:", *manual, TASK]
    model = ScriptedModel()
    print(f"user: {TASK}")
    with rung.session(tools=tools, timeout=10) as session:
        for _ in range(MAX_TURNS):
            reply = model.reply(messages)
            print(f"\nscripted stand-in for a model:\n{reply}")
            code = re.search(r"```python\n(.*?)```", reply, re.DOTALL)
            if code is None:
                break
            seen = observe(session.run(code[1]))
            print(f"sandbox: {seen}")
            messages += [reply, seen]
    print(f"\nThe host refunded {', '.join(refunded)}.")


if __name__ == "__main__":
    main()
