"""The licence notices of what is linked into the release programs, from its own packages."""

import re
import subprocess
from pathlib import Path

PREAMBLE = """\
pybpfprof is under the MIT licence, in the file LICENSE. This program also contains the libraries
below, unchanged, as the distribution named with each built them. `apt-get source NAME=VERSION` on
that distribution fetches the source of one.

Where a library offers a choice of licences, it is used under the BSD licence if that is among them,
and otherwise under the GNU Lesser General Public License. You may replace such a library, and debug
the result: the source of pybpfprof is published beside this program, and its docs/install.md says
how to link it again.
"""

RULE = "=" * 100
COMMON_LICENCES = Path("/usr/share/common-licenses")


def owner(file: Path) -> str:
    """The installed package that `file` belongs to."""
    found = subprocess.check_output(["dpkg-query", "--search", file.resolve()], text=True)
    return found.partition(":")[0]


def source_of(package: str) -> str:
    query = ["dpkg-query", "--show", "--showformat=${source:Package}=${source:Version}\n", package]
    return subprocess.check_output(query, text=True).splitlines()[0]


def notices(packages: list[str]) -> bytes:
    """Each package's own statement, then the full text of the licences that those only name."""
    release = Path("/etc/os-release").read_text()
    distribution = re.findall(r'^PRETTY_NAME="(.*)"', release, re.MULTILINE)[0]
    sections = {
        f"{source_of(name)}, {distribution}": Path(f"/usr/share/doc/{name}/copyright").read_text()
        for name in packages
    }
    named = set(re.findall(rf"{COMMON_LICENCES}/([\w.-]*\w)", "".join(sections.values())))
    # The third LGPL is a supplement to the third GPL.
    for path in sorted({(COMMON_LICENCES / name).resolve() for name in named | {"GPL-3"}}):
        if path.exists():
            sections[str(path)] = path.read_text()
    parts = (f"\n{RULE}\n{title}\n{RULE}\n\n{text}" for title, text in sections.items())
    return (PREAMBLE + "".join(parts)).encode()
