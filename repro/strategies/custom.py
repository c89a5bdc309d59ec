"""Users' strategies, named `file.py:function` or `module:function`."""

import ast
import hashlib
import importlib
import inspect
import sys
import types
from collections.abc import Callable
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any

from repro.errors import StrategyError
from repro.strategies.state import Strategy


def load_custom_strategy(name: str, folder: Path) -> Strategy:
    """Files and modules are looked for in `folder` first. Errors will call the strategy by `name`."""
    strategy = update_wrapper(partial(function := _load(name, folder)[0]), function)
    strategy.__name__ = name
    return strategy


def source_digest(name: str, folder: Path) -> str:
    """A hash of the function and of what it depends on in its file.

    Comments, layout and unrelated definitions may change without setting finished rounds aside.
    """
    function, path = _load(name, folder)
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


def _load(name: str, folder: Path) -> tuple[Callable[..., Any], Path]:
    place, _, function_name = name.rpartition(":")
    path = folder / Path(place).expanduser()
    search = str(path.parent if place.endswith(".py") else folder)
    sys.path.insert(0, search)
    try:
        if place.endswith(".py"):
            module = types.ModuleType(f"al4nlg_strategy_{path.stem}")
            module.__file__ = str(path)
            sys.modules[module.__name__] = module  # dataclasses look their module up
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        else:
            module = importlib.import_module(place)
        function = getattr(module, function_name)
        inspect.signature(function).bind("state", "n")
    except Exception as error:
        raise StrategyError(
            f"the strategy {name} cannot be loaded as a function of (state, n): "
            f"{type(error).__name__}: {error}"
        ) from error
    finally:
        sys.path.remove(search)
    return function, Path(inspect.getfile(module))


def _matters(statement: ast.stmt, needed: set[str]) -> bool:
    """Plain definitions matter if they are needed. Any other statement may change anything."""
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
