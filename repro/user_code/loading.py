"""Load `file.py:function` or `module:function`, with the local files that it imports as they are now."""

import ast
import importlib
import inspect
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

import psutil

from data_prep.files import home_expanded
from repro.errors import SettingsError, StrategyError, StudyError
from repro.user_code.imports import LocalModule, imported_names, local_modules


@dataclass(frozen=True)
class Role:
    """What a user's function is for: what errors call it, and the arguments that it must accept."""

    noun: str
    arguments: tuple[str, ...]
    error: type[StudyError]


STRATEGY = Role("strategy", ("state", "n"), StrategyError)
METRIC = Role("metric", ("outputs", "references", "inputs"), SettingsError)


@dataclass(frozen=True)
class Loaded:
    function: Callable[..., Any]
    module: LocalModule  # the one that was named
    search: Path  # where its imports are looked for first
    imports: list[LocalModule]


def load_function(name: str, folder: Path, role: Role) -> Callable[..., Any]:
    """Files and modules are looked for in `folder` first, also those that the function imports as it runs."""
    loaded = load(name, folder, role)
    if not loaded.imports:
        return loaded.function
    return _importing(loaded.imports, loaded.search)(loaded.function)


def load(name: str, folder: Path, role: Role) -> Loaded:
    place, _, function_name = name.rpartition(":")
    path, is_file = folder / home_expanded(place), place.endswith(".py")
    search = path.parent if is_file else folder
    try:
        importlib.invalidate_caches()
        names = imported_names(ast.parse(path.read_bytes(), path).body, "") if is_file else [place]
        imports = local_modules(names, [search], beside=None)
        _forget_if_edited(imports)
        with _importing(imports, search):
            module = _execute(path, role) if is_file else importlib.import_module(place)
        function = getattr(module, function_name)
        inspect.signature(function).bind_partial(*role.arguments)
    except Exception as error:
        raise role.error(
            f"the {role.noun} {name} cannot be loaded as a function of ({', '.join(role.arguments)}): "
            f"{type(error).__name__}: {error}"
        ) from error
    named = LocalModule(path.stem if is_file else place, Path(inspect.getfile(module)))
    return Loaded(function, named, search, imports)


def _execute(path: Path, role: Role) -> types.ModuleType:
    module = types.ModuleType(f"al4nlg_{role.noun}_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


@contextmanager
def _importing(imports: Sequence[LocalModule], search: Path) -> Iterator[None]:
    """Two folders may each have a `helper.py`, and Python keeps only one module of a name."""
    if any(_imported_from(module.name) not in (None, str(module.path)) for module in imports):
        _forget(imports)
    sys.path.insert(0, str(search))
    try:
        yield
    finally:
        sys.path.remove(str(search))


def _imported_from(name: str) -> str | None:
    return getattr(sys.modules.get(name), "__file__", None)


def _forget_if_edited(imports: Sequence[LocalModule]) -> None:
    """Records hold the hashes of the files, so a process must not go on with what it read before an edit."""
    started = psutil.Process().create_time()
    if edited := [module for module in imports if module.path.stat().st_ctime > started]:
        _forget(imports)
    for module in edited:
        with suppress(OSError):  # cached bytecode misses an edit of the same length in the same second
            Path(cache_from_source(str(module.path))).unlink()


def _forget(imports: Sequence[LocalModule]) -> None:
    """With their whole packages, which hold them as attributes. A library of the same name stays."""
    for package in {module.name.partition(".")[0] for module in imports}:
        if not ((file := _imported_from(package)) and LocalModule(package, Path(file)).is_installed):
            for name in [name for name in list(sys.modules) if name.partition(".")[0] == package]:
                del sys.modules[name]
