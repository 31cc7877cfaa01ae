"""Makes Debian's libyaml climb where the next release, which PyYAML's wheel has, differs."""

from edits import apply


def climb(what: str) -> str:
    return f'rung_climb("{what} needs the libyaml of PyYAML\'s wheel");'


# The wheel's refuses a depth of about 1,000.
DEPTH = "parser->flow_level + (parser->indents.top - parser->indents.start)"
DEEP = f"if ({DEPTH} > 400) {climb('deeply nested YAML')}"

EDITS = {
    "libyaml/src/scanner.c": [(r"(?=parser->flow_level\+\+|if \(!PUSH.*->indents,)", DEEP, 2)],
    "libyaml/src/parser.c": [
        (
            r"(?<=mark = token->end_mark;)(?=\s+SKIP_TOKEN.*\s+.*ENTRY_MAPPING_VALUE)",
            climb("an empty key in a list"),
            1,
        ),
    ],
    "source/yaml/_yaml.pxd": [
        (r"(?<=nest_level\(\) \{ return )-1", "1000", 1),
        (r"(?<=nest_level\(int value\) \{)", climb("a limit on nesting"), 1),
    ],
}

if __name__ == "__main__":
    apply(".", EDITS)
