"""Finding secrets: by the name that a value goes under, and by its shape.

`redact.py` takes them out of what is recorded. What must stay public is refused if it holds one.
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

Secrets = dict[str, str]  # for each secret, words that say what it is and do not give it away

REDACTED = "[redacted]"
URL_PASSWORD = re.compile(r"://[^/@\s:]*:(?P<value>[^/@\s]+)@")
URL_PARAMETER = re.compile(r"""[?&](?:amp;)?(?P<name>[\w.%\[\]-]{1,100})=(?P<value>[^&#\s'"<>()\\]+)""")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")  # of a name in any of the usual styles
# Whatever goes under a name that ends like this is a secret.
_CREDENTIAL = re.compile(
    r"(api ?keys?|(access|secret|private|subscription|open ?ai|anthropic) ?key|secrets?|passw(or)?d|passphrase"
    r"|authorization|token| pass| pwd)$"
)
# Under a name that has one of these words, a value is a secret unless it is plainly something else.
_PERHAPS_A_CREDENTIAL = re.compile(
    r"\b(\w*(api|access|secret|auth) ?keys?|\w*secrets?|pass|\w*passw(or)?d|passphrase|pwd|pw|pat|\w*token"
    r"|auth|authorization|bearer|credentials?|creds|cookie|app ?id)\b|api$"
)
# Many things have a key, such as a market or a row. So under that word alone, a value must look made by a machine.
_SOME_KEY = re.compile(r"\bkeys?\b")
_LIKE_A_KEY = re.compile(r"[A-Za-z0-9]{16}|\b(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{8}")
_NO_CREDENTIAL = re.compile(
    r"\b((bos|eos|eot|pad|unk|sep|cls|mask|start|stop|end|special|image|yes|no|true|false|think\w*) ?token"
    r"|(page|per|answer) ?token|token ids?|model"
    r"|(cache|public|primary|foreign|sort|partition|idempotency) key|(first|second|single|multi|forward) pass)$"
)
_MOST_LOOKED_AT = 200  # entries of a folder
_LARGEST_SOURCE = 1 << 20  # bytes
_SHORTEST = 6  # a shorter value is a placeholder, and replacing it would mangle ordinary words
_PLACEHOLDERS = frozenset(
    "password secret changeme example postgres ollama lm-studio not-needed empty none dummy sk-...".split()
)
_PLACE_OR_VARIABLE = re.compile(r"~?/|\.\.?/|[A-Za-z]:\\|\w+://|[A-Z]+(_[A-Z]+)+$")
_BASE64 = re.compile(r"(?=.*[A-Z])(?=.*[a-z])(?=.*\d)[A-Za-z0-9+/=]{32,}")
# To a variable, or to an account on a blockchain.
_REFERENCE = re.compile(r"[${]|(os\.environ/|env:)\w+$|0x[0-9a-fA-F]{40}$")
_SCHEME = re.compile(r"(?i)(bearer|basic|token) +(?=\S+$)")
_UNBROKEN = re.compile(r"[A-Za-z0-9]{12,}")
# As in NAME = "value", "name": "value" and name=value.
_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]{2,80})\\?["'\]]{0,2}[ \t]*(?P<sign>[:=])[ \t]*\\?(?P<quote>["']?)"""
    r"""(?:Bearer[ ])?(?P<value>[\w+/=-]{8,}|(?<=["'])[^\s"'\\]{8,100}(?=["']))(?![\w+/=.(\[!@#$%^&*-])"""
)
_WITH_A_DEFAULT = re.compile(r"""(?:getenv|get|setdefault)\((?P<name>["'][\w-]+["']),""")  # getenv("NAME", "value")
_WITH_A_TELLING_WORD = re.compile(r"(?i)key|secret|pass|pw|pat|token|auth|bearer|cred|cookie|app|api")
_LONGEST_FIELD = 500  # characters
_LOGIN = re.compile(r"[^\s:]+:(?P<password>\S+)")
_NAME_AND_VALUE = re.compile(r"(?P<name>[\w-]+)(?:=|: *)(?P<value>.+)")
# What the scanner has no rule for: a search service that agents often use, and a private key that is not whole.
_OTHER_SHAPES = {
    "a Tavily key": re.compile(r"\btvly-(\w+-)?[A-Za-z0-9]{32,}"),
    "a private key": re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----(\s|\\n)+[A-Za-z0-9+/]{40}([\w+/=\s]|\\n)*"),
}
_FOR_SECRETS = re.compile(r"\.?(secrets?|credentials|(api_?)?keys)\.(json|toml|ya?ml|ini|cfg)")
_DOTENV = re.compile(r"\.env(rc|\.(?!example|sample|template|dist).+)?|.+\.env")


# By name


def is_credential(name: str, value: str) -> bool:
    """Whether a value that goes under this name is a secret. One such as `$API_KEY` only refers to a secret."""
    words = _words(name)
    if not value or _REFERENCE.match(value) or REDACTED in value or _NO_CREDENTIAL.search(words):
        return False
    if value.lower() in _PLACEHOLDERS:
        return False
    if _CREDENTIAL.search(words):
        return True
    if _is_plain(value):
        return False
    return bool(_PERHAPS_A_CREDENTIAL.search(words) or (_SOME_KEY.search(words) and _UNBROKEN.search(value)))


@lru_cache(maxsize=1024)
def _words(name: str) -> str:
    return " ".join(_WORD.findall(name)).lower()


def _is_plain(value: str) -> bool:
    """Whether it is a word, a number, a sentence, a path, an address or the name of a variable."""
    if _SCHEME.match(value) or _BASE64.fullmatch(value):
        return False
    if len(value) < 8 or " " in value or _PLACE_OR_VARIABLE.match(value):
        return True
    has_letters_and_digits = re.search(r"[A-Za-z]", value) and re.search(r"\d", value)
    return len(value) < 16 and not has_letters_and_digits


def in_variables(variables: Mapping[str, str]) -> Secrets:
    secrets = {}
    for name, value in variables.items():
        values = list(in_a_url(value)) if "://" in value else []
        if is_credential(name, value.strip()):
            values.append(_SCHEME.sub("", value.strip()))
        for each in values:
            if len(each) >= _SHORTEST and each.lower() not in _PLACEHOLDERS:
                secrets[each] = f"the value of {name}"
    return secrets


def in_a_url(url: str) -> Secrets:
    """Of an address that is in use, where a parameter named `key` is one whatever it looks like."""
    values = [match["value"] for match in URL_PASSWORD.finditer(url)]
    for match in URL_PARAMETER.finditer(url):
        if match["name"] == "key" or is_credential(match["name"], match["value"]):
            values.append(match["value"])
    return {unquote(value): "a credential of a server's address" for value in values}


def is_a_dotenv(name: str) -> bool:
    """Of a file's name. One such as .env.example is made to be shared."""
    return _DOTENV.fullmatch(name) is not None


def at_hand(*folders: Path) -> Secrets:
    """Those of the environment, and of the files for secrets in, above and just below the current folder and these."""
    secrets = in_variables(os.environ)
    starts = {Path.cwd(), *(folder.absolute() for folder in folders)}
    near = {each for start in starts for each in (*start.parents, start, *_folders_in(start))}
    for file in (file for folder in near for file in _files_for_secrets_in(folder)):
        with suppress(OSError), file.open("rb") as opened:  # else the agent cannot read it either
            text = readable(opened.read(_LARGEST_SOURCE))
            secrets |= _in_a_dotenv(text) if is_a_dotenv(file.name) else _assigned(text)
    return secrets


def _in_a_dotenv(text: str) -> Secrets:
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
    """The first of them, such as config/."""
    try:
        with os.scandir(folder) as entries:
            return [Path(entry.path) for entry in islice(entries, _MOST_LOOKED_AT) if entry.is_dir()]
    except OSError:
        return []


def _files_for_secrets_in(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            named_so = (entry for entry in entries if is_a_dotenv(entry.name) or _FOR_SECRETS.fullmatch(entry.name))
            return [Path(entry.path) for entry in named_so if entry.is_file()]
    except OSError:
        return []


def of_an_agent(files: Sequence[Path]) -> Secrets:
    """Those at hand where its files lie, and any that are written in them."""
    secrets = at_hand(*{file.parent for file in files})
    for file in files:
        if file.stat().st_size <= _LARGEST_SOURCE:
            secrets |= in_text(readable(file.read_bytes()))
    return secrets


@lru_cache(maxsize=256)
def forms_of(secret: str) -> set[str]:
    """As it may be written: as it is, in JSON, by Python's repr, and in a URL."""
    if len(secret) < _SHORTEST:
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
    """Whether some part of it is like a key that a machine made, and unlike a word or a number."""
    parts = (match[0] for match in _UNBROKEN.finditer(text))
    return any(len(part) >= 24 or not (part.isalpha() or part.isdigit()) for part in parts)


@cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Scanner  # its rules are slow to load

    return Scanner(base64=False)


def in_text(text: str) -> Secrets:
    """Those that the text itself shows to be secrets, wherever it is read."""
    secrets = {}
    for match in URL_PARAMETER.finditer(text):
        if _is_written_as_a_secret(match["name"], match["value"]):
            secrets[match["value"]] = f'a credential in the parameter "{match["name"]}" of a URL'
    if _WITH_A_TELLING_WORD.search(text):
        secrets = _assigned(text) | secrets
    if not looks_random(text):  # most texts, which are spared the scanner
        return secrets
    for what, shape in _OTHER_SHAPES.items():
        secrets |= {match[0]: what for match in shape.finditer(text)}
    for found in _scanner().scan(text.encode(errors="replace")):
        # A rule that goes by a prefix alone also fits words, as in the address ".../bodo-glimt-win-the-league".
        if found.visible and looks_random(found.secret):
            secrets[found.secret] = f"a secret, by the scanner's rule {found.rule_id}"
    return secrets


def _is_written_as_a_secret(name: str, value: str) -> bool:
    """Texts are full of keys and tokens that are none. So a short value counts only under a name that is sure."""
    if not is_credential(name, value) or _is_plain(value):
        return False
    words = _words(name)
    is_sure = _CREDENTIAL.search(words) is not None and not words.endswith("token")
    return looks_random(value) or (is_sure and _LIKE_A_KEY.search(value) is not None)


def _assigned(text: str) -> Secrets:
    text = _WITH_A_DEFAULT.sub(r"\g<name>=", text)
    secrets = {}
    at = 0
    while assignment := _ASSIGNMENT.search(text, at):
        at = assignment.start("value")  # which may hold another, as a database's "dsn" does
        name = assignment["name"]
        value = assignment["value"]
        is_code = assignment["sign"] == "=" and assignment["quote"]
        if _words(name) in ("key", "keys") and not is_code:  # as data is full of
            continue
        # Without quotes, it may be a name in some code, such as Ed25519PrivateKey. Those have few numbers in them.
        if (assignment["quote"] or len(re.findall(r"\d+", value)) >= 3) and _is_written_as_a_secret(name, value):
            secrets[value] = f'a credential under the name "{name}"'
    return secrets


def in_fields(value: Any) -> Secrets:
    """Those that some JSON shows to be secrets by the names of their fields."""
    secrets: Secrets = {}
    for text in texts_in(value):
        if len(text) <= _LONGEST_FIELD:
            secrets |= _assigned(text)
    return secrets


# In what must stay public. Each of these says what it found, and never the secret.


def secret_in_text(text: str, known: Secrets) -> str | None:
    for secret, what in known.items():
        if any(form in text for form in forms_of(secret)):
            return what
    return next(iter(in_text(text).values()), None)


def password_in_a_url(text: str) -> str | None:
    """Not for code, where such addresses are mostly examples."""
    has_one = any(match["value"] != REDACTED and match["value"][0] not in "${" for match in URL_PASSWORD.finditer(text))
    return "a password in a URL" if has_one else None


def secret_in_data(value: Any, known: Secrets) -> str | None:
    """For JSON whose names may mean anything, such as a prediction with the field "token"."""
    for text in texts_in(value):
        if what := secret_in_text(text, known):
            return what
    return None


def texts_in(value: Any) -> Iterator[str]:
    """Every text in some JSON. One in an object is led by its name, which may show it to be a secret."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for name, item in value.items():
            if isinstance(item, str):
                yield f'{name}: "{item}"'
            else:
                yield name
                yield from texts_in(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from texts_in(item)


def secret_in_settings(settings: Any, known: Secrets) -> str | None:
    """For a config, or the words of a command. There, a name alone shows a secret, however the value looks."""
    if what := secret_in_data(settings, known):
        return what
    for text in texts_in(settings):
        if what := password_in_a_url(text):
            return what
    for name, value in _named_values("", settings):
        if is_credential(name, value):
            return f'a credential under the name "{name}"'
    return None


def _named_values(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Each text with a name that it goes under. `name` is the one that `value` itself has."""
    if isinstance(value, str):
        yield name, value
        yield from ((match["name"], match["value"]) for match in URL_PARAMETER.finditer(value))
        if match := _NAME_AND_VALUE.fullmatch(value):
            yield from _if_a_pair(match["name"], match["value"])
    elif isinstance(value, dict):
        is_a_schema = "type" in value
        for inner, item in value.items():
            yield from _named_values(inner, item)
            if not is_a_schema and (_CREDENTIAL.search(_words(name)) or _words(name) in ("keys", "credentials")):
                yield from _named_values(name, item)
        yield from _if_a_pair(value.get("name", value.get("key")), value.get("value"))
    elif isinstance(value, list):
        for item in value:
            yield from _named_values(name, item)
        yield from _in_a_list(value)


def _in_a_list(items: Sequence[Any]) -> Iterator[tuple[str, str]]:
    """A header with its value, or flags with theirs."""
    for first, second in pairwise(items):
        if len(items) == 2 or str(first).startswith("-"):
            yield from _if_a_pair(first, second)
        login = _LOGIN.fullmatch(str(second)) if first in ("-u", "--user", "--proxy-user") else None  # as for curl
        if login and not _is_plain(login["password"]):
            yield f"{first} password", login["password"]


def _if_a_pair(name: Any, value: Any) -> Iterator[tuple[str, str]]:
    """Two ordinary words, such as "secret" and "public", are no name and value. Nor are two flags."""
    if not isinstance(name, str) or not isinstance(value, str) or " " in name or value.startswith("-"):
        return
    if not name.isalpha() or not _is_plain(value):
        yield name, value
