"""Defines a message to people, and makes other people's text harmless in it."""

import re
from typing import NamedTuple

from msgspec import Struct


class Paragraph(Struct, frozen=True):
    # Any upstream or user's text in these lines has been through `inert`.
    lines: tuple[str, ...]
    link: str | None = None

    def as_text(self) -> str:
        return "\n".join(filter(None, [*self.lines, self.link]))

    def as_markdown(self) -> str:
        # Teams joins lines that only a single line break separates.
        return "\n\n".join([*self.lines, *([f"[Open the page]({self.link})"] if self.link else [])])


class Message(NamedTuple):
    title: str
    # Several wordings of the body, from the longest to the shortest. A service gets the first that it has room for.
    bodies: list[list[Paragraph]]

    def wordings(self, markdown: bool = False) -> list[str]:
        render = Paragraph.as_markdown if markdown else Paragraph.as_text
        return ["\n\n".join(map(render, body)) for body in self.bodies]


# Each pattern finds characters that some chat or mail program acts on. The value is the look-alike that replaces them.
_LOOK_ALIKES = {
    re.compile(pattern): replacement
    for pattern, replacement in {
        # HTML, and the mentions and links of Slack, Teams and Discord.
        "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
        ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
        "@": "\N{FULLWIDTH COMMERCIAL AT}",
        r"&(?=#|\w+;)": "\N{FULLWIDTH AMPERSAND}",
        r"(?<!\w)#": "\N{FULLWIDTH NUMBER SIGN}",
        # Markdown, and the placeholders of templates. `_` and `~` do nothing inside a word, as in `1.0~rc1`.
        r"[\[{]": "(",
        r"[\]}]": ")",
        "`": "'",
        r"\*": "\N{ASTERISK OPERATOR}",
        r"\|": "\N{BROKEN BAR}",
        r"\\": "\N{REVERSE SOLIDUS OPERATOR}",
        r"(?<![^\W_])_|_(?![^\W_])": "\N{FULLWIDTH LOW LINE}",
        r"(?<![^\W_])~|~(?![^\W_])": "\N{TILDE OPERATOR}",
        # Addresses and bare host names, which chat and mail programs turn into links. Versions such as `1:2.3` are
        # kept.
        r"(?<=[^\W\d]):(?=\S)|:(?=/)": "\N{MODIFIER LETTER COLON}",
        r"(?<=\S)[.\u3002\uff0e\uff61](?=[^\W\d_]{2})": "\N{ONE DOT LEADER}",
    }.items()
}


def inert(text: str, most: int = 80) -> str:
    """Returns the text as one line of at most `most` characters that no service reads as a link, mention or markup.

    Escaping would not do, because each service has its own escapes, and a webhook may pass the text on to any of them.
    """
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    line = line if len(line) <= most else line[: most - 1] + "\N{HORIZONTAL ELLIPSIS}"
    for pattern, replacement in _LOOK_ALIKES.items():
        line = pattern.sub(replacement, line)
    return line
