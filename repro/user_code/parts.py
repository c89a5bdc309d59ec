"""All that a user's function depends on: its own code, the local files that it imports, and study keys.

The hashes of files are those of their syntax, so they ignore comments, layout and the version of Python.
Records store them, so their values must never change.
"""

import ast
import dis
import json
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from data_prep.hashing import sha256_of, text_sha256
from repro.user_code.digests import (
    bound_name,
    function_digest,
    home_of,
    is_inert,
    statements_behind,
    values_behind,
)
from repro.user_code.imports import LocalModule, imported_names, local_modules
from repro.user_code.loading import Role, load

Parts = dict[str, Any]  # a hash for each file, and the value of each study key
BYTECODE = "bytecode"  # the part that stands for a function without a file


def source_parts(name: str, folder: Path, role: Role, settings: Mapping[str, Any] = {}) -> Parts:
    """Of the named file only what the function uses counts, and of any other file all.

    `settings` are the study keys in `state.settings`. They count if any of that code names `settings`.
    """
    loaded = load(name, folder, role)
    module, statements = loaded.module, loaded.module.statements()
    own = statements_behind({name.rpartition(":")[2]}, statements)
    names = [module.package, *imported_names([*own, *_imports_for_effect(statements)], module.package)]
    imports = local_modules(names, [loaded.search], beside=module.path)
    if any(_imports(other, module) for other in imports):  # which may then use any of its definitions
        imports = local_modules([*names, module.name], [loaded.search], beside=None)
    return {module.file_name: _syntax_digest(own)} | _parts(imports, _words(own), settings)


def function_parts(function: Callable[..., Any], settings: Mapping[str, Any]) -> Parts:
    """The same for a function that was passed in Python. Its own code is known only as bytecode."""
    values, home = values_behind(function), sys.modules.get(home_of(function) or "")
    codes = [value for value in values if isinstance(value, CodeType)]
    words = {word for code in codes for word in (*code.co_names, *code.co_consts) if isinstance(word, str)}
    names = [name for value in values for name in _modules_of(value, words)]
    names += (name for code in codes for name in _imported_by(code, getattr(home, "__package__", None)))
    others = [name for name in names if name != home_of(function)]
    file = getattr(home, "__file__", None)
    imports = local_modules(others, [], beside=Path(file) if file else None)
    return {BYTECODE: function_digest(function)} | _parts(imports, words, settings)


def _parts(imports: Iterable[LocalModule], words: set[str], settings: Mapping[str, Any]) -> Parts:
    parts: Parts = {}
    for module in imports:
        statements = [statement for statement in module.statements() if not is_inert(statement)]
        is_source = module.path.suffix == ".py"
        parts[module.file_name] = _syntax_digest(statements) if is_source else sha256_of(module.path)[:16]
        words = words | _words(statements)
    return parts | (dict(settings) if "settings" in words else {})


def _imports(importer: LocalModule, module: LocalModule) -> bool:
    """A package that only passes on its module's names does not count."""
    names = imported_names(importer.statements(), importer.package)
    is_its_package = module.name.startswith(f"{importer.name}.")
    return not is_its_package and any(f"{name}.".startswith(f"{module.name}.") for name in names)


def _imports_for_effect(statements: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Those whose names nothing in the file uses. One such name is `*`."""
    imports = (node for node in statements if isinstance(node, ast.Import | ast.ImportFrom))
    used = {part.id for node in statements for part in ast.walk(node) if isinstance(part, ast.Name)}
    return [node for node in imports if used.isdisjoint(map(bound_name, node.names))]


def _words(statements: Iterable[ast.stmt]) -> set[str]:
    """The attributes that the code reads, and its strings, which `getattr` may take for such."""
    nodes = [node for statement in statements for node in ast.walk(statement)]
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    return attributes | {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}


def _modules_of(value: object, words: Collection[str]) -> Iterator[str]:
    """Where a value comes from or, for a package, those of its modules that the code can name."""
    if not isinstance(value, ModuleType):
        if isinstance(name := getattr(value, "__module__", None), str):
            yield name
        return
    yield value.__name__
    for word in words:
        if module := sys.modules.get(f"{value.__name__}.{word}"):
            yield from _modules_of(module, set(words) - {word})


def _imported_by(code: CodeType, package: str | None) -> Iterator[str]:
    """Bytecode keeps the dots of a relative import apart from its name, so both readings are given."""
    parent = ""
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME":
            name = parent = step.argval
        elif step.opname == "IMPORT_FROM":
            name = f"{parent}.{step.argval}".lstrip(".")
        else:
            continue
        yield from (name, f"{package}.{name}") if package else (name,)


def _syntax_digest(statements: Sequence[ast.stmt]) -> str:
    return text_sha256(json.dumps(_syntax(statements)))[:16]


def _syntax(node: object) -> object:
    """Later versions of Python add fields that are empty in older code, and empty pieces to f-strings."""
    match node:
        case ast.JoinedStr(values=pieces):
            return ["f", [_syntax(piece) for piece in pieces if getattr(piece, "value", None) != ""]]
        case ast.Constant(value=value):
            return ascii(value)
        case ast.AST():
            fields = {
                name: _syntax(value) for name, value in ast.iter_fields(node) if value not in (None, [])
            }
            return [type(node).__name__, fields]
        case list():
            return [_syntax(each) for each in node]
    return node
