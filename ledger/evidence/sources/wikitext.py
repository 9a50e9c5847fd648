"""A page's wikitext as readable text.

A wiki renders an old revision with today's templates, and today's date. So nothing is expanded here: a template shows
only the arguments that the revision itself gave it.
"""

import re

import mwparserfromhell
from mwparserfromhell.nodes import ExternalLink, Heading, HTMLEntity, Node, Tag, Template, Text, Wikilink
from mwparserfromhell.wikicode import Wikicode

_REDIRECT = re.compile(r"\s*#\w+\s*:?\s*\[\[:?(?P<title>[^\]|#]+)")  # each language has its own word
# Links that a wiki does not show as words: a category, a picture in any language, and the page in another language.
_NOT_PROSE = re.compile(
    r"(?i:(file|image|category)\s*:|\w+:.*\.(jpe?g|png|svg|gif|tiff?|web[mp]|og[gv])$)|[a-z]{2,3}:\S"
)
_RAISED_OR_LOWERED = {"sup": "^", "sub": "_"}  # or 10 to the 6th would read as 106
_STRUCK_OUT = {"s", "strike", "del"}
_BLOCKS = {"br", "hr", "div", "p", "center", "blockquote"}
_NOT_DISPLAYED = re.compile(r"display\s*:\s*none")  # as a table's hidden sort keys are
# A cell's template can supply the bar that ends its attributes, so the parser takes those for text.
_SPANS_BEFORE_A_TEMPLATE = re.compile(r"""\s*(?:(?:row|col)span\s*=\s*["']?\d+["']?\s*)+(?=\{)""")
_MAX_SPAN = 100  # rows or columns of one cell
_HIDDEN_TAGS = {"ref", "references", "gallery", "imagemap", "includeonly", "templatestyles"}
_MARKS = re.compile(r"'{2,}|__[A-Z]+__")  # for bold and italics, and switches such as __NOTOC__


def redirect_in(wikitext: str) -> str | None:
    """Return the title that the page redirects to, if it does."""
    match = _REDIRECT.match(wikitext)
    return None if match is None else match["title"].strip()


def readable(wikitext: str) -> str:
    # Quote marks are often unbalanced, which would keep the parser from seeing the markup around them.
    text = _MARKS.sub("", _text_of(mwparserfromhell.parse(wikitext, skip_style_tags=True)))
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
            return "" if _NOT_PROSE.match(str(node.title).strip()) else _text_of(node.text or node.title)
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
    if name in _HIDDEN_TAGS or (tag.has("style") and _NOT_DISPLAYED.search(str(tag.get("style").value))):
        return " "  # so that the figures on each side do not join
    if name == "table":
        return _table(tag)
    text = _text_of(tag.contents)
    if name in _RAISED_OR_LOWERED:
        return _RAISED_OR_LOWERED[name] + text
    if name in _STRUCK_OUT:
        return f"(struck out: {text})"
    if name in _BLOCKS:
        return f"\n{text}\n" if text else "\n"
    if name == "dd":
        return f":{text}"
    return f"- {text}" if name == "li" else text


def _table(table: Tag) -> str:
    """A line for each row. A cell that spans several rows or columns is repeated, so that no figure changes column."""
    first_row = _tags_in(table, "td", "th")  # which needs no mark of its own
    lines = []
    for cell in list(first_row):
        if cell.wiki_markup == "|" and str(cell).startswith("|+"):
            first_row.remove(cell)
            lines.append(_text_of(cell.contents).removeprefix("+").strip())
    lines += [_text_of(caption.contents) for caption in _tags_in(table, "caption")]
    rows = [first_row, *(_tags_in(row, "td", "th") for row in _rows_in(table))]
    grid: list[dict[int, str]] = [{} for _ in rows]  # by row, then by column
    for at, cells in enumerate(rows):
        column = 0
        for cell in cells:
            while column in grid[at]:
                column += 1
            text = " ".join(_text_of(cell.contents).split())
            attributes = " ".join(map(str, cell.attributes))
            if spans := _SPANS_BEFORE_A_TEMPLATE.match(text):
                attributes, text = spans[0], text[spans.end() :]
            columns = range(column, column + _span(attributes, "colspan"))
            for spanned in grid[at : at + _span(attributes, "rowspan")]:
                spanned.update(dict.fromkeys(columns, text))
    lines += [" | ".join(row.get(column, "") for column in range(max(row) + 1)) for row in grid if row]
    # Some tables make their rows with templates, which are then in no cell.
    for part in (table, *_rows_in(table)):
        lines += [_template(node) for node in part.contents.nodes if isinstance(node, Template)]
    return "\n" + "\n".join(lines) + "\n"


def _rows_in(table: Tag) -> list[Tag]:
    return [row for part in (table, *_tags_in(table, "thead", "tbody")) for row in _tags_in(part, "tr")]


def _tags_in(tag: Tag, *names: str) -> list[Tag]:
    return [node for node in tag.contents.nodes if isinstance(node, Tag) and str(node.tag).lower() in names]


def _span(attributes: str, name: str) -> int:
    match = re.search(rf"""{name}\s*=\s*["']?([1-9][0-9]{{0,3}})""", attributes)
    return 1 if match is None else min(int(match[1]), _MAX_SPAN)
