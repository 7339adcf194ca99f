"""Confining a command on macOS, with `sandbox-exec`.

It can only allow and deny. So the work folder stays where it is, dependencies are linked into it, and a client
writes to its real folder.
"""

import os
import tempfile
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from effortgate.runner.sandbox.clients import needed_credentials, own_files
from effortgate.runner.sandbox.places import secrets, user_folder
from effortgate.runner.sandbox.room import Room
from effortgate.tracking.harnesses.registry import known_harnesses

PROGRAM = "sandbox-exec"
NESTED = f"{PROGRAM} -p '(version 1) (allow default)' true"
_WRITE = "allow file-write*"
_READ = "allow file-read-data"
_OPEN = "allow file-read-data file-write*"
_HIDE = "deny file-read-data file-write*"


class Seatbelt(Room):
    @property
    def seen(self) -> Path:
        return self.folder

    def wrapped(self, command: Sequence[str], allowed: Sequence[Path]) -> list[str]:
        for folder in self.checkout.dependencies:
            if folder not in self.lent and self.lend(folder):
                (self.folder / folder.relative_to(self.checkout.root)).symlink_to(folder)

        # Of two rules the later counts, so an outer folder goes first. Paths go in as parameters, and so stay text.
        rules = [(rule, Path(os.path.realpath(path))) for rule, path in self._rules(allowed)]
        rules.sort(key=lambda rule: len(rule[1].parts))
        profile = ["(version 1)", "(allow default)", "(deny file-write*)"]
        profile += [f'({rule} (subpath (param "P{number}")))' for number, (rule, _) in enumerate(rules)]
        paths = [word for number, (_, path) in enumerate(rules) for word in ("-D", f"P{number}={path}")]
        return [PROGRAM, *paths, "-p", "\n".join(profile), "/usr/bin/env", "--", *command]

    def _rules(self, allowed: Sequence[Path]) -> Iterator[tuple[str, Path]]:
        user = user_folder(self.environment)
        throwaway = ["/dev", "/tmp", tempfile.gettempdir(), "Library/Caches", ".cache", ".npm"]
        yield from ((_WRITE, user / path) for path in throwaway)
        yield from self._client_rules()
        hidden = {self.checkout.root, *self.checkout.copies, *self.hidden, *secrets(self.environment)}
        hidden -= {*needed_credentials(self.logged_in, self.environment)}
        yield from ((_HIDE, path) for path in sorted({*hidden, *self.checkout.builds, *self._earlier_sessions}))
        yield from ((_READ, path) for path in self.checkout.dependencies)
        yield from ((_OPEN, path) for path in (self.folder, self.exchange, *allowed))

    def _client_rules(self) -> Iterator[tuple[str, Path]]:
        for harness in known_harnesses():
            for files in harness.own_files(self.environment):
                if harness in self.logged_in:
                    yield _WRITE, files.folder
                for entry in files.folder.glob("*"):
                    if harness not in self.logged_in and (files.is_past(entry.name) or entry.name in files.logins):
                        yield _HIDE, entry
                    elif not files.is_past(entry.name) and entry.name not in files.logins:
                        yield "deny file-write*", entry

    @cached_property
    def _earlier_sessions(self) -> list[Path]:
        """What the clients' folders of logs hold now. A folder for today's logs must stay open, so it is entered."""
        found = []
        for files in own_files(known_harnesses(), self.environment):
            past = (entry for entry in files.folder.glob("*") if files.is_past(entry.name) and entry.is_dir())
            found += [earlier for folder in past for earlier in _all_but_the_latest(folder)]
        return found


def _all_but_the_latest(folder: Path) -> Iterator[Path]:
    """Where folders are named by the date, as in 2026/03/14."""
    entries = sorted(folder.iterdir())
    if entries and entries[-1].name.isdigit() and entries[-1].is_dir():
        yield from _all_but_the_latest(entries.pop())
    yield from entries
