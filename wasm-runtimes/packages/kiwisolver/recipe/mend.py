"""Gives kiwisolver's functions, in the folder argv[1], the types by which CPython calls them.

wasm checks a function's type at each indirect call.
"""

import sys

from edits import Edit, apply

# `tp_clear` returns an `int`.
CLEAR = (r"^void(\s+\w+_clear\(.*\s+\{[^}]*)\}", r"int\1    return 0;\n}", 1)


def second_parameter(names: str) -> Edit:
    """A method that takes no argument, or a getter, is still passed two pointers."""
    pattern = rf"^(\w+_(?:{names.replace(' ', '|')})\(.*self) ?\)$"
    return pattern, r"\1, void * = nullptr)", len(names.split())


EDITS = {
    "constraint.cpp": [CLEAR, second_parameter("expression op strength violated")],
    "expression.cpp": [CLEAR, second_parameter("terms constant value")],
    # Only a Python without the GIL takes this lock.
    "kiwisolver.cpp": [(r"^std::recursive_mutex .*", "", 1)],
    "solver.cpp": [second_parameter("updateVariables reset dump dumps")],
    "strength.cpp": [second_parameter("weak medium strong required")],
    "term.cpp": [CLEAR, second_parameter("variable coefficient value")],
    "variable.cpp": [CLEAR, second_parameter("name context value")],
}

if __name__ == "__main__":
    apply(sys.argv[1], EDITS)
