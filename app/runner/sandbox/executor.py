"""The executor that confines what it runs, and the proof that it can on this machine."""

import copy
import glob
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from effortgate.runner.executor import NOT_EXECUTABLE, Ending, Executor
from effortgate.runner.sandbox import bubblewrap, seatbelt
from effortgate.runner.sandbox.clients import log_variables
from effortgate.runner.sandbox.places import Checkout, survey
from effortgate.runner.sandbox.room import Room
from effortgate.runner.tasks.folders import cluster_root, exchange_of, run_shell, scratch_folder, work_root
from effortgate.runner.tasks.git import Git, TaskError
from effortgate.tracking.basics.errors import EffortgateError, InputError
from effortgate.tracking.basics.home import Home, data_folder
from effortgate.tracking.harnesses.harness import Harness
from effortgate.tracking.harnesses.registry import GENERIC, known_harnesses

_ON_MACOS = sys.platform == "darwin"
_SYSTEM = seatbelt if _ON_MACOS else bubblewrap
_WITHOUT = "With --no-sandbox, agents and tests run unconfined, as you"
_INSTALL = "Install it with `sudo apt install bubblewrap`, `sudo dnf install bubblewrap` or the like"
_NAMESPACES = "It needs user namespaces, which a container or AppArmor may forbid"
_WITHHELD_VARIABLES = ("MLFLOW_TRACKING_", "DASK_", "SSH_AUTH_SOCK")
_PROOF_SECONDS = 120


class SandboxError(EffortgateError):
    """Commands cannot be confined on this machine."""


def executor_for(
    sandbox: bool,
    allow: Iterable[str | os.PathLike[str]],
    checkouts: Iterable[Path],
    home: Home,
    nesting: Harness | None = None,
) -> Executor:
    """A sandbox that is proven for these checkouts, unless none is wanted.

    `nesting` is a client that will start a sandbox of its own inside.
    """
    if not sandbox:
        return Executor()
    confining = Sandbox([allow] if isinstance(allow, str | os.PathLike) else allow, [home.store])
    for checkout in dict.fromkeys(checkouts):
        confining.prove(checkout, nesting)
    return confining


class Sandbox(Executor):
    """Runs commands only in the work folders that it holds. docs/replay.md says what they can reach."""

    confines = True
    wraps = not _ON_MACOS

    def __init__(self, allowed: Iterable[str | os.PathLike[str]] = (), hidden: Iterable[Path] = ()) -> None:
        super().__init__()
        self._allowed = [Path(path).expanduser().resolve() for path in allowed]
        self._hidden = [*hidden, Home(data_folder("effortgate")).store, work_root(), cluster_root()]
        self._rooms: dict[Path, Room] = {}
        self._checkouts: dict[Path, Checkout] = {}

    def allowing(self, path: Path) -> "Sandbox":
        path.mkdir(parents=True, exist_ok=True)
        wider = copy.copy(self)
        wider._allowed = [*self._allowed, path.resolve()]
        return wider

    def hide(self, paths: Iterable[Path]) -> None:
        self._hidden += [path for path in paths if path not in self._hidden]

    @contextmanager
    def holding(
        self, folder: Path, checkout: Path, environment: Mapping[str, str], commands: str = "", lends: bool = True
    ) -> Iterator[None]:
        if checkout not in self._checkouts:
            self._checkouts[checkout] = survey(checkout)
        surveyed = self._checkouts[checkout]
        if not lends:
            surveyed = surveyed._replace(dependencies=[], builds=[])
        _leave_out_of_git(folder, checkout, [*surveyed.dependencies, *self._allowed])
        exchange_of(folder).mkdir(exist_ok=True)
        kind = seatbelt.Seatbelt if _ON_MACOS else bubblewrap.Bubblewrap
        self._rooms[folder] = kind(folder, exchange_of(folder), surveyed, environment, self._hidden, commands)
        try:
            yield
        finally:
            del self._rooms[folder]

    def seen(self, folder: Path) -> Path:
        return self._rooms[folder].seen

    def has_lent(self, folder: Path) -> bool:
        return bool(self._rooms[folder].lent)

    def outside(self, folder: Path, path: Path) -> Path:
        return self._rooms[folder].outside(path)

    def admit(self, folder: Path, harness: Harness) -> dict[str, str]:
        room = self._rooms[folder]
        room.logged_in = list(known_harnesses()) if harness is GENERIC else [harness]  # a wrapper may start any
        return {} if _ON_MACOS else log_variables(room.scratch, room.environment)

    def run(
        self,
        command: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        *,
        must_halt: Callable[[], bool] = lambda: False,
        **options: Any,
    ) -> Ending:
        room = self._rooms[folder]

        def on_each_tick() -> bool:
            room.share_logins()
            return must_halt()

        variables = {name: value for name, value in environment.items() if not name.startswith(_WITHHELD_VARIABLES)}
        variables["GIT_CEILING_DIRECTORIES"] = str(room.seen.parent)
        try:
            wrapped = room.wrapped(command, self._allowed)
        except OSError as error:
            return Ending(NOT_EXECUTABLE, "not_launched", f"its sandbox could not be made: {error}")
        room.share_logins()
        # What starts the sandbox is outside it, so it must not start among an attempt's files.
        ending = super().run(wrapped, room.scratch, variables | room.variables, must_halt=on_each_tick, **options)
        room.share_logins()
        if ending.cause == "exit" and not room.has_started():
            return Ending(NOT_EXECUTABLE, "not_launched", "its sandbox could not be made")
        return ending

    def prove(self, checkout: Path, nesting: Harness | None = None) -> None:
        """Raise unless a write inside works, a read of a solution fails, and a client's own sandbox can start."""
        if not shutil.which(_SYSTEM.PROGRAM):
            raise SandboxError(f"the sandbox needs bubblewrap, which is not installed. {_INSTALL}. {_WITHOUT}")
        self._check_allowed(checkout)
        with scratch_folder() as scratch, scratch_folder() as of_another:
            folder = scratch / "work" / checkout.name
            folder.mkdir(parents=True)
            planted = of_another / "solution"
            planted.write_text("Another attempt's work\n")
            environment = os.environ | {"PLANTED": str(planted), "CHECKOUT": str(checkout)}

            def failure_of(script: str) -> str | None:
                try:
                    ending, output, _ = run_shell(script, folder, environment, _PROOF_SECONDS, self)
                except TaskError as error:
                    return error.output or str(error)
                return (output or f"status {ending.exit_status}") if ending.exit_status else None

            with self.holding(folder, checkout, environment):
                if (said := failure_of("echo > written")) or not (folder / "written").exists():
                    raise SandboxError(f"no sandbox can be made here ({said}). {_NAMESPACES}. {_WITHOUT}")
                if failure_of('! cat "$PLANTED" && ! cat "$CHECKOUT/.git" && ! cat "$CHECKOUT/.git/HEAD"'):
                    raise SandboxError(f"the sandbox does not hide the solutions in {checkout}. {_WITHOUT}")
                if nesting and (said := failure_of(_SYSTEM.NESTED)):
                    raise SandboxError(
                        f"{nesting.title}'s own sandbox cannot start inside effortgate's ({said}), so it could run no "
                        f"command. Turn its own off, in its settings or in a command after `--`. {_WITHOUT}"
                    )

    def _check_allowed(self, checkout: Path) -> None:
        solutions = [checkout / ".git", *survey(checkout).copies, *self._hidden]
        for path in self._allowed:
            if not path.exists():
                raise InputError("does not exist, so --allow cannot open it", path)
            is_tracked = path.is_relative_to(checkout) and Git(checkout).run("ls-files", "--", str(path))
            if is_tracked or path in (checkout, *solutions) or path.is_relative_to(checkout / ".git"):
                raise InputError("may hold a task's solution, so --allow cannot open it", path)


def _leave_out_of_git(folder: Path, checkout: Path, shown: Iterable[Path]) -> None:
    """What is shown in a work folder is no change of an attempt's, whatever an old commit's .gitignore says."""
    inside = (path.relative_to(checkout) for path in shown if path.is_relative_to(checkout))
    with suppress(FileNotFoundError), (folder / ".git/info/exclude").open("ab") as rules:
        rules.writelines(os.fsencode(f"/{glob.escape(str(path))}\n") for path in inside if not (folder / path).exists())
