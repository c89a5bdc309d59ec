"""Users' strategies and metrics: loading `file.py:function` or `module:function`, and hashing their code.

Records store these hashes, so their values must never change.
"""

import ast
import dis
import hashlib
import importlib
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from data_prep.files import home_expanded
from repro.errors import SettingsError, StrategyError, StudyError


@dataclass(frozen=True)
class Role:
    """What a user's function is for: what errors call it, and the arguments that it must accept."""

    noun: str
    arguments: tuple[str, ...]
    error: type[StudyError]


STRATEGY = Role("strategy", ("state", "n"), StrategyError)
METRIC = Role("metric", ("outputs", "references", "inputs"), SettingsError)


def load_function(name: str, folder: Path, role: Role) -> Callable[..., Any]:
    """Files and modules are looked for in `folder` first."""
    return _load(name, folder, role)[0]


def source_digest(name: str, folder: Path, role: Role) -> str:
    """A hash of the function and of what it depends on in its file.

    Comments, layout and unrelated definitions may change, and finished rounds stay valid.
    """
    function, path = _load(name, folder, role)
    source = _source_behind(name.rpartition(":")[2], path)
    if inspect.isfunction(function) and (home := Path(inspect.getfile(function))) != path and home.is_file():
        source += _source_behind(function.__name__, home)
    return hashlib.sha256(source.encode()).hexdigest()[:16]


def _source_behind(name: str, path: Path) -> str:
    statements = ast.parse(path.read_bytes()).body
    needed, used = {name}, set()
    while new := [node for node in statements if node not in used and _matters(node, needed)]:
        used.update(new)
        needed.update(part.id for node in new for part in ast.walk(node) if isinstance(part, ast.Name))
    return "\n".join(ast.unparse(node) for node in statements if node in used)


def _load(name: str, folder: Path, role: Role) -> tuple[Callable[..., Any], Path]:
    place, _, function_name = name.rpartition(":")
    path = folder / home_expanded(place)
    search = str(path.parent if place.endswith(".py") else folder)
    sys.path.insert(0, search)
    try:
        if place.endswith(".py"):
            module = types.ModuleType(f"al4nlg_{role.noun}_{path.stem}")
            module.__file__ = str(path)
            sys.modules[module.__name__] = module  # dataclasses look their module up
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        else:
            module = importlib.import_module(place)
        function = getattr(module, function_name)
        inspect.signature(function).bind_partial(*role.arguments)
    except Exception as error:
        raise role.error(
            f"the {role.noun} {name} cannot be loaded as a function of ({', '.join(role.arguments)}): "
            f"{type(error).__name__}: {error}"
        ) from error
    finally:
        sys.path.remove(search)
    return function, Path(inspect.getfile(module))


def _matters(statement: ast.stmt, needed: set[str]) -> bool:
    """A definition matters if the function uses its name. Any other statement might affect it."""
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return name in needed
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name in needed
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            return any((alias.asname or alias.name.partition(".")[0]) in needed for alias in aliases)
        case ast.Expr(value=ast.Constant()) | ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
            return False
    return True


def function_digest(function: Callable[..., Any]) -> str:
    """A hash of a function that was passed in Python. It may have no file, as in a notebook.

    It covers the code, the functions and classes of its module that it uses, and the values they read.
    """
    home = getattr(function.func if isinstance(function, partial) else function, "__module__", None)
    return hashlib.sha256(repr(_describe(function, home, ())).encode()).hexdigest()[:16]


def _describe(value: object, home: str | None, callers: tuple[object, ...]) -> object:
    def each(*values: object) -> list[object]:
        return [_describe(part, home, (*callers, value)) for part in values]

    if any(value is caller for caller in callers):
        return "recursion"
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
