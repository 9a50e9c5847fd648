"""The kinds of lookup that an agent can make as of a cutoff.

Every kind is recorded in the same way: one string as the query, and a list of documents, each with the time at which
it became available. So the cutoff rule, limits, reuse, reproduction, publishing and the views know nothing of kinds.
A `LookupKind` adds only how the lookup is offered to agents, and how its documents become the agent's result.

A kind's words and its result's JSON reach agents' prompts. Once released they must not change, or recorded runs would
no longer reproduce.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, Self, TypeVar

from pydantic import BaseModel

from ledger.kernel.fields import SEARCH_KIND, lookup_noun


class Document(BaseModel, frozen=True):
    """One piece of evidence. `indexed_at` is None where the source reported no index time."""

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

    @property
    def noun(self) -> str:
        return lookup_noun(self.name)

    @property
    def url_variable(self) -> str:
        """The environment variable in which an agent behind the gateway finds this kind's endpoint."""
        return f"AGENT_{self.name.upper()}_URL"


Kinds = Sequence[LookupKind[Any]]


def format_documents(documents: Sequence[Document]) -> str:
    """Return the documents as a prompt shows them."""
    entries = []
    for document in documents:
        heading = f"[{document.id}]"
        if document.indexed_at:
            heading += f" (indexed {document.indexed_at.date()})"
        if document.title:
            heading += f" {document.title}"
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

LOOKUP_KINDS: dict[str, LookupKind[Any]] = {kind.name: kind for kind in (SEARCH,)}


def is_search_only(kinds: Kinds) -> bool:
    return list(kinds) == [SEARCH]


def nouns_for(kinds: Kinds) -> tuple[str, str]:
    """Return the singular and the plural in which messages count lookups of these kinds."""
    return ("search", "searches") if is_search_only(kinds) else ("lookup", "lookups")
