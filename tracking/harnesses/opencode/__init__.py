"""OpenCode. All of its sessions are in one SQLite database, `~/.local/share/opencode/opencode.db`.

OpenCode chooses the session's id. It prints that only with `--format json`, so `run` also puts its own into the title.
"""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from effortgate.tracking.basics.errors import InputError
from effortgate.tracking.basics.names import with_provider
from effortgate.tracking.harnesses.commands import (
    Order,
    ReadyCommand,
    fill_placeholders,
    flag_value,
    has_placeholder,
    leaves_out,
    options_of,
    refuse_detaching,
    refuse_own_choice,
    resuming_error,
)
from effortgate.tracking.harnesses.harness import (
    Database,
    Harness,
    Hook,
    OwnFiles,
    SettingLine,
    SettingsEdit,
    Words,
    overriding_files,
    user_folder,
)

if TYPE_CHECKING:
    from effortgate.tracking.basics.notices import Notice
    from effortgate.tracking.harnesses.threads import ThreadLog

_DATABASE = Database("opencode*.db", frozenset({"project", "session", "message", "part"}))
_WHERE = "into the object in ~/.config/opencode/opencode.json"
_PAST = ("*.db*", "storage", "project", "snapshot", "worktree", "repos", "tool-output", "plans", "log")
_ID_IN_JSON = rb'^\{"type": ?"\w+",[^\n]*?"sessionID": ?"(\w+)"'
_PLUGIN = """\
export const Effortgate = async () => ({
  event: async ({ event }) => {
    if (event.type === "session.idle") report({ session_id: event.properties.sessionID, reason: "idle" });
  },
});
"""


def _data_folder(environment: Mapping[str, str]) -> Path:
    return user_folder(environment, "XDG_DATA_HOME", ".local/share") / "opencode"


def _config_folder(environment: Mapping[str, str]) -> Path:
    return user_folder(environment, "XDG_CONFIG_HOME", ".config") / "opencode"


def _databases(environment: Mapping[str, str]) -> list[Path]:
    """A build of another channel has one of its own."""
    folder = _data_folder(environment)
    named = [folder / name] if (name := environment.get("OPENCODE_DB")) else []
    return [path for path in dict.fromkeys([*named, *sorted(folder.glob(_DATABASE.name))]) if path.is_file()]


class OpenCode(Harness):
    name = "opencode"
    title = "OpenCode"
    program = "opencode"
    hook = Hook(lambda: _config_folder(os.environ) / "plugins" / "effortgate.js", transcript_key=None, script=_PLUGIN)
    folder_variables = ("XDG_DATA_HOME", "HOME")
    database = _DATABASE
    has_price_table = True
    logs_replies_late = True
    takes_prompts = True
    permission_flags = "--auto"

    def read(self, path: Path) -> "Iterator[ThreadLog | Notice]":
        from effortgate.tracking.harnesses.opencode import reader

        return reader.read(path)

    def usual_files(self, session_id: str, environment: Mapping[str, str]) -> Iterator[Path]:
        for database in _databases(environment):
            if session_id == "*":
                yield database
            else:
                from effortgate.tracking.harnesses.opencode import reader

                if reader.holds(database, session_id):
                    yield database / session_id

    def own_files(self, environment: Mapping[str, str]) -> list[OwnFiles]:
        """An attempt has a database of its own, which is not kept: the user's is only ever read."""
        state = user_folder(environment, "XDG_STATE_HOME", ".local/state") / "opencode"
        return [
            OwnFiles(_data_folder(environment), _PAST, logins=("auth.json", "mcp-auth.json")),
            OwnFiles(state, ("*.jsonl", "locks")),
        ]

    def with_every_tool(self, command: Sequence[str], environment: Mapping[str, str]) -> list[str]:
        """The user's own rules that deny a tool still hold."""
        return [*command[:2], "--auto", *command[2:]]

    def conversation(self, transcript: Path) -> Iterator[Words]:
        from effortgate.tracking.harnesses.opencode import reader

        return reader.conversation(transcript)

    def lines_for_settings(self, efforts: Mapping[str, str | None], model: str | None) -> list[SettingLine]:
        """An effort is set on the default agent, and holds only for the model that is set there."""
        chosen = model or next((name for name, effort in efforts.items() if effort), None)
        if chosen is None:
            return []
        agent = {"model": with_provider(chosen)} | ({"variant": effort} if (effort := efforts.get(chosen)) else {})
        return [SettingLine(_WHERE, f'"agent": {json.dumps({"build": agent})}', for_every_model=True)]

    def settings_for(self, model: str, effort: str | None, project: Path, user: bool) -> SettingsEdit | None:
        from effortgate.tracking.basics.settings_text import value_in

        if "/" not in with_provider(model):
            return None
        own, local = _config_folder(os.environ) / "opencode.json", project / "opencode.json"
        agent = value_in(local, "default_agent") or value_in(own, "default_agent") or "build"
        values = dict.fromkeys([("model",), ("agent", str(agent), "model")], with_provider(model))
        if effort:
            values["agent", str(agent), "variant"] = effort
        later = [local.with_suffix(".jsonc"), project / ".opencode/opencode.json", project / ".opencode/opencode.jsonc"]
        if user:
            later += [own.with_suffix(".jsonc"), local]
        return SettingsEdit(own if user else local, values, overriding_files(later, values))

    def command_line(self, model: str | None, effort: str | None) -> str:
        return shlex.join(["opencode", "run", *_flags(model, effort)])

    def unattended_command(
        self, prompt: str, test_commands: Sequence[str], cost_limit: float | None = None
    ) -> list[str]:
        """On its own settings it may edit and run anything inside its folder."""
        return ["opencode", "run", "--", prompt]

    def check_command(self, command: Sequence[str], with_lessons: bool = False) -> None:
        if "run" not in options_of(command):
            raise InputError("OpenCode's terminal UI takes no effort from a flag: use `opencode run`, with -i for a UI")
        refuse_own_choice(flag_value(command, "--model", "-m"), flag_value(command, "--variant"))
        refuse_detaching(command, "--attach")
        resumes = flag_value(command, "--continue", "-c", "--session", "-s") is not None
        if resumes and not ("--fork" in command and _prints_id(command)):
            raise resuming_error("try --fork --format json")
        if with_lessons and not has_placeholder(command, "lessons"):
            raise InputError("put {lessons} in OpenCode's prompt, where the lessons are to go")

    def build_command(self, command: Sequence[str], order: Order) -> ReadyCommand:
        if flag_value(command, "--model", "-m") == "{model}":
            order = order._replace(model=with_provider(order.model))
        arguments = fill_placeholders(command, order, self.takes_prompts)
        flags = _flags(
            order.model if leaves_out(command, "model", self.takes_prompts) else None,
            order.effort if leaves_out(command, "effort", self.takes_prompts) else None,
        )
        title = flag_value(arguments, "--title")
        if title is None:  # which also saves the request for a title, whose cost OpenCode does not log
            flags += ["--title", f"effortgate {order.session_id}"]
        elif not _prints_id(command):
            arguments = _with_title(arguments, f"{title} {order.session_id}".strip())
        after_run = arguments.index("run", 1) + 1
        arguments = [*arguments[:after_run], *flags, *arguments[after_run:]]
        if _prints_id(command):
            return ReadyCommand(arguments, None, re.compile(_ID_IN_JSON, re.M))
        return ReadyCommand(arguments, order.session_id)

    def always_writes_transcript(self, command: Sequence[str]) -> bool:
        return True

    def needs_hook(self, command: Sequence[str]) -> bool:
        """In its UI, `/new` begins a session that does not name the first."""
        return flag_value(command, "--interactive", "-i") is not None

    def work_folder(self, command: Sequence[str]) -> str | None:
        return flag_value(command, "--dir")


def _flags(model: str | None, effort: str | None) -> list[str]:
    return (["-m", with_provider(model)] if model else []) + (["--variant", effort] if effort else [])


def _prints_id(command: Sequence[str]) -> bool:
    return flag_value(command, "--format") == "json"


def _with_title(arguments: list[str], title: str) -> list[str]:
    place = next(index for index, argument in enumerate(arguments) if argument.partition("=")[0] == "--title")
    after = place + 1 if "=" in arguments[place] else place + 2
    return [*arguments[:place], f"--title={title}", *arguments[after:]]
