# {"options": "--max-output 4K"}
# %% {"outputs": [{"text/html": "<b>", "image/png": "AAE=", "application/json": {"n": [null]}}]}
class Rich:
    def _repr_html_(self):
        return "<b>", {"metadata": 1}

    def _repr_png_(self):
        return b"\0\1"

    def _repr_json_(self):
        return {"n": (float("nan"),)}

    def _repr_latex_(self):
        raise NotImplementedError


Rich()

# %% {"outputs": [{"text/plain": "1"}, {"text/markdown": "# ?"}], "value": "<class '__main__.Rich'>"}
from IPython.display import Markdown, display

display(1, Markdown("# \ud800"))
Rich  # noqa: B018

# %% {"outputs": [{"text/plain": "2"}], "truncated": true}
display("x" * 5000, 2)
