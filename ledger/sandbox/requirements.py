"""Reading the Python packages that an agent declares: in a PEP 723 block of its main file, or a requirements file.

Of a block, only `dependencies` is read. `requires-python` and `[tool.uv]` are ignored.
"""

import re
import tomllib
from itertools import takewhile
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ledger.files.decode import read_small_text
from ledger.kernel.bundles import MAX_PINS, Bundle
from ledger.kernel.errors import InputError
from ledger.settings.model import StrPath

OUR_NAME = "eval-ledger"  # which every sandbox has, so that no index is asked for it
_MAX_SIZE = 8 << 20  # bytes. A lock file has many hashes
_COMMENT = re.compile(r"(^|\s)#.*")
_HASH = re.compile(r"\s--hash[=\s]\S+")
_FORM = "Give each package by its name, as in openai>=2. They come from the index of whoever runs the agent."


def declared_packages(bundle: Bundle, requirements: StrPath | None) -> list[str] | None:
    """Return the requirements, sorted. Return None if the agent has neither a block nor a file."""
    block = _script_block(bundle)
    if block is None and requirements is None:
        return None
    declared = []
    if block is not None:
        declared += _in_block(block, str(bundle.main))
    if requirements is not None:
        declared += _in_file(Path(requirements))
    names = {str(each) for each in declared if canonicalize_name(each.name) != OUR_NAME}
    if len(names) > MAX_PINS:
        raise InputError(f"the agent declares over {MAX_PINS:,} packages. List only those that it imports.")
    return sorted(names)


def _script_block(bundle: Bundle) -> str | None:
    """Return the TOML between `# /// script` and `# ///`."""
    lines = [line.rstrip() for line in (bundle.main_source or b"").decode("utf-8-sig", "replace").splitlines()]
    if "# /// script" not in lines:
        return None
    comments = list(takewhile(lambda line: line.startswith("#"), lines[lines.index("# /// script") + 1 :]))
    if "# ///" not in comments:
        raise InputError(f"{bundle.main} begins a block with `# /// script`, and never ends it. End it with `# ///`.")
    return "\n".join(line[1:] for line in comments[: comments.index("# ///")])


def _in_block(block: str, file: str) -> list[Requirement]:
    example = 'Write it as in # dependencies = ["openai"].'
    try:
        dependencies = tomllib.loads(block).get("dependencies", [])
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"the `# /// script` block of {file} is not valid TOML: {error}. {example}") from None
    if not isinstance(dependencies, list) or not all(isinstance(each, str) for each in dependencies):
        raise InputError(f"`dependencies` in {file} is no list of strings. {example}")
    return [_requirement(each, file) for each in dependencies]


def _in_file(path: Path) -> list[Requirement]:
    advice = "Check --requirements."
    text = read_small_text(path, _MAX_SIZE, if_unreadable=advice, if_too_large=advice)
    lines = text.replace("\\\n", " ").splitlines()
    # A lock file's hashes are dropped, since pinning finds those of every wheel again.
    bare = (_HASH.sub("", _COMMENT.sub("", line)).strip() for line in lines)
    return [_requirement(line, path.name) for line in bare if line]


def _requirement(text: str, file: str) -> Requirement:
    """An option, a path or a URL is refused. Only its start is quoted, since a URL may hold a password."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise InputError(f'{file} has "{text.partition("://")[0]:.60}", which names no package. {_FORM}') from None
    if requirement.url and canonicalize_name(requirement.name) != OUR_NAME:
        raise InputError(f"{file} takes {requirement.name} from a URL. {_FORM}")
    return requirement
