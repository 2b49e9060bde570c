"""How the site shows a function or a class. nbdev's own renderer omits methods and runs parameters together."""

import inspect
import re
from functools import cached_property
from typing import Any

import click

_LINE = 100
_MODULES = r"\b(?:__main__|hypcbm_nb|collections|typing|numpy|pandas|pathlib|os|PIL)\.(?:\w+\.)*|torch\.(?=Tensor)"


def signature(name: str, symbol: Any) -> str:
    """As one would call it, with types under their short names."""
    if isinstance(symbol, click.Command):
        return f"```sh\nhypcbm {'' if isinstance(symbol, click.Group) else f'{symbol.name} '}--help\n```"
    if inspect.isclass(symbol) and issubclass(symbol, Exception):
        return f"```python\nclass {name}({symbol.__mro__[1].__name__})\n```"
    whole = inspect.signature(symbol)
    hidden = [own for own in whole.parameters if own in ("self", "cls") or own.startswith("_")]
    shown = whole.replace(parameters=[each for own, each in whole.parameters.items() if own not in hidden])
    text = str(shown.replace(return_annotation=shown.empty) if inspect.isclass(symbol) else shown)
    text = re.sub(r"numpy\.ndarray\[.*?numpy\.dtype\[.*?\]\]", "ndarray", text)
    text = re.sub(r"<class '([\w.]+)'>", r"\1", text)
    text = re.sub(r"<.*?(?:factory| at 0x\w+)>", "...", text)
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
    """The class's own public methods and properties that have a docstring."""
    entries = []
    for name in (name for name in vars(owner) if not name.startswith("_")):
        member = getattr(owner, name, None)
        if isinstance(member, property | cached_property) and member.__doc__:
            entries += [f"```python\n.{name}\n```", prose(member.__doc__)]
        elif (inspect.isfunction(member) or inspect.ismethod(member)) and member.__doc__:
            entries += [signature(f".{name}", member), prose(member.__doc__)]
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
            ours = [base for base in self.symbol.__mro__[1:] if base.__module__.startswith(("hypcbm_nb", "__main__"))]
            if bases := [f"`{base.__name__}`" for base in ours if not base.__name__.startswith("_")]:
                parts.append(f"It has all that {' and '.join(bases)} {'have' if bases[1:] else 'has'}.")
            if entries := members(self.symbol):
                parts += ["::: members", *entries, ":::"]
        return "\n\n".join(parts)
