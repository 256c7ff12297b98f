"""Checks the docs against the code: links, snippets, and the order of the folders."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SNIPPET = re.compile(r"(?:<!-- from (\S+) -->\s*)?^```(c|cpp|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
LINK = re.compile(r"\]\((?!https?:|#)([^)#]+)[^)]*\)")


def squeezed(code: str) -> str:
    return " ".join(code.split())


def faults(page: Path) -> list[str]:
    text = page.read_text()
    links = LINK.findall(SNIPPET.sub("", text))
    found = [f"broken link to {link}" for link in links if not (page.parent / link).exists()]
    for source, _, code in SNIPPET.findall(text):
        if not source or squeezed(code) not in squeezed((ROOT / source).read_text()):
            found.append(f"the snippet '{code.splitlines()[0]}' is not in {source or 'any named file'}")
    return [f"{page.relative_to(ROOT)}: {fault}" for fault in found]


def layer_faults() -> list[str]:
    """Each folder may include only those below it, or to its left, in the architecture page's picture."""
    rows = re.findall(r"^│(.+)│", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    order = [name.rstrip("/") for row in reversed(rows) for name in row.split()]
    headers = ROOT / "include/chardiff"
    found = []
    for header in headers.rglob("*.hpp"):
        own = header.relative_to(headers).parts[0]
        allowed = order[: order.index(own) + 1] if own in order else []
        used = set(re.findall(r'#include "chardiff/([\w.]+)', header.read_text()))
        found += [f"{header.relative_to(ROOT)} may not include {name}" for name in used.difference(allowed)]
    internal = [file for file in ROOT.glob("cli/*pp") if "detail::" in file.read_text()]
    return found + [f"{file.relative_to(ROOT)} may use only public names" for file in internal]


if __name__ == "__main__":
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    sys.exit("\n".join([*(fault for page in pages for fault in faults(page)), *layer_faults()]) or 0)
