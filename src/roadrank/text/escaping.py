"""Keeping users' text as text on a terminal, in Markdown, LaTeX and JSON, and in a command."""

import math
import re
import shlex
import sys
from typing import Any

from roadrank.errors import UserError

_MARKDOWN_SPECIAL = re.compile(
    r"""
      [\\`*\[\]<>|~&@$]     # code, emphasis, links, HTML, table cells, mentions and formulas
    | \b_+ | _+\b           # an underscore inside a word is not emphasis
    | ^[-+\#]               # the start of a list or a heading
    | ^\d+ [.)] (?!\d)      # the start of a numbered list
    | :(?=//)               # a bare URL
    """,
    re.VERBOSE,
)

_LATEX_COMMANDS = {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_LATEX_AFTER_BACKSLASH = "#$%&_{}"
# At the start of a row, [ and * would be options of the line break. Pairs of dashes or quotes
# would merge into one sign.
_LATEX_IN_BRACES = "[]*-'`"
# The letters of Latin-1 that pdfLaTeX's default font encoding lacks.
_LATEX_MISSING_LETTERS = "ÐÞðþ"


def printable(text: str) -> str:
    """The text with control characters written as Python's escapes, such as \\x1b."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else repr(character)[1:-1] for character in text
    )


def markdown_text(text: str) -> str:
    """Escapes with character references, since not every renderer honours a backslash."""

    def references(match: re.Match[str]) -> str:
        return "".join(sign if sign.isdigit() else f"&#{ord(sign)};" for sign in match[0])

    return _MARKDOWN_SPECIAL.sub(references, printable(one_line(text)))


def latex_text(text: str) -> str:
    """Escapes for any engine, with no package. A letter unknown to pdfLaTeX becomes (U+XXXX)."""
    return "".join(_latex_character(character) for character in printable(one_line(text)))


def one_line(text: str) -> str:
    """The text with each run of white space as one space."""
    return " ".join(text.split())


def split_words(text: str) -> list[str]:
    """Splits as a POSIX shell does, except that on Windows a backslash is part of a path."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    if sys.platform == "win32":
        lexer.escape = ""
    try:
        return list(lexer)
    except ValueError as error:
        raise UserError(f"{text!r} has an unclosed quote, or ends in a backslash") from error


def counted(count: int, noun: str) -> str:
    """Such as "1 test" or "1,200 tests"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(chance: float) -> str:
    """Such as "12.5%". No prediction is certain, so it is never rounded to 0 or 100."""
    if chance > 0.999:
        return ">99.9%"
    return "<0.1%" if chance < 0.001 else f"{chance:.1%}"


def without_nan(value: Any) -> Any:
    """JSON has no NaN or infinity, so each one in nested dicts and sequences becomes None."""
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def _latex_character(character: str) -> str:
    if character in _LATEX_COMMANDS:
        return _LATEX_COMMANDS[character]
    if character in _LATEX_AFTER_BACKSLASH:
        return "\\" + character
    if character in _LATEX_IN_BRACES:
        return "{" + character + "}"
    is_accented_letter = "À" <= character <= "ÿ" and character not in _LATEX_MISSING_LETTERS
    if character.isascii() or is_accented_letter:
        return character
    return f"(U+{ord(character):04X})"
