"""The local modules that code imports, found without running it. Installed libraries are not local."""

import ast
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

_OUR_PACKAGES = ("al4nlg", "data_prep", "paper_figures", "repro")


@dataclass(frozen=True)
class LocalModule:
    name: str
    path: Path

    @property
    def package(self) -> str:
        return self.name if self.path.stem == "__init__" else self.name.rpartition(".")[0]

    @property
    def file_name(self) -> str:
        """From its outermost package on, so that it is the same on every machine."""
        return Path(*self.package.split("."), self.path.name).as_posix()

    @property
    def is_installed(self) -> bool:
        root = self.path.parents[self.file_name.count("/")]
        return (
            not self.path.is_file()  # it lies in an archive
            or root.is_relative_to(sysconfig.get_path("stdlib"))
            or root.name in ("site-packages", "dist-packages")
            or any(root.glob("*.dist-info"))
        )

    def statements(self) -> list[ast.stmt]:
        """A file that is not valid Python has none. It can only be imported on a path that is never taken."""
        try:
            return ast.parse(self.path.read_bytes()).body
        except (SyntaxError, ValueError):
            return []


def imported_names(statements: Iterable[ast.stmt], package: str) -> Iterator[str]:
    """At any depth, so also inside functions. The last part of a name may be an attribute of a module."""
    for node in (node for statement in statements for node in ast.walk(statement)):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                with suppress(ImportError):  # a relative import outside a package
                    parent = resolve_name("." * level + (module or ""), package)
                    yield from (f"{parent}.{alias.name}" for alias in aliases)
            case ast.Call(
                func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(name)), *_],
            ):
                with suppress(ImportError):
                    yield resolve_name(name, package)


def local_modules(names: Iterable[str], folders: Iterable[Path], beside: Path | None) -> list[LocalModule]:
    """Those that importing `names` can reach, except through the file `beside`. `folders` are tried first."""
    found: dict[str, LocalModule] = {}
    pending, first = list(names), [str(folder) for folder in folders]
    while pending:
        for module in _along(pending.pop(), first):
            if module.name not in found and module.path != beside:
                found[module.name] = module
                pending += imported_names(module.statements(), module.package)
    return [found[name] for name in sorted(found)]


def _along(name: str, folders: list[str]) -> Iterator[LocalModule]:
    """The local files of `a`, `a.b` and `a.b.c`, as far as those are modules."""
    parts = name.split(".")
    if parts[0] in (*_OUR_PACKAGES, "", "__main__"):
        return
    spec = PathFinder.find_spec(parts[0], [*folders, *sys.path])
    with suppress(ValueError):  # a module that was made in memory
        spec = spec or find_spec(parts[0])  # an editable install may have a finder of its own
    for depth in range(1, len(parts) + 1):
        if spec is None:
            return
        if spec.has_location and spec.origin:
            module = LocalModule(".".join(parts[:depth]), Path(spec.origin))
            if module.is_installed:
                return
            yield module
        inside = list(spec.submodule_search_locations or ())
        spec = PathFinder.find_spec(parts[depth], inside) if parts[depth:] else None
