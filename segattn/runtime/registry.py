"""How gates, networks, losses and transforms are found by name. Listing the names imports none of them."""

import inspect
import json
import pkgutil
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from importlib import import_module
from importlib.metadata import entry_points
from types import ModuleType
from typing import Any

from segattn.errors import InputError, unknown_name, warn
from segattn.runtime.options import arguments, declared, is_json, validated

Plugin = Callable[..., Any]


class Registry:
    """The plug-ins of one kind: those that are built in, those that are registered, and those that are installed.

    Args:
        kind: What one of them is called, such as "gate".
        package: Each of its modules without a leading underscore holds the built-in plug-in of the same name.
        group: The entry points through which installed packages add theirs.
        check: Takes a name and a plug-in, and refuses what is not of this kind.
        facts: The arguments that a plug-in gets from segattn if it names them. Its other keyword-only arguments are
            its options.
        find: Picks the plug-in out of a built-in module. By default it is the function of the module's name.
    """

    def __init__(
        self,
        kind: str,
        package: str,
        group: str,
        check: Callable[[str, Plugin], None],
        facts: Collection[str] = (),
        find: Callable[[ModuleType], Plugin] = lambda module: getattr(module, module.__name__.rpartition(".")[2]),
    ) -> None:
        self.kind, self.facts = kind, facts
        self._package, self._group, self._check, self._find = package, group, check, find
        modules = pkgutil.iter_modules(import_module(package).__path__)
        self.built_in = [module.name for module in modules if not module.name.startswith("_")]
        self.registered: dict[str, Plugin] = {}

    def names(self) -> list[str]:
        return sorted({*self.built_in, *self.registered, *entry_points(group=self._group).names})

    def spelled(self, name: str) -> str:
        """The name in the registry's letter case. Papers write CBAM and SegResNet."""
        if name in self.built_in or name in self.registered:
            return name
        alike = [known for known in self.names() if known.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else name

    def register(self, name: str, plugin: Plugin) -> None:
        if name in self.built_in or not re.fullmatch(r"[A-Za-z][\w-]*", name):
            raise InputError(
                f"A {self.kind} cannot be named {name!r}.",
                f"Use letters, digits, '_' and '-', and no name of a built-in {self.kind}.",
            )
        self.registered[name] = self._checked(name, plugin)

    def require(self, name: str) -> None:
        """Refuse an unknown name, and import nothing."""
        if self.spelled(name) not in (names := self.names()):
            problem = unknown_name(self.kind, name, names).problem
            own = f"One of your own must be registered first, with segattn.register_{self.kind}."
            raise InputError(problem.cause, f"{problem.remedy} {own}")

    def get(self, name: str) -> Plugin:
        name = self.spelled(name)
        if name in self.built_in:
            return self._find(import_module(f"{self._package}.{name}"))
        if name in self.registered:
            return self.registered[name]
        self.require(name)
        entry_point = entry_points(group=self._group)[name]
        try:
            plugin = entry_point.load()
        except Exception as error:  # Importing someone else's package can raise anything.
            raise InputError(
                f"The {self.kind} {name!r} cannot be loaded from {entry_point.value}: {error!r}.",
                "Repair or uninstall the package that provides it.",
            ) from error
        return self._checked(name, plugin)

    def asks_for(self, name: str, fact: str) -> bool:
        return fact in arguments(self.get(name))

    def defaults(self, name: str) -> dict[str, Any]:
        return {option: parameter.default for option, parameter in self._options(self.get(name)).items()}

    def check_options(self, name: str, options: Mapping[str, Any]) -> dict[str, Any]:
        """The options as the plug-in will get them. Unknown names and invalid values are refused."""
        known, owner = self._options(self.get(name)), f"the {self.kind} {name!r}"
        for option in options:
            if option not in known:
                raise unknown_name(f"option of {owner}:", option, known)
        return {option: validated(owner, known[option], value) for option, value in options.items()}

    def all_options(self, name: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """Every option as a JSON value, so that what is stored does not depend on what the defaults become."""
        self.check_options(name, given)
        return json.loads(json.dumps(self.defaults(name))) | dict(given)

    def bound(self, name: str, options: Mapping[str, Any], **facts: Any) -> Plugin:
        """The plug-in with its options, and with those of the facts that it asks for."""
        asked = {fact: value for fact, value in facts.items() if self.asks_for(name, fact)}
        return partial(self.get(name), **asked, **self.check_options(name, options))

    def usable(self) -> dict[str, Plugin]:
        """Every plug-in by name. An installed one that cannot be loaded is left out, with a warning."""
        plugins = {}
        for name in self.names():
            try:
                plugins[name] = self.get(name)
            except InputError as error:
                warn(error.problem.cause, error.problem.remedy)
        return plugins

    def _options(self, plugin: Plugin) -> dict[str, inspect.Parameter]:
        return {name: option for name, option in declared(plugin).items() if name not in self.facts}

    def _checked(self, name: str, plugin: Plugin) -> Plugin:
        self._check(name, plugin)
        for option in self._options(plugin).values():
            if not is_json(option.default):
                cause = f"The {self.kind} {name!r} cannot have the option '{option}'."
                raise InputError(cause, "Give it a default that JSON can store.")
        return plugin


def can_be_called(plugin: object, positional: int, facts: Collection[str] = ()) -> bool:
    """Whether this many values, and the facts that it names, are all that a plug-in needs beside its options."""
    if not callable(plugin):
        return False
    given = [name for name in arguments(plugin) if name in facts or name in declared(plugin)]
    try:
        inspect.signature(plugin).bind(*[None] * positional, **dict.fromkeys(given))
    except TypeError:
        return False
    return True
