"""A command's --help, with its arguments written as in the manual and not as Python types."""

import re
from typing import Any

from typer.core import TyperArgument, TyperCommand

# What stands for an option's value, by the name of its type, unless the option says otherwise.
_VALUE_WORDS = {"int": "N", "float": "NUMBER", "path": "PATH", "file": "FILE", "str": "TEXT"}


class PlainCommand(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *map(_usage, self._arguments())]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments = [(_name(argument), argument.help or "") for argument in self._arguments()]
        records = [
            param.get_help_record(ctx)
            for param in self.get_params(ctx)
            if not isinstance(param, TyperArgument)
        ]
        options = [
            (_without_type(flags), _with_plain_range(text)) for flags, text in filter(None, records)
        ]
        for title, rows in (("Arguments", arguments), ("Options", options)):
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self) -> list[TyperArgument]:
        return [one for one in self.params if isinstance(one, TyperArgument) and not one.hidden]


def _name(argument: TyperArgument) -> str:
    return (argument.metavar or str(argument.name)).strip("[].").upper()


def _usage(argument: TyperArgument) -> str:
    name = _name(argument) if argument.required else f"[{_name(argument)}]"
    return f"{name}..." if argument.nargs != 1 else name


def _without_type(flags: str) -> str:
    """`--jobs <int range>` becomes `--jobs N`, and a choice keeps its values."""
    names, bracket, type_name = flags.removesuffix(">").partition("<")
    if not bracket:
        return flags
    if "|" in type_name:
        return names + type_name
    words = (word for name, word in _VALUE_WORDS.items() if name in type_name)
    return names + next(words, type_name)


def _with_plain_range(text: str) -> str:
    """`[1<=x<=256]` becomes `[from 1 to 256]`, and `[x>=1]` becomes `[at least 1]`."""
    text = re.sub(r"([\d.]+)<=x<=([\d.]+)\]$", r"from \1 to \2]", text)
    return re.sub(r"x>=([\d.]+)\]$", r"at least \1]", text)
