"""Fails if a C file includes a header from a layer above or beside its own."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

LAYERS = (
    ("main.c",),
    ("cli",),
    ("agent",),
    ("capture", "output"),
    ("bpf",),
    ("cpython", "native"),
    ("profile",),
    ("os",),
    ("base", "vmlinux"),
)
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}

# An output sees only events, so that it works on a recording as it does on a live target.
HIDDEN_FROM_OUTPUT = ("bpf/", "cpython/", "native/", "os/process", "os/memory", "os/image")

INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+/[^"]+\.[ch])"')


def objection(layer: str, header: str) -> str | None:
    target = header.split("/")[0]
    if target not in DEPTH:
        return "its path must start with the name of a layer"
    if target != layer and DEPTH[target] <= DEPTH[layer]:
        return f"{target} is not below {layer}"
    if layer == "output" and header.startswith(HIDDEN_FROM_OUTPUT):
        return "outputs know nothing of live processes"
    return None


def faults(path: Path) -> Iterator[str]:
    layer = path.parts[1] if path.parts[0] == "user" else path.parts[0]
    if layer not in DEPTH:
        yield f"{path}: {layer} is not a layer: add it to LAYERS in scripts/check_includes.py"
        return
    for number, line in enumerate((ROOT / path).read_text().splitlines(), start=1):
        if (match := INCLUDE.match(line)) and (reason := objection(layer, match[1])):
            yield f'{path}:{number}: cannot include "{match[1]}": {reason}'


def main() -> None:
    paths = [path for top in ("user", "bpf", "vmlinux") for path in (ROOT / top).rglob("*.[ch]")]
    if found := [fault for path in sorted(paths) for fault in faults(path.relative_to(ROOT))]:
        sys.exit("\n".join(found))


if __name__ == "__main__":
    main()
