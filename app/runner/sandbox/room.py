"""What the commands of one work folder may reach, whichever system confines them."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from effortgate.runner.sandbox.places import Checkout
from effortgate.tracking.harnesses.harness import Harness


@dataclass
class Room(ABC):
    folder: Path
    """The work folder."""
    exchange: Path
    checkout: Checkout
    environment: Mapping[str, str]
    hidden: Sequence[Path]
    """More places that may hold a solution."""
    commands: str = ""
    """The task's own, which may name a toolchain by its path."""
    logged_in: Sequence[Harness] = ()
    """The clients whose logins may be used."""
    lent: set[Path] = field(default_factory=set)
    """The checkout's dependency folders that have a place in the work folder."""
    variables: dict[str, str] = field(default_factory=dict)
    """What must differ in a command's environment. `wrapped` finds that out."""

    @property
    def scratch(self) -> Path:
        """The private folder that holds both, and that goes when they do."""
        return self.exchange.parent

    @property
    @abstractmethod
    def seen(self) -> Path:
        """Where a command finds the work folder."""

    @abstractmethod
    def wrapped(self, command: Sequence[str], allowed: Sequence[Path]) -> list[str]:
        """The command that runs this one confined."""

    def outside(self, path: Path) -> Path:
        """Where the file lies that a command knows by this path."""
        return path

    def has_started(self) -> bool:
        """Whether the last command began at all. If not, its exit status is the sandbox's own."""
        return True

    def share_logins(self) -> None:  # noqa: B027
        """Is called before, while and after an agent runs."""

    def lend(self, dependency: Path) -> bool:
        """Give a folder of the checkout's its place in the work folder, if it has one and nothing else is there."""
        if dependency not in self.lent and dependency.is_relative_to(self.checkout.root):
            place = self.folder / dependency.relative_to(self.checkout.root)
            if place.parent.is_dir() and not os.path.lexists(place):
                self.lent.add(dependency)
        return dependency in self.lent
