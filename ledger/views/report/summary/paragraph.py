"""One part of the summary, in which users' text stays text."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from ledger.kernel.text import listed, visible


@dataclass
class Paragraph:
    """In a template, each {} takes the next part, which is escaped unless it is markup already."""

    heading: str
    sentences: list[Markup] = field(default_factory=list)
    glosses: list[Markup] = field(default_factory=list)  # they explain its terms, in smaller type
    begins_a_part: bool = False

    def say(self, template: str, *parts: object) -> None:
        self.sentences.append(Markup(template).format(*parts))

    def gloss(self, template: str, *parts: object) -> None:
        self.glosses.append(Markup(template).format(*parts))


def set_apart(text: str) -> Markup:
    """Set apart, so that a user's name for a thing cannot pass for a part of the sentence."""
    return Markup('<bdi class="name">{}</bdi>').format(visible(text))


def set_all_apart(names: Sequence[str]) -> Markup:
    return Markup(listed(set_apart(name) for name in names))  # each is escaped already
