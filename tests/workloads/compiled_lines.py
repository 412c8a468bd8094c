"""Compiles each file named on stdin, and reports the lines that each name has instructions on.

Line 0 stands for instructions that have no line.
"""

import dis
import os
import re
import sys
import types

from measure import report


def source_path(file):
    frozen = re.fullmatch(r"<frozen (.+)>", file)
    if not frozen:
        return file
    stem = os.path.join(os.path.dirname(os.__file__), *frozen.group(1).split("."))
    return os.path.join(stem, "__init__.py") if os.path.isdir(stem) else stem + ".py"


def lines_of(code):
    if hasattr(code, "co_lines"):
        lines = {line or 0 for _, _, line in code.co_lines()}
    else:
        lines = {line for _, line in dis.findlinestarts(code)}
    # Before 3.11 no instruction stands for a frame's start, which is on its first line.
    return lines if sys.version_info >= (3, 11) else lines | {code.co_firstlineno}


def add_code(code, names):
    names.setdefault(getattr(code, "co_qualname", code.co_name), []).extend(lines_of(code))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            add_code(constant, names)


def main():
    files = {}
    for file in sys.stdin.read().splitlines():
        with open(source_path(file), "rb") as source:
            code = compile(source.read(), file, "exec", dont_inherit=True)
        add_code(code, files.setdefault(file, {}))
    report(**files)


if __name__ == "__main__":
    main()
