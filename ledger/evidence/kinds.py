"""The kinds of lookup that an agent can make as of a cutoff.

Every kind is recorded in the same way: one string as the query, and a list of documents, each with the time at which
it became available. So the cutoff rule, limits, reuse, reproduction, publishing and the views know nothing of kinds.
A `LookupKind` adds only how the lookup is offered to agents, and how its documents become the agent's result.

A kind's words and its result's JSON reach agents' prompts. Once released they must not change, or recorded runs would
no longer reproduce.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, Generic, NamedTuple, Self, TypeVar

from pydantic import BaseModel

from ledger.kernel.fields import SEARCH_KIND, lookup_noun, lookup_nouns

EVERY_NAME = "*"  # the query for the names of all the series
# A model pays for all that it reads, and again with each later request.
_MOST_LINES_FOR_A_MODEL = 400
_MOST_CHARACTERS_FOR_A_MODEL = 20_000


class Document(BaseModel, frozen=True, extra="allow"):
    """One piece of evidence. `indexed_at` is None where the source reported no index time.

    Any further fields that a user's own source returned are attributes too, and are all in `model_extra`.
    """

    id: str
    text: str
    indexed_at: datetime | None
    title: str | None = None
    url: str | None = None


class LookupResult(BaseModel, ABC):
    """What an agent gets from a lookup. Its fields are the JSON of the gateway's reply, so none may be `error`."""

    @classmethod
    @abstractmethod
    def from_documents(cls, documents: list[Document]) -> Self:
        """Build the result from the recorded documents, which may be none. Raise ValueError if they are malformed."""

    @abstractmethod
    def as_text(self) -> str:
        """Return the result as an `openai:` agent's model reads it."""


R = TypeVar("R", bound=LookupResult)


@dataclass(frozen=True, kw_only=True)
class LookupKind(Generic[R]):
    # One lower-case word. It names the kind in events, the gateway's endpoint, the MCP tool, and the key with which
    # a model asks for the lookup. So it must be neither "mcp" nor a key of an answer, such as "cites".
    name: str
    result: type[R]
    argument: str  # the key of the query in a request over HTTP or MCP
    description: str  # of the MCP tool
    argument_description: str
    action: str  # completes a prompt's "You may first ..."
    default_query: str | None = None  # for a request that has none
    # Once a run offers this kind: its names for the sources that serve it, if it names them. The first is the default.
    sources: tuple[str, ...] = field(default=(), compare=False)

    @property
    def noun(self) -> str:
        return lookup_noun(self.name)

    @property
    def offers_a_choice(self) -> bool:
        """Whether an agent is told that it may name the source."""
        return len(self.sources) > 1

    @property
    def source_description(self) -> str:
        return f'Where to look. By default, "{self.sources[0]}".'

    @property
    def url_variable(self) -> str:
        """The environment variable in which an agent behind the gateway finds this kind's endpoint."""
        return f"AGENT_{self.name.upper()}_URL"


Kinds = Sequence[LookupKind[Any]]


class Lookup(NamedTuple, Generic[R]):
    """What an agent asks for."""

    kind: LookupKind[R]
    query: str
    source: str | None = None  # by the run's name for it
    k: int | None = None  # the most documents that it wants of a search


def format_documents(documents: Sequence[Document]) -> str:
    """Return the documents as a prompt shows them."""
    entries = []
    for document in documents:
        heading = f"[{document.id}]"
        if document.indexed_at:
            heading += f" (indexed {document.indexed_at.date()})"
        if document.title:
            heading += f" {document.title}"
        for name, value in (document.model_extra or {}).items():
            heading += f"\n{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        entries.append(f"{heading}\n{document.text}")
    return "\n\n".join(entries) or "None."


class SearchResult(LookupResult):
    documents: list[Document]

    @classmethod
    def from_documents(cls, documents: list[Document]) -> Self:
        return cls(documents=documents)

    def as_text(self) -> str:
        return format_documents(self.documents)


SEARCH = LookupKind(
    name=SEARCH_KIND,
    result=SearchResult,
    argument="query",
    description="Search an archive of the documents that were available by today.",
    argument_description="A few keywords, or a question.",
    action="search the archive",
)


class SeriesResult(LookupResult):
    """A series is one document, with a line DATE,VALUE for each point. So are the names, with one on each line."""

    points: list[tuple[date, float]] = []
    names: list[str] = []

    @classmethod
    def from_documents(cls, documents: list[Document]) -> Self:
        if not documents:
            return cls()
        lines = documents[0].text.split("\n")
        if documents[0].id == EVERY_NAME:
            return cls(names=lines)
        return cls.model_validate({"points": [line.split(",") for line in lines]})

    def as_text(self) -> str:
        lines = self.names or [point_as_text(day.isoformat(), value) for day, value in self.points]
        left_out = len(lines) - _MOST_LINES_FOR_A_MODEL
        if left_out > 0:
            lines = [f"({left_out} earlier lines are left out)", *lines[left_out:]]
        return "\n".join(lines) or "None."


def point_as_text(day: str, value: float) -> str:
    return f"{day},{value!r}".removesuffix(".0")


SERIES = LookupKind(
    name="series",
    result=SeriesResult,
    argument="name",
    description=f'Get a time series as it stands today, or the names of all the series with "{EVERY_NAME}".',
    argument_description=f'The name of a series, or "{EVERY_NAME}".',
    action=f'get a time series ("{EVERY_NAME}" lists their names)',
    default_query=EVERY_NAME,
)


class PageResult(LookupResult):
    page: Document | None

    @classmethod
    def from_documents(cls, documents: list[Document]) -> Self:
        return cls(page=documents[0] if documents else None)

    def as_text(self) -> str:
        text = format_documents([] if self.page is None else [self.page])
        if len(text) > _MOST_CHARACTERS_FOR_A_MODEL:
            return f"{text[:_MOST_CHARACTERS_FOR_A_MODEL]}\n(The rest of the page is left out.)"
        return text


PAGE = LookupKind(
    name="page",
    result=PageResult,
    argument="title",
    description="Read a Wikipedia page as it stands today.",
    argument_description="The exact title of the page.",
    action="read a Wikipedia page",
)

LOOKUP_KINDS: dict[str, LookupKind[Any]] = {kind.name: kind for kind in (SEARCH, SERIES, PAGE)}


def nouns_for(kinds: Kinds) -> tuple[str, str]:
    return lookup_nouns(kind.name for kind in kinds)
