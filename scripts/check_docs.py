"""Checks that the docs' links lead somewhere, and that each snippet stands as it is in the file it names."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SNIPPET = re.compile(r"(?:<!-- from (\S+) -->\s*)?^```(cpp|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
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


if __name__ == "__main__":
    sys.exit(
        "\n".join(f for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")] for f in faults(page)) or 0
    )
