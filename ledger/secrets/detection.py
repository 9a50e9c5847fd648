"""Detecting secrets, by the name that a value is stored under and by the value's shape.

`redaction.py` removes them from what is recorded. What must stay public is refused if it contains one.

A secret is missed if it has no telling name and no known shape, or if an agent has encoded it in a way that
`encodings_of` lacks. Only a Python function reports the variables of its own process, so a program's keys are known
only from our environment and from the files that `within_reach` reads. The shapes are the Kingfisher scanner's, which
runs here and asks no server.
"""

import io
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, quote_plus, unquote

from ledger.kernel.text import readable

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

Secrets = dict[str, str]  # maps each secret to a description that does not disclose it

REDACTED = "[redacted]"
URL_PASSWORD = re.compile(r"://[^/@\s:]*:(?P<value>[^/@\s]+)@")
URL_PARAMETER = re.compile(r"""[?&](?:amp;)?(?P<name>[\w.%\[\]-]{1,100})=(?P<value>[^&#\s'"<>()\\]+)""")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")  # of a name in any of the usual styles
# Any value under a name that ends like this is a secret.
_CREDENTIAL = re.compile(
    r"(api ?keys?|(access|secret|private|subscription|open ?ai|anthropic) ?key|secrets?|passw(or)?d|passphrase"
    r"|authorization|token| pass| pwd)$"
)
# Each of those names has one of these in it, unless it ends in "token".
_SURE_STEMS = ("key", "secret", "pass", "pwd", "authorization")
# Under a name that has one of these words, a value is a secret unless it is plainly something else.
_POSSIBLE_CREDENTIAL = re.compile(
    r"\b(\w*(api|access|secret|auth) ?keys?|\w*secrets?|pass|\w*passw(or)?d|passphrase|pwd|pw|pat|\w*token"
    r"|auth|authorization|bearer|credentials?|creds|cookie|app ?id)\b|api$"
)
# Many things have a key, such as a market or a row. So under that word alone, a value must look generated.
_SOME_KEY = re.compile(r"\bkeys?\b")
_LIKE_A_KEY = re.compile(r"[A-Za-z0-9]{16}|\b(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{8}")
_NOT_CREDENTIAL = re.compile(
    r"\b((bos|eos|eot|pad|unk|sep|cls|mask|start|stop|end|special|image|yes|no|true|false|think\w*) ?token"
    r"|(page|per|answer) ?token|token ids?|model"
    r"|(cache|public|primary|foreign|sort|partition|idempotency) key|(first|second|single|multi|forward) pass)$"
)
_MAX_ENTRIES = 200  # entries of a folder
_MAX_FILE_SIZE = 1 << 20  # bytes
_MIN_SECRET_LENGTH = 6  # a shorter value is a placeholder, and replacing it would mangle ordinary words
_PLACEHOLDERS = frozenset(
    "password secret changeme example postgres ollama lm-studio not-needed empty none dummy sk-...".split()
)
_LOCATION_OR_VARIABLE = re.compile(r"~?/|\.\.?/|[A-Za-z]:\\|\w+://|[A-Z]+(_[A-Z]+)+$")
_BASE64 = re.compile(r"(?=.*[A-Z])(?=.*[a-z])(?=.*\d)[A-Za-z0-9+/=]{32,}")
# A reference to a variable, or to an account on a blockchain.
_REFERENCE = re.compile(r"[${]|(os\.environ/|env:)\w+$|0x[0-9a-fA-F]{40}$")
_SCHEME = re.compile(r"(?i)(bearer|basic|token) +(?=\S+$)")
_SHORTEST_RUN = 12
_ALPHANUMERIC_RUN = re.compile(rf"[A-Za-z0-9]{{{_SHORTEST_RUN},}}")
_ALPHANUMERIC_AS_X = bytes(ord("x" if bytes([code]).isalnum() else " ") for code in range(256))  # for `translate`
# As in NAME = "value", "name": "value" and name=value.
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]{2,80})\\?["'\]]{0,2}[ \t]*(?P<sign>[:=])[ \t]*\\?(?P<quote>["']?)"""
    r"""(?:Bearer[ ])?(?P<value>[\w+/=-]{8,}|(?<=["'])[^\s"'\\]{8,100}(?=["']))(?![\w+/=.(\[!@#$%^&*-])"""
)
_GETENV_DEFAULT = re.compile(r"""(?:getenv|get|setdefault)\((?P<name>["'][\w-]+["']),""")  # getenv("NAME", "value")
_KEYWORD = re.compile(r"(?i)key|secret|pass|pw|pat|token|auth|bearer|cred|cookie|app|api")
_MAX_FIELD_LENGTH = 500  # characters
_LOGIN = re.compile(r"[^\s:]+:(?P<password>\S+)")
_NAME_AND_VALUE = re.compile(r"(?P<name>[\w-]+)(?:=|: *)(?P<value>.+)")
# What the scanner has no rule for: a search service that agents often use, and a private key that is cut short.
_OTHER_SHAPES = {
    "a Tavily key": re.compile(r"\btvly-(\w+-)?[A-Za-z0-9]{32,}"),
    "a private key": re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----(\s|\\n)+[A-Za-z0-9+/]{40}([\w+/=\s]|\\n)*"),
}
_SECRETS_FILE = re.compile(r"\.?(secrets?|credentials|(api_?)?keys)\.(json|toml|ya?ml|ini|cfg)")
_DOTENV = re.compile(r"\.env(rc|\.(?!example|sample|template|dist).+)?|.+\.env")


# By name


def is_credential(name: str, value: str) -> bool:
    """Return whether a value under this name is a secret. One such as `$API_KEY` only refers to a secret."""
    words = _words(name)
    if not value or _REFERENCE.match(value) or REDACTED in value or _NOT_CREDENTIAL.search(words):
        return False
    if value.lower() in _PLACEHOLDERS:
        return False
    if _CREDENTIAL.search(words):
        return True
    if _is_plain(value):
        return False
    return bool(_POSSIBLE_CREDENTIAL.search(words) or (_SOME_KEY.search(words) and _ALPHANUMERIC_RUN.search(value)))


@lru_cache(maxsize=1024)
def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def _is_plain(value: str) -> bool:
    """Return whether a value is a word, a number, a sentence, a path, a URL or the name of a variable."""
    if _SCHEME.match(value) or _BASE64.fullmatch(value):
        return False
    if len(value) < 8 or " " in value or _LOCATION_OR_VARIABLE.match(value):
        return True
    has_letters_and_digits = re.search(r"[A-Za-z]", value) and re.search(r"\d", value)
    return len(value) < 16 and not has_letters_and_digits


def in_variables(variables: Mapping[str, str]) -> Secrets:
    """Return the secrets among environment variables, or the like."""
    secrets = {}
    for name, value in variables.items():
        values = list(in_url(value)) if "://" in value else []
        if is_credential(name, value.strip()):
            values.append(_SCHEME.sub("", value.strip()))
        for each in values:
            if len(each) >= _MIN_SECRET_LENGTH and each.lower() not in _PLACEHOLDERS:
                secrets[each] = f"the value of {name}"
    return secrets


def in_url(url: str) -> Secrets:
    """Return the credentials in a URL that is in use. There, a parameter named `key` is one whatever it looks like."""
    values = [match["value"] for match in URL_PASSWORD.finditer(url)]
    for match in URL_PARAMETER.finditer(url):
        if match["name"] == "key" or is_credential(match["name"], match["value"]):
            values.append(match["value"])
    return {unquote(value): "a credential of a server's address" for value in values}


def is_dotenv(name: str) -> bool:
    """Return whether a file's name is that of a dotenv file. One such as .env.example is meant to be shared."""
    return _DOTENV.fullmatch(name) is not None


def within_reach(*folders: Path) -> Secrets:
    """Return the secrets that code in this process could read.

    Those are in the environment, and in files of secrets in, above and just below the working directory and `folders`.
    """
    secrets = in_variables(os.environ)
    starts = {Path.cwd(), *(folder.absolute() for folder in folders)}
    near = {each for start in starts for each in (*start.parents, start, *_folders_in(start))}
    for file in (file for folder in near for file in _secrets_files_in(folder)):
        with suppress(OSError), file.open("rb") as opened:  # if this fails, the agent cannot read it either
            text = readable(opened.read(_MAX_FILE_SIZE))
            secrets |= _in_dotenv(text) if is_dotenv(file.name) else _in_assignments(text)
    return secrets


def _in_dotenv(text: str) -> Secrets:
    from dotenv.parser import parse_stream  # `dotenv_values` would log each line that it cannot parse
    from dotenv.variables import parse_variables

    secrets: Secrets = {}
    known: dict[str, str | None] = dict(os.environ)
    for line in parse_stream(io.StringIO(text, newline=None)):
        if line.key and line.value:
            value = "".join(part.resolve(known) for part in parse_variables(line.value))
            known[line.key] = value
            secrets |= in_variables({line.key: value})
    return secrets


def _folders_in(folder: Path) -> list[Path]:
    """Return the first few subfolders, such as config/."""
    try:
        with os.scandir(folder) as entries:
            return [Path(entry.path) for entry in islice(entries, _MAX_ENTRIES) if entry.is_dir()]
    except OSError:
        return []


def _secrets_files_in(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            matching = (entry for entry in entries if is_dotenv(entry.name) or _SECRETS_FILE.fullmatch(entry.name))
            return [Path(entry.path) for entry in matching if entry.is_file()]
    except OSError:
        return []


def within_reach_of_agent(files: Sequence[Path]) -> Secrets:
    """Return the secrets that an agent could read from where its files are, and any that are written in them."""
    secrets = within_reach(*{file.parent for file in files})
    for file in files:
        if file.stat().st_size <= _MAX_FILE_SIZE:
            secrets |= in_text(readable(file.read_bytes()))
    return secrets


@lru_cache(maxsize=256)
def encodings_of(secret: str) -> set[str]:
    """Return the ways in which a secret may be written: as it is, in JSON, by Python's repr, and in a URL."""
    if len(secret) < _MIN_SECRET_LENGTH:
        return set()
    in_json = json.dumps(secret)[1:-1]
    in_urls = {quote(secret, safe=safe, errors="replace") for safe in ("", "/")}
    return {
        secret,
        in_json,
        in_json.replace("/", "\\/"),
        repr(secret)[1:-1],
        quote_plus(secret, errors="replace"),
        *in_urls,
    }


# By shape


def looks_random(text: str) -> bool:
    """Return whether some part of a string is like a generated key, and unlike a word or a number."""
    if b"x" * _SHORTEST_RUN not in text.encode(errors="replace").translate(_ALPHANUMERIC_AS_X):
        return False  # as the pattern would find, far more slowly
    parts = (match[0] for match in _ALPHANUMERIC_RUN.finditer(text))
    return any(len(part) >= 24 or not (part.isalpha() or part.isdigit()) for part in parts)


@cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Scanner  # its rules are slow to load

    return Scanner(base64=False)


def in_text(text: str) -> Secrets:
    """Return the secrets that can be recognised from the string alone, on any machine."""
    is_random = looks_random(text)
    # True of most strings. `_looks_like_secret` needs one or the other.
    if not is_random and not _has_a_sure_stem(text):
        return {}
    secrets = {}
    for match in URL_PARAMETER.finditer(text):
        if _looks_like_secret(match["name"], match["value"]):
            secrets[match["value"]] = f'a credential in the parameter "{match["name"]}" of a URL'
    if _KEYWORD.search(text):
        secrets = _in_assignments(text) | secrets
    if not is_random:
        return secrets
    for what, shape in _OTHER_SHAPES.items():
        secrets |= {match[0]: what for match in shape.finditer(text)}
    for found in _scanner().scan(text.encode(errors="replace")):
        # A rule that goes by a prefix alone also fits words, as in the address ".../bodo-glimt-win-the-league".
        if found.visible and looks_random(found.secret):
            secrets[found.secret] = f"a secret, by the scanner's rule {found.rule_id}"
    return secrets


def _has_a_sure_stem(text: str) -> bool:
    lowered = text.lower()
    for stem in _SURE_STEMS:
        if stem in lowered:
            return True
    return False


def _looks_like_secret(name: str, value: str) -> bool:
    """Prose is full of keys and tokens that are not secret, so a short value counts only under an unambiguous name."""
    if not is_credential(name, value) or _is_plain(value):
        return False
    words = _words(name)
    is_sure = _CREDENTIAL.search(words) is not None and not words.endswith("token")
    return looks_random(value) or (is_sure and _LIKE_A_KEY.search(value) is not None)


def _in_assignments(text: str) -> Secrets:
    """Return the secrets in assignments, such as `API_KEY = "..."`."""
    text = _GETENV_DEFAULT.sub(r"\g<name>=", text)
    secrets = {}
    at = 0
    while assignment := _ASSIGNMENT.search(text, at):
        at = assignment.start("value")  # which may hold another, as a database's "dsn" does
        name = assignment["name"]
        value = assignment["value"]
        is_code = assignment["sign"] == "=" and assignment["quote"]
        if _words(name) in ("key", "keys") and not is_code:  # data is full of such names
            continue
        # Without quotes, it may be a name in some code, such as Ed25519PrivateKey. Those have few numbers in them.
        if (assignment["quote"] or len(re.findall(r"\d+", value)) >= 3) and _looks_like_secret(name, value):
            secrets[value] = f'a credential under the name "{name}"'
    return secrets


def in_fields(value: Any) -> Secrets:
    """Return the secrets in some JSON that the names of their fields identify."""
    secrets: Secrets = {}
    for text in strings_in(value):
        if len(text) <= _MAX_FIELD_LENGTH:
            secrets |= _in_assignments(text)
    return secrets


# In what must stay public. Each of these returns a description of what it found, never the secret.


def secret_in_text(text: str, known: Secrets) -> str | None:
    for secret, what in known.items():
        for form in encodings_of(secret):
            if form in text:
                return what
    return next(iter(in_text(text).values()), None)


def password_in_url(text: str) -> str | None:
    """Do not use this on code, where URLs with passwords are mostly examples."""
    for password in URL_PASSWORD.findall(text):
        if password != REDACTED and password[0] not in "${":
            return "a password in a URL"
    return None


def secret_in_data(value: Any, known: Secrets) -> str | None:
    """Scan JSON whose names may mean anything, such as a prediction with the field "token"."""
    for text in strings_in(value):
        if what := secret_in_text(text, known):
            return what
    return None


def strings_in(value: Any) -> list[str]:
    """Return every string in some JSON. One in an object is prefixed with its name, which may mark it as a secret."""
    strings = []
    if isinstance(value, dict):
        for name, item in value.items():
            if isinstance(item, str):
                strings.append(f'{name}: "{item}"')
            else:
                strings.append(name)
                strings += strings_in(item)
    elif isinstance(value, str):
        strings.append(value)
    elif isinstance(value, (list, tuple)):
        for item in value:
            strings += strings_in(item)
    return strings


def secret_in_settings(settings: Any, known: Secrets) -> str | None:
    """Scan a config, or the words of a command. There, a name alone marks a secret, however the value looks."""
    if what := secret_in_data(settings, known):
        return what
    for text in strings_in(settings):
        if what := password_in_url(text):
            return what
    for name, value in _named_values("", settings):
        if is_credential(name, value):
            return f'a credential under the name "{name}"'
    return None


def _named_values(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Yield each string with each name that it is stored under. `name` is that of `value` itself."""
    if isinstance(value, str):
        yield name, value
        yield from ((match["name"], match["value"]) for match in URL_PARAMETER.finditer(value))
        if match := _NAME_AND_VALUE.fullmatch(value):
            yield from _pair(match["name"], match["value"])
    elif isinstance(value, dict):
        is_a_schema = "type" in value
        for inner, item in value.items():
            yield from _named_values(inner, item)
            if not is_a_schema and (_CREDENTIAL.search(_words(name)) or _words(name) in ("keys", "credentials")):
                yield from _named_values(name, item)
        yield from _pair(value.get("name", value.get("key")), value.get("value"))
    elif isinstance(value, list):
        for item in value:
            yield from _named_values(name, item)
        yield from _pairs_in_list(value)


def _pairs_in_list(items: Sequence[Any]) -> Iterator[tuple[str, str]]:
    """Yield a header with its value, or flags with theirs."""
    for first, second in pairwise(items):
        if len(items) == 2 or str(first).startswith("-"):
            yield from _pair(first, second)
        login = _LOGIN.fullmatch(str(second)) if first in ("-u", "--user", "--proxy-user") else None  # as for curl
        if login and not _is_plain(login["password"]):
            yield f"{first} password", login["password"]


def _pair(name: Any, value: Any) -> Iterator[tuple[str, str]]:
    """Yield a name and its value, unless they are two flags, or two ordinary words such as "secret" and "public"."""
    if not isinstance(name, str) or not isinstance(value, str) or " " in name or value.startswith("-"):
        return
    if not name.isalpha() or not _is_plain(value):
        yield name, value
