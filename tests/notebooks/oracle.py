"""Runs notebooks in the real ipykernel, and prints what a front end would show for each cell.

It runs as a job in rung's Linux, so both sides have the same packages and files.
"""

import json
import sys
from typing import Any

from jupyter_client.manager import start_new_kernel

Cell = dict[str, Any]


class FrontEnd:
    """Gathers one cell's messages."""

    def __init__(self) -> None:
        self.cell: Cell = {"stdout": "", "stderr": "", "value": None, "error": None, "outputs": []}
        self.clears_next = False

    def hear(self, message: dict[str, Any]) -> None:
        kind, content = message["msg_type"], message["content"]
        outputs = self.cell["outputs"]
        if kind == "clear_output":
            self.clears_next = content["wait"]
            if not content["wait"]:
                outputs.clear()
        elif self.clears_next and kind in ("stream", "display_data", "execute_result"):
            self.clears_next = False
            outputs.clear()
        if kind == "stream":
            self.cell[content["name"]] += content["text"]
        elif kind == "error":
            self.cell["error"] = [content["ename"], content["evalue"]]
        elif kind in ("display_data", "update_display_data", "execute_result"):
            self.show(kind, content)

    def show(self, kind: str, content: dict[str, Any]) -> None:
        outputs = self.cell["outputs"]
        name = content.get("transient", {}).get("display_id")
        output = {"data": content["data"], "metadata": content["metadata"], "id": name}
        earlier = [it for it in outputs if name and it["id"] == name]
        for it in earlier:
            it.update(output)
        if kind == "execute_result":
            # Of several values, the last is the cell's and the others are displays.
            for it in outputs:
                it.pop("is_value", None)
            self.cell["value"] = content["data"]["text/plain"]
            output["is_value"] = True
        if kind != "update_display_data" or not earlier:
            outputs.append(output)

    def finish(self, reply: dict[str, Any]) -> Cell:
        # rung lists a value among the outputs only if it has more than its text.
        listed = [
            it for it in self.cell["outputs"] if not it.pop("is_value", 0) or len(it["data"]) > 1
        ]
        self.cell["outputs"] = listed
        if reply["status"] == "error" and not self.cell["error"]:
            self.cell["error"] = [reply["ename"], reply["evalue"]]
        # rung has no pager and no next cell to fill, and prints what would go there.
        for payload in reply["payload"]:
            text = payload["data"]["text/plain"] if "data" in payload else payload["text"]
            self.cell["stdout"] += text.removesuffix("\n") + "\n"
        return self.cell


def run(sources: list[str]) -> list[Cell]:
    manager, client = start_new_kernel(startup_timeout=300)
    cells = []
    for source in sources:
        front_end = FrontEnd()
        reply = client.execute_interactive(source, output_hook=front_end.hear, stop_on_error=False)
        cells.append(front_end.finish(reply["content"]))
    client.stop_channels()
    manager.shutdown_kernel(now=True)
    return cells


print(json.dumps(run(json.load(sys.stdin))))
