"""Users' text, kept as text on a terminal, in Markdown and in a command."""

import re
import shlex
import sys

from roadrank.errors import UserError


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def markdown_text(text: str) -> str:
    """With character references, since not every renderer takes a backslash before each of these."""
    special = r"[\\`*\[\]<>|~&@$]|\b_|_\b|^[-+#]|(?<=^\d)[.)]|:(?=//)"
    return re.sub(special, lambda match: f"&#{ord(match[0])};", printable(" ".join(text.split())))


def split_words(text: str) -> list[str]:
    """As a shell would, but that on Windows a backslash belongs to a path."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape = ""
    try:
        return list(words)
    except ValueError as error:
        raise UserError(f"{text!r} cannot be split into words: {error}") from error
