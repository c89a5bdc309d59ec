"""The hash of a user's function and of what it uses in its own module.

Records store these hashes, so their values must never change.
"""

import ast
import dis
import hashlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from repro.user_code.loading import Role, load


def source_digest(name: str, folder: Path, role: Role) -> str:
    """Comments, layout and unrelated definitions may change, and finished rounds stay valid."""
    loaded = load(name, folder, role)
    function, path = loaded.function, loaded.module.path
    source = _source_behind(name.rpartition(":")[2], path)
    if inspect.isfunction(function) and (home := Path(inspect.getfile(function))) != path and home.is_file():
        source += _source_behind(function.__name__, home)
    return hashlib.sha256(source.encode()).hexdigest()[:16]


def _source_behind(name: str, path: Path) -> str:
    return "\n".join(map(ast.unparse, statements_behind({name}, ast.parse(path.read_bytes()).body)))


def statements_behind(names: set[str], statements: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Those of a module's statements that can affect these names."""
    needed, used = set(names), set()
    while new := [node for node in statements if node not in used and _matters(node, needed)]:
        used.update(new)
        needed.update(part.id for node in new for part in ast.walk(node) if isinstance(part, ast.Name))
    return [node for node in statements if node in used]


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def is_inert(statement: ast.stmt) -> bool:
    """A docstring, or what runs only in a script."""
    match statement:
        case ast.Expr(value=ast.Constant()) | ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
            return True
    return False


def _matters(statement: ast.stmt, needed: set[str]) -> bool:
    """A definition matters if the function uses its name. Any other statement might affect it."""
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name in needed
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name in needed
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return any(bound_name(alias) in needed for alias in aliases)
    return not is_inert(statement)


def function_digest(function: Callable[..., Any]) -> str:
    """A hash of a function that was passed in Python. It may have no file, as in a notebook.

    It covers the code, the functions and classes of its module that it uses, and the values they read.
    """
    return hashlib.sha256(repr(_describe(function, home_of(function), (), [])).encode()).hexdigest()[:16]


def values_behind(function: Callable[..., Any]) -> list[object]:
    """All that `function_digest` looks at. What comes from other modules is listed, but not entered."""
    met: list[object] = []
    _describe(function, home_of(function), (), met)
    return met


def home_of(function: Callable[..., Any]) -> str | None:
    return getattr(function.func if isinstance(function, partial) else function, "__module__", None)


def _describe(value: object, home: str | None, callers: tuple[object, ...], met: list[object]) -> object:
    def each(*values: object) -> list[object]:
        return [_describe(part, home, (*callers, value), met) for part in values]

    if any(value is caller for caller in callers):
        return "recursion"
    met.append(value)
    match value:
        case None | Number() | str() | bytes() | PurePath():
            return value
        case tuple() | list():
            return each(*value)
        case set() | frozenset():
            return sorted(map(repr, each(*value)))
        case dict():
            return sorted(map(repr, each(*value.items())))
        case np.ndarray() if value.dtype.hasobject:
            return each(value.tolist())
        case np.ndarray():
            return value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()
        case CodeType():
            return each(value.co_code, value.co_names, value.co_consts)
        case partial():
            return each(value.func, value.args, value.keywords)
        case FunctionType() if value.__module__ == home:
            used = [value.__globals__.get(name) for name in _global_names(value.__code__)]
            enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
            defaults = (value.__defaults__, value.__kwdefaults__)
            return each(value.__code__, *defaults, *used, *enclosed)
        case MethodType():
            return each(value.__func__, value.__self__)
        case type() if value.__module__ == home:
            members = [
                item for item in vars(value).items() if callable(item[1]) or not item[0].startswith("__")
            ]
            return each(*value.__bases__, *members)
    if type(value).__module__ == home:  # an object of the user's own class
        return each(type(value), *sorted(getattr(value, "__dict__", {}).items()))
    if hasattr(value, "__wrapped__"):  # by a decorator such as `functools.cache`
        return each(value.__wrapped__)
    return getattr(value, "__qualname__", None)


def _global_names(code: CodeType) -> Iterator[str]:
    """`co_names` also lists attributes, so `state.seed` would count a notebook's own `seed`."""
    yield from (
        step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    )
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)
