"""Users' strategies and metrics, named `file.py:function` or `module:function`."""

import ast
import hashlib
import importlib
import inspect
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_prep.paths import home_expanded
from repro.errors import StrategyError, StudyError


@dataclass(frozen=True)
class Role:
    """What a user's function is for: what errors call it, and the arguments that it must accept."""

    noun: str
    arguments: tuple[str, ...]
    error: type[StudyError]


STRATEGY = Role("strategy", ("state", "n"), StrategyError)


def load_function(name: str, folder: Path, role: Role) -> Callable[..., Any]:
    """Files and modules are looked for in `folder` first."""
    return _load(name, folder, role)[0]


def source_digest(name: str, folder: Path, role: Role = STRATEGY) -> str:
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
