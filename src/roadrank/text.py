"""Users' text, kept as text on a terminal and in Markdown."""

import re


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def markdown_text(text: str) -> str:
    """With character references, since not every renderer takes a backslash before each of these."""
    special = r"[\\`*\[\]<>|~&@$]|\b_|_\b|^[-+#]|(?<=^\d)[.)]|:(?=//)"
    return re.sub(special, lambda match: f"&#{ord(match[0])};", printable(" ".join(text.split())))
