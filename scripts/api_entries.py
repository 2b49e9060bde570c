"""How the site shows a function or a class. nbdev's own renderer omits methods and runs parameters together."""

import inspect
import re
from functools import cached_property
from typing import Any

import click

_LINE, _LONGEST_DEFAULT = 100, 50
_OURS = "hypcbm_nb|__main__"
_MODULES = r"\b(?:__main__|hypcbm_nb|collections|typing|numpy|pandas|pathlib|os|PIL)\.(?:\w+\.)*|torch\.(?=Tensor)"


def signature(name: str, symbol: Any) -> str:
    """As one would call it, with types under their short names."""
    if isinstance(symbol, click.Command):
        return f"```sh\nhypcbm {'' if isinstance(symbol, click.Group) else f'{symbol.name} '}--help\n```"
    if inspect.isclass(symbol) and issubclass(symbol, Exception):
        return f"```python\nclass {name}({symbol.__mro__[1].__name__})\n```"
    whole = inspect.signature(symbol)
    kept = [each for own, each in whole.parameters.items() if own not in ("self", "cls") and own[0] != "_"]
    shown = whole.replace(
        parameters=[each.replace(default=...) if len(repr(each.default)) > _LONGEST_DEFAULT else each for each in kept]
    )
    text = str(shown.replace(return_annotation=shown.empty) if inspect.isclass(symbol) else shown)
    text = re.sub(r"numpy\.ndarray\[.*?numpy\.dtype\[.*?\]\]", "ndarray", text)
    text = re.sub(r"<class '([\w.]+)'>", r"\1", text)
    text = re.sub(r"<.*?(?:factory| at 0x\w+)>|Ellipsis", "...", text)
    text = re.sub(_MODULES, "", text)
    if len(name + text) > _LINE:
        text = re.sub(r", (?=\*|\w+[:=])", ",\n    ", text).replace("(", "(\n    ", 1)
    return f"```python\n{name}{text}\n```"


def prose(docstring: str | None) -> str:
    """A docstring as Markdown, with a list for each of its NumPy-style sections."""
    opening, *sections = re.split(r"^(\w+)\n-{3,}\n", inspect.cleandoc(docstring or ""), flags=re.MULTILINE)

    def item(entry: re.Match[str]) -> str:
        names, _, kind = entry[1].partition(" : ")
        return f"- `{names}`{f' ({kind})' if kind else ''}: {' '.join(entry[2].split())}\n"

    for title, body in zip(sections[::2], sections[1::2], strict=True):
        opening += f"\n\n**{title}**\n\n" + re.sub(r"^(\S.*)\n((?: +.*\n?)+)", item, body, flags=re.MULTILINE)
    return opening


def members(owner: type) -> list[str]:
    """The public methods and properties that are written, with a docstring, in the class itself."""
    entries = []
    for name, member in vars(owner).items():
        function = getattr(member, "fget", None) or getattr(member, "func", None) or getattr(member, "__func__", member)
        if not name.startswith("_") and inspect.isfunction(function) and function.__doc__:
            is_value = isinstance(member, property | cached_property)
            heading = f"```python\n.{name}\n```" if is_value else signature(f".{name}", function)
            entries += [heading, prose(function.__doc__)]
    return entries


class Entry:
    """nbdev makes one for each exported name."""

    def __init__(self, symbol: Any, name: str | None = None, title_level: int = 3) -> None:
        self.symbol, self.level = symbol, title_level
        self.name = name or str(symbol.name if isinstance(symbol, click.Command) else symbol.__name__)

    def _repr_markdown_(self) -> str:
        parts = ["---", f"{'#' * self.level} {self.name}", signature(self.name, self.symbol)]
        parts.append(prose(self.symbol.__doc__))
        if inspect.isclass(self.symbol):
            if bases := [f"`{base.__name__}`" for base in self.symbol.__bases__ if re.match(_OURS, base.__module__)]:
                parts.append(f"It extends {', '.join(bases)}.")
            if entries := members(self.symbol):
                parts += ["::: members", *entries, ":::"]
        return "\n\n".join(parts)
