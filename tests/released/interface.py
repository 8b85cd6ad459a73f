"""The names, parameters and flags that a release's manual shows, as lines of text.

At a release, `python -m tests.released.interface` writes them to names.txt and commands.txt. A
parameter that ends in = is optional. What its default is, is not held.
"""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import typer

import kpm

NAMES, COMMANDS = (Path(__file__).with_name(name) for name in ("names.txt", "commands.txt"))
MODULES = [
    "kpm",
    "kpm.acquisition",
    "kpm.app.web",
    "kpm.functionals",
    "kpm.games",
    "kpm.games.catalogue",
    "kpm.integrations.ase",
    "kpm.integrations.gest",
    "kpm.integrations.scipy",
    "kpm.kernels",
    "kpm.models",
    "kpm.plot",
    "kpm.problems",
    "kpm.search",
    "kpm.surrogates",
    "kpm.study",
]


def commands():
    """Each command's flags."""
    from kpm.app.cli import app

    return {
        name: [f for p in command.params for f in (*p.opts, *p.secondary_opts) if f[0] == "-"]
        for name, command in typer.main.get_command(app).commands.items()
    }


def _lines(name, thing):
    """A line for a name of the reference page, and for each documented name inside it."""
    if inspect.ismodule(thing):
        for each in thing.__all__:
            yield from _lines(f"{name}.{each}", getattr(thing, each))
        return
    yield name + (f"({', '.join(_parameters(thing))})" if _is_for_calling(thing) else "")
    for member in vars(thing) if inspect.isclass(thing) else ():
        value = getattr(thing, member, None)
        if member[0] != "_" and (inspect.isroutine(value) or isinstance(value, property)):
            yield from _lines(f"{name}.{member}", value) if value.__doc__ else ()


def _is_for_calling(thing):
    """A result that needs a private argument is made only by kpm."""
    return callable(thing) and not any(
        p.name.startswith("_") and p.default is p.empty
        for p in inspect.signature(thing).parameters.values()
    )


def _parameters(function):
    """Those after a private one count as keywords, since no caller can reach them by position."""
    ordered, named, by_name = [], [], False
    for p in inspect.signature(function).parameters.values():
        by_name |= p.kind == p.KEYWORD_ONLY or p.name.startswith("_")
        if not p.name.startswith("_") and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            (named if by_name else ordered).append(p.name if p.default is p.empty else f"{p.name}=")
    return [*ordered, "*", *named] if named else ordered


if __name__ == "__main__":
    root = Path(kpm.__file__).parent.parent
    manual = "\n".join(p.read_text("utf-8") for p in [root / "README.md", *root.glob("docs/*.md")])
    listed = re.findall(r"^::: (\S+)", manual, re.MULTILINE)
    lines = [line for name in listed for line in _lines(name, resolve_name(name))]
    NAMES.write_text("\n".join(lines) + "\n", "utf-8")
    shown = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", manual))
    shown |= set(commands()["import"])  # the manual gives it the options of `import_table`
    lines = [" ".join([name, *filter(shown.__contains__, f)]) for name, f in commands().items()]
    COMMANDS.write_text("\n".join(lines) + "\n", "utf-8")
