"""A page's wikitext as readable text.

A wiki renders an old revision with today's templates, and today's date. So nothing is expanded here: a template shows
only the arguments that the revision itself gave it.
"""

import re

import mwparserfromhell
from mwparserfromhell.nodes import ExternalLink, Heading, HTMLEntity, Node, Tag, Template, Text, Wikilink
from mwparserfromhell.wikicode import Wikicode

_REDIRECT = re.compile(r"\s*#\w+\s*:?\s*\[\[:?(?P<title>[^\]|#]+)")  # each language has its own word
_NOT_PROSE = re.compile(r"\s*(file|image|category)\s*:", re.IGNORECASE)
_HIDDEN_TAGS = {"ref", "references", "gallery", "imagemap", "includeonly", "templatestyles"}
_QUOTE_MARKS = re.compile(r"'{2,}")  # for bold and italics


def redirect_in(wikitext: str) -> str | None:
    """Return the title that the page redirects to, if it does."""
    match = _REDIRECT.match(wikitext)
    return None if match is None else match["title"].strip()


def readable(wikitext: str) -> str:
    # Quote marks are often unbalanced, which would keep the parser from seeing the markup around them.
    text = _QUOTE_MARKS.sub("", _text_of(mwparserfromhell.parse(wikitext, skip_style_tags=True)))
    lines = [" ".join(line.split()) for line in text.split("\n")]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def _text_of(code: Wikicode | None) -> str:
    return "" if code is None else "".join(_node(node) for node in code.nodes)


def _node(node: Node) -> str:
    match node:
        case Text():
            return str(node.value)
        case HTMLEntity():
            return str(node.normalize())
        case Heading():
            return f"{'#' * node.level} {_text_of(node.title).strip()}"
        case Wikilink():
            return "" if _NOT_PROSE.match(str(node.title)) else _text_of(node.text or node.title)
        case ExternalLink():
            return _text_of(node.title or node.url)
        case Template():
            return _template(node)
        case Tag():
            return _tag(node)
    return ""  # such as a comment


def _template(template: Template) -> str:
    """An infobox keeps its figures, as in {Infobox city: population = 737,015}."""
    arguments = []
    for parameter in template.params:
        if value := _text_of(parameter.value).strip():
            arguments.append(f"{str(parameter.name).strip()} = {value}" if parameter.showkey else value)
    name = _text_of(template.name).strip()
    return f"{{{name}: {'; '.join(arguments)}}}" if arguments else f"{{{name}}}"


def _tag(tag: Tag) -> str:
    name = str(tag.tag).strip().lower()
    if name in _HIDDEN_TAGS:
        return ""
    text = _text_of(tag.contents)
    if name in ("td", "th"):
        return f"{' '.join(text.split())} | "
    if name in ("table", "tr", "br"):
        return f"\n{text}"
    return f"- {text}" if name == "li" else text
