"""IPython's history, for a session that keeps none on disk."""

import fnmatch
from typing import Any

from IPython.core.history import DummyDB, HistoryManager

from rung_cell import history


class SessionHistory(HistoryManager):
    """Has no database and no thread, and answers for those from the session's own cells."""

    def __init__(self, shell: Any) -> None:
        super().__init__(shell=shell, parent=shell, enabled=False, hist_file=":memory:")
        self.output_hist = history.outputs

    def init_db(self) -> None:
        self.db = DummyDB()

    def go_to(self, end: int) -> None:
        """Makes the history that of the cells before number `end`."""
        if len(self.input_hist_raw) > end:
            # The shell has started for cell `end`, and was given that too.
            del self.input_hist_raw[end:], self.input_hist_parsed[end:]
            self._iii, self._ii, self._i, self._i00 = ["", "", "", *self.input_hist_raw][-4:]
        for number in range(len(self.input_hist_raw), end):
            self.store_inputs(number, history.inputs[number])

    def store_inputs(self, line_num: int, source: str, source_raw: str | None = None) -> None:
        super().store_inputs(line_num, source, source_raw)
        self.db_input_cache.clear()
        # IPython leaves `exit` out, after which `In` would not go by the cells' numbers.
        if len(self.input_hist_raw) == line_num:
            self.input_hist_raw.append(source)
            self.input_hist_parsed.append(source)

    def get_tail(
        self,
        n: int | None = 10,
        raw: bool = True,
        output: bool = False,
        include_latest: bool = False,
    ) -> list[Any]:
        entries = list(self.get_range(raw=raw, output=output))
        return (entries if include_latest else entries[:-1])[-(n or 10) :]

    def search(
        self,
        pattern: str = "*",
        raw: bool = True,
        search_raw: bool = True,
        output: bool = False,
        n: int | None = None,
        unique: bool = False,
    ) -> list[Any]:
        texts = self.input_hist_raw if search_raw else self.input_hist_parsed
        found = {
            texts[entry[1]] if unique else entry[1]: entry
            for entry in self.get_range(raw=raw, output=output)
            if fnmatch.fnmatchcase(texts[entry[1]], pattern)
        }
        return sorted(found.values())[-(n or 0) :]
