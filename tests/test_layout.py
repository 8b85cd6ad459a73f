"""The rules of the layout that ruff and import-linter cannot state."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter

import grimp

from tests.conftest import ROOT

FILES = sorted((ROOT / "kpm").rglob("*.py"))


def package(file):
    """The layer, or within the study, the part."""
    parts = file.relative_to(ROOT / "kpm").parts[:-1]
    return parts[:2] if parts[:1] == ("study",) else parts[:1]


def test_no_module_imports_itself_by_any_route():
    graph = grimp.build_graph("kpm", cache_dir=None)
    modules = graph.modules - {"kpm"}  # which names everything, and imports it only on use
    imports = {m: graph.find_modules_directly_imported_by(m) & modules for m in modules}
    assert len([*TopologicalSorter(imports).static_order()]) == len(modules)


def test_a_package_uses_no_underscore_name_but_its_own():
    own, used = defaultdict(lambda: {"_replace", "_asdict"}), []
    for file in FILES:
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                own[package(file)].add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                own[package(file)].add(node.id)
            elif isinstance(node, ast.ImportFrom):
                used += [(file, alias.name) for alias in node.names]
            elif isinstance(node, ast.Attribute):
                if ast.unparse(node.value) not in ("self", "cls", "super()"):
                    used.append((file, node.attr))
                elif isinstance(node.ctx, ast.Store):
                    own[package(file)].add(node.attr)
    private = [(file, name) for file, name in used if name[0] == "_" and name[-1] != "_"]
    assert private and not [(f.name, name) for f, name in private if name not in own[package(f)]]
