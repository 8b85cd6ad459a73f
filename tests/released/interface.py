"""The public interface as data: names, signatures, commands and routes.

At a release, `python -m tests.released.interface` writes it to interface.json.
"""

import inspect
import json
from importlib import import_module
from pathlib import Path

import typer

FILE = Path(__file__).with_name("interface.json")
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
    "kpm.study",
]


def parameters(function):
    """Each as "name KIND", then "=default" if it has one."""
    return [
        f"{p.name} {p.kind.name}" + ("" if p.default is p.empty else f"={_shown(p.default)}")
        for p in inspect.signature(function).parameters.values()
    ]


def _shown(default):
    return default.__name__ if inspect.isfunction(default) else repr(default)


def names():
    """Every public name, with its parameters if it can be called."""
    found = {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = parameters(thing) if callable(thing) else None
            for owner in reversed(thing.__mro__) if inspect.isclass(thing) else ():
                for member in vars(owner) if owner.__module__.startswith("kpm") else ():
                    if not member.startswith("_"):
                        value = getattr(thing, member)
                        found[f"{path}.{member}"] = parameters(value) if callable(value) else None
    return found


def commands():
    """Each command's arguments and flags."""
    from kpm.app.cli import app

    return {
        name: [flag for p in command.params for flag in (*p.opts, *p.secondary_opts)]
        for name, command in typer.main.get_command(app).commands.items()
    }


def routes():
    from kpm.app.web.routes import application

    return [route.path for route in application(None).routes]


if __name__ == "__main__":
    parts = {"names": names(), "commands": commands(), "routes": {"paths": routes()}}
    sections = (
        f"{json.dumps(title)}: {{\n"
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in part.items())
        + "\n}"
        for title, part in parts.items()
    )
    FILE.write_text("{\n" + ",\n".join(sections) + "\n}\n", "utf-8")
