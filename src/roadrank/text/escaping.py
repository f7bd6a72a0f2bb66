"""Users' text, kept as text on a terminal, in Markdown, LaTeX and JSON, and in a command."""

import re
import shlex
import sys
from typing import Any

from roadrank.errors import UserError


def printable(text: str) -> str:
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def markdown_text(text: str) -> str:
    """With character references, since not every renderer takes a backslash before each of these."""
    special = r"[\\`*\[\]<>|~&@$]|\b_|_\b|^[-+#]|(?<=^\d)[.)](?!\d)|:(?=//)"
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


def latex_text(text: str) -> str:
    """For any engine, with no package. pdfLaTeX knows few letters beyond these, so another becomes its code point."""
    named = dict(
        zip(
            "\\^~<>|",
            ("backslash", "asciicircum", "asciitilde", "less", "greater", "bar"),
            strict=True,
        )
    )

    def escaped(character: str) -> str:
        if character in named:
            return rf"\text{named[character]}{{}}"
        if character in "#$%&_{}":
            return rf"\{character}"
        if (
            character in "[]*-'`"
        ):  # a row's first character could be read as an option, and pairs as ligatures
            return f"{{{character}}}"
        known = character.isascii() or ("À" <= character <= "ÿ" and character not in "ÐÞðþ")
        return character if known else f"(U+{ord(character):04X})"

    return "".join(map(escaped, printable(" ".join(text.split()))))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def without_nan(value: Any) -> Any:
    """JSON has no NaN, so an unknown figure becomes null."""
    if isinstance(value, dict):
        return {key: without_nan(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(without_nan, value))
    return None if isinstance(value, float) and value != value else value
