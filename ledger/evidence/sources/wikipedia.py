"""A Wikipedia page as it stood at a cutoff, through MediaWiki's API.

A wiki keeps each page's history under the title that the page has today. So the page that had a title at the cutoff
may have been moved away since, and another moved in, whose new title could give an event away. The log of moves settles
which page had the title then. There is no search, since a wiki searches today's text.

A page takes one request for its text, and one for each 500 later revisions, to find any move. Some hindsight remains:

- A page that has since been deleted cannot be read, nor can a redirect that a page was later moved over.
- A revision that has since been hidden gives way to the one before, and two histories that were merged look like one.
- A title that was moved takes longer to look up, which an agent could time.
"""

import os
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from ledger import __version__
from ledger.evidence.kinds import PAGE
from ledger.evidence.source import Hit, Reply, Request, Source
from ledger.evidence.sources import wikitext
from ledger.kernel import jsontext
from ledger.kernel.codes import Code
from ledger.kernel.errors import InputError
from ledger.providers.errors import Handling, ServerError, Service
from ledger.providers.http import Http
from ledger.providers.rate_limit import RateLimiter
from ledger.providers.servers import checked_url
from ledger.results import Notes
from ledger.secrets.redaction import url_without_credentials
from ledger.settings.evidence import Search

API = "https://en.wikipedia.org/w/api.php"
CONTACT = "WIKIPEDIA_CONTACT"
# Wikimedia's limits, in requests a minute.
_ANONYMOUS_RATE = 10
_RATE_WITH_CONTACT = 200
_MAX_REDIRECTS = 3
_MAX_MOVES = 20  # of one page, since the cutoff
_MAX_TITLE = 255  # bytes
_NEVER_IN_A_TITLE = re.compile(r"[|<>\[\]{}\x00-\x1f]")  # the API would take some of these for a list of titles
_LOGGED_WITHIN = timedelta(minutes=1)  # between a move's revision and its entry in the log
_WITH_TEXT = {"rvprop": "ids|timestamp|sha1|content", "rvslots": "main"}

Json = dict[str, Any]


class _WikiService(Service):
    def handling(self, error: ServerError) -> Handling:
        if error.status in (401, 403, 404, 405) or 300 <= error.status < 400:
            return Handling(stop=Code.NO_SERVICE, advice=f"Check the address of the wiki's api.php, and {CONTACT}")
        return super().handling(error)


class _RequestFailed(Exception):
    def __init__(self, problem: str, *, is_transient: bool) -> None:
        super().__init__(problem)
        self.is_transient = is_transient


class _Move(NamedTuple):
    time: str
    old_title: str


class _KnownMoves(NamedTuple):
    since: str
    moves: list[_Move]


def api_of(search: Search) -> str:
    url = checked_url(search.base_url or API)
    return url if url.endswith(".php") else f"{url}/w/api.php"


def usual_rate(search: Search) -> float | None:
    """Return the requests a second that Wikimedia allows, or None for anyone else's wiki."""
    if not _is_wikimedias(api_of(search)):
        return None
    return (_RATE_WITH_CONTACT if _contact() else _ANONYMOUS_RATE) / 60


def _is_wikimedias(api: str) -> bool:
    return str(urlsplit(api).hostname).endswith(".wikipedia.org")


def _contact() -> str:
    contact = os.environ.get(CONTACT, "").strip()
    if not contact.isascii() or not contact.isprintable():
        raise InputError(f"{CONTACT} must be an email address or a URL, in ASCII. Fix it.")
    return contact


class Wikipedia(Source):
    kind = PAGE
    is_remote = True
    price = 0.0

    def __init__(self, search: Search, limiter: RateLimiter) -> None:
        self._api = api_of(search)
        self.server = "" if self._api == API else url_without_credentials(self._api)
        # Another address is another wiki, so a run pins it, and no wiki's saved page stands in for another's.
        self.name = f"wikipedia ({self.server})" if self.server else "wikipedia"
        self._http = Http(search.timeout, search.retries, limiter)
        contact = _contact()
        self._headers = {"User-Agent": f"eval-ledger/{__version__} ({contact})"} if contact else {}
        self._known_moves: dict[tuple[int, str], _KnownMoves] = {}  # by a page's id and its title today

    def prepare(self) -> None:
        self._http.prepare()

    def add_notes(self, notes: Notes, days: list[str]) -> None:
        if _is_wikimedias(self._api) and not _contact():
            notes.info(
                f"Wikipedia allows {_ANONYMOUS_RATE} requests a minute, and a page takes two or more. "
                f"With your email address in {CONTACT}, it allows {_RATE_WITH_CONTACT}."
            )

    def look_up(self, request: Request) -> Reply:
        try:
            found = self._revision(request.query, f"{request.as_of}T23:59:59Z")
        except _RequestFailed as error:
            return Reply(problem=str(error), failed=True, is_transient=error.is_transient)
        except (LookupError, TypeError, ValueError):
            return Reply(problem="the server's reply is not one of MediaWiki's API", failed=True)
        return self.parse(request, jsontext.dumps(found))

    def parse(self, request: Request, raw: bytes) -> Reply:
        found = jsontext.loads(raw)
        if found is None:
            return Reply(raw=raw)
        url = f"{(self.server or API).rpartition('/')[0]}/index.php/Special:PermanentLink/{found['revid']}"
        text = wikitext.readable(found["wikitext"])
        return Reply([Hit(found["title"], text, found["timestamp"], found["title"], url)], raw=raw)

    def close(self) -> None:
        self._http.close()

    def _revision(self, title: str, end: str) -> Json | None:
        """Return the revision that a reader of this title saw at the time `end`. Redirects are as they were then."""
        for _ in range(_MAX_REDIRECTS + 1):
            found = self._revision_under(title.partition("#")[0].strip(), end)
            target = None if found is None else wikitext.redirect_in(found["wikitext"])
            if target is None:
                return found
            title = target
        return None

    def _revision_under(self, asked: str, end: str) -> Json | None:
        if not asked or _NEVER_IN_A_TITLE.search(asked) or len(asked.encode(errors="replace")) > _MAX_TITLE:
            return None
        page = self._page(asked, end)
        if page is None:
            return None
        title = page["title"]  # as the wiki spells it
        if not self._had_title(page, title, end):
            moved_to = self._moved_to(title, end)
            page = None if moved_to is None else self._page(moved_to, end)
            if page is None or not self._had_title(page, title, end):
                return None
        revision = page["revisions"][0]
        while "content" not in revision["slots"]["main"]:  # it has been hidden, so the one before it stands in
            if not revision["parentid"]:
                return None
            (parent,) = self._query(prop="revisions", revids=revision["parentid"], **_WITH_TEXT)["query"]["pages"]
            revision = parent["revisions"][0]
        text = revision["slots"]["main"]["content"]
        return {"title": title, "revid": revision["revid"], "timestamp": revision["timestamp"], "wikitext": text}

    def _page(self, title: str, end: str) -> Json | None:
        """Return what has this title today, with its last revision by `end` if it has one. None if no page could."""
        reply = self._query(prop="revisions", titles=title, rvlimit=1, rvdir="older", rvstart=end, **_WITH_TEXT)
        pages = reply.get("query", {}).get("pages", [])  # a title in another wiki gives none
        return pages[0] if pages and not pages[0].get("invalid") and not pages[0].get("special") else None

    def _had_title(self, page: Json, title: str, end: str) -> bool:
        if "revisions" not in page:
            return False
        key = page["pageid"], page["title"]
        known = self._known_moves.get(key)
        if known is None or known.since > end:  # cases come in cutoff order, so a page's history is read once
            known = self._known_moves[key] = _KnownMoves(end, list(self._moves_of(page, end)))
        title_then = next((move.old_title for move in known.moves if move.time > end), page["title"])
        return bool(title_then == title)

    def _moves_of(self, page: Json, end: str) -> Iterator[_Move]:
        """Yield the page's moves since `end`, oldest first. Each has left a revision that changed no text."""
        previous = page["revisions"][0].get("sha1")
        for revision in self._history(page["pageid"], since=end):
            text_hash = revision.get("sha1")
            may_be_unchanged = text_hash == previous or None in (text_hash, previous)  # a hidden text has no hash
            previous = text_hash
            if may_be_unchanged and (old_title := self._moved_from(page["pageid"], revision)):
                yield _Move(revision["timestamp"], old_title)

    def _history(self, page_id: int, since: str) -> Iterator[Json]:
        wanted = {"rvprop": "timestamp|sha1|comment", "rvdir": "newer", "rvstart": since, "rvlimit": "max"}
        for part in self._continued(prop="revisions", pageids=page_id, **wanted):
            yield from part["pages"][0].get("revisions", [])

    def _moved_from(self, page_id: int, revision: Json) -> str | None:
        """Return the page's old title, if this revision is that of a move. Its comment then links to both titles."""
        comment = revision.get("comment")
        if comment is not None and comment.count("[[") < 2:
            return None
        time = datetime.fromisoformat(revision["timestamp"])
        window = {"lestart": f"{time - _LOGGED_WITHIN:%FT%TZ}", "leend": f"{time + _LOGGED_WITHIN:%FT%TZ}"}
        for entry in self._logged_moves(**window):
            if comment is None:
                if entry.get("logpage") == page_id:
                    return str(entry["title"])
            elif comment.replace("[[:", "[[").partition("[[")[2].startswith(f"{entry.get('title')}]]"):
                return str(entry["title"])
        return None

    def _moved_to(self, title: str, end: str) -> str | None:
        """Return today's title of the first page that was moved away from this title after `end`, if one was."""
        last = None
        for _ in range(_MAX_MOVES):
            since = end if last is None else last["timestamp"]
            entries = self._logged_moves(letitle=title, lestart=since)
            # Several moves can share a second, so they are told apart by their ids.
            later = (
                each for each in entries if each["timestamp"] > end and (not last or each["logid"] > last["logid"])
            )
            move = next(later, None)
            if move is None or "target_title" not in move.get("params", {}):
                break
            last = move
            title = move["params"]["target_title"]
        return None if last is None else title

    def _logged_moves(self, **which: Any) -> Iterator[Json]:
        for part in self._continued(list="logevents", letype="move", ledir="newer", lelimit="max", **which):
            yield from part["logevents"]

    def _continued(self, **parameters: Any) -> Iterator[Json]:
        """Yield each part of a long answer."""
        more: Json | None = {}
        while more is not None:
            reply = self._query(**parameters, **more)
            yield reply["query"]
            more = reply.get("continue")

    def _query(self, **parameters: Any) -> Json:
        query = urlencode({"action": "query", "format": "json", "formatversion": 2} | parameters)
        result = self._http.last_attempt(f"{self._api}?{query}", None, self._headers, _WikiService())
        if result.cause:
            # The agent may be told this, and the server's own words could name a later title.
            problem = f"the wiki gave no answer ({result.error.status if result.error else result.cause})"
            raise _RequestFailed(problem, is_transient=result.is_transient)
        return result.reply
