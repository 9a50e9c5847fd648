"""The manual's examples: finding them, running them, and keeping those of a release.

After a release, `python tests/support/manual.py COMMIT` replaces tests/fixtures/released-manual with that commit's.
Then fit tests/releases/test_released_manual.py to the paths and the layout of that release's two reference pages.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "tests/fixtures/released-manual"
EXAMPLE = re.compile(r"(?ms)^```(sh|python|toml(?=\n# study.toml\n))\n(.*?)^```")


def pages(root):
    return [root / "README.md", root / "ledger/demo/README.md", *sorted((root / "docs").rglob("*.md"))]


def examples(page):
    """Return the language and the code of each example on a page."""
    return EXAMPLE.findall(page.read_text("utf-8"))


def pages_with_examples(root):
    """Return their paths, relative to the root."""
    return [page.relative_to(root).as_posix() for page in pages(root) if examples(page)]


def script(blocks):
    """Return one shell script that runs the examples in order. Those in Python are written to files here."""
    parts = []
    for number, (language, code) in enumerate(blocks):
        if language == "sh":
            parts.append(code.replace(" && ", "\n"))  # a failure before && would not stop the script
        elif language == "toml":
            parts.append(f"cat > study.toml <<'END'\n{code}END\n")
        else:
            file = Path(f"{number}.py").absolute()
            file.write_text(code, "utf-8")
            parts.append(f"python {file}\n")
    return "".join(parts)


def keep_release(commit):
    """Keep the two reference pages whole, the programs in docs/examples, and only the examples of the other pages."""
    shutil.rmtree(RELEASED, ignore_errors=True)
    RELEASED.mkdir()
    paths = ["README.md", "ledger/demo/README.md", "docs/*.md", "docs/examples"]
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit, *paths])
    subprocess.run(["tar", "-xC", RELEASED], input=archive, check=True)
    for page in pages(RELEASED):
        if page.name in ("commands.md", "python.md"):
            continue
        if blocks := examples(page):
            page.write_text("\n".join(f"```{language}\n{code}```\n" for language, code in blocks), "utf-8")
        else:
            os.remove(page)


if __name__ == "__main__":
    keep_release(sys.argv[1])
