"""A new user's machine in a temporary folder: the pinned clients on fresh settings, a repository, and a mock API."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from clients.mock_api import MockApi

PATIENCE = 180  # seconds; only a hang takes this long
KEY = "sk-made-up-for-the-mock-api-0000000000"
INSTALLED = Path(os.environ.get("CLIENTS_DIR") or Path(__file__).parents[2] / ".clients").resolve()
PROGRAMS = {
    "claude": INSTALLED / "node/node_modules/.bin/claude",
    "codex": INSTALLED / "node/node_modules/.bin/codex",
    "gptme": INSTALLED / "gptme/bin/gptme",
    "pi": INSTALLED / "node22-clients/node_modules/.bin/pi",
    "opencode": INSTALLED / "node22-clients/node_modules/.bin/opencode",
    "copilot": INSTALLED / "node22-clients/node_modules/.bin/copilot",
    "node": INSTALLED / "node22/bin/node",
    "effortgate": Path(sys.executable).with_name("effortgate"),
}
CODEX_CONFIG = """\
model_provider = "mock"
check_for_update_on_startup = false
web_search = "disabled"

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0

# As if the user had once declined the terminal UI's offer of a newer model.
[notice.model_migrations]
"gpt-5.5" = "gpt-6-sol"

# A Codex that is killed leaves an empty .git in each folder that it may write, which would be the machine's /tmp.
[sandbox_workspace_write]
exclude_slash_tmp = true

[analytics]
enabled = false

[feedback]
enabled = false

[features]
apps = false
plugins = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
api_key_model_discovery = false
"""


def only_loopback_is_up():
    return [name for name, interface in psutil.net_if_stats().items() if interface.isup] == ["lo"]


def finish(process, patience=PATIENCE):
    stdout, stderr = process.communicate(timeout=patience)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


class Machine:
    def __init__(self, folder):
        if not only_loopback_is_up():
            raise RuntimeError(
                "the clients may start only where loopback is the one network: use tests/clients/offline"
            )
        self.folder = Path(folder)
        self.api = MockApi()
        self._started = []
        self.repo = self.folder / "repo"
        self.claude_folder = self.folder / "claude"
        self.codex_folder = self.folder / "codex"
        self.gptme_folder = self.folder / "gptme"
        self.pi_folder = self.folder / "user/.pi/agent"
        self.opencode_database = self.folder / "user/.local/share/opencode/opencode.db"
        self.copilot_folder = self.folder / "user/.copilot"
        for name in ("bin", "user/.pi/agent", "tmp", "repo", "claude", "codex", "gptme"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        self.env = self._environment()
        self._link_programs()
        self._write_settings()
        self._make_repository()

    def _environment(self):
        """Built from nothing, so that no variable or credential of the real machine reaches a client."""
        return {
            "PATH": f"{self.folder / 'bin'}:/usr/bin:/bin",
            "HOME": str(self.folder / "user"),
            "TMPDIR": str(self.folder / "tmp"),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "EFFORTGATE_HOME": str(self.folder / "home"),
            "EFFORTGATE_SYNC": "off",
            "ANTHROPIC_BASE_URL": self.api.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CONFIG_DIR": str(self.claude_folder),
            "CLAUDE_CODE_MAX_RETRIES": "0",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
            "DISABLE_AUTOUPDATER": "1",
            "CODEX_HOME": str(self.codex_folder),
            "MOCK_API_KEY": KEY,
            "GPTME_LOGS_HOME": str(self.gptme_folder),
            "GPTME_TELEMETRY_ENABLED": "false",
            "GPTME_LLM_MAX_RETRIES": "1",
            "GPTME_TIKTOKEN_TIMEOUT": "0",
            "PI_OFFLINE": "1",
            "PI_TELEMETRY": "0",
            "OPENCODE_CONFIG_CONTENT": json.dumps(
                {"provider": {"anthropic": {"options": {"baseURL": f"{self.api.url}/v1"}}}, "share": "disabled"}
            ),
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "npm_config_offline": "true",  # OpenCode installs a package for its plugins, and would wait for it
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": self.api.url,
            "COPILOT_PROVIDER_API_KEY": KEY,
        }

    def _link_programs(self):
        for name, program in PROGRAMS.items():
            # A dangling link would let the PATH fall through to the machine's own client.
            if not program.exists():
                raise RuntimeError(f"{name} is not installed: run `make test-clients`")
            (self.folder / "bin" / name).symlink_to(program)

    def _write_settings(self):
        (self.codex_folder / "config.toml").write_text(CODEX_CONFIG.format(url=self.api.url))
        (self.pi_folder / "models.json").write_text(json.dumps({"providers": {"anthropic": {"baseUrl": self.api.url}}}))
        (self.pi_folder / "settings.json").write_text('{"retry": {"enabled": false}}\n')
        first_start_done = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY[-20:]]},
            "projects": {str(self.repo): {"hasTrustDialogAccepted": True}},
        }
        (self.claude_folder / ".claude.json").write_text(json.dumps(first_start_done))

    def _make_repository(self):
        """Its one test fails until `answer.txt` says 42."""
        (self.repo / "answer.txt").write_text("41\n")
        (self.repo / "Makefile").write_text("test:\n\tgrep -qx 42 answer.txt\n")
        self.call("git", "init", "-q", "-b", "main").check_returncode()
        self.call("git", "add", ".").check_returncode()
        author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
        self.call("git", *author, "commit", "-qm", "Start").check_returncode()

    def start(self, *command, env=None, cwd=None, **streams):
        """Start a command in the repository. If it is still there when the machine closes, it is killed."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        words = [str(word) for word in command]
        process = psutil.Popen(words, cwd=cwd or self.repo, env=self.env | (env or {}), text=True, **streams)
        self._started.append(process)
        return process

    def call(self, *command, patience=PATIENCE, **options):
        """Run a command in the repository, to its end."""
        return finish(self.start(*command, **options), patience)

    def effortgate(self, *arguments, status=0, **options):
        """Run the installed command. With `status=None`, any exit status will do."""
        done = self.call("effortgate", *arguments, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert status in (None, done.returncode), (done.returncode, done.stdout, done.stderr)
        return done

    def close(self):
        for process in self._started:
            with suppress(psutil.NoSuchProcess):
                for member in [process, *process.children(recursive=True)]:
                    member.kill()
        self.api.close()
