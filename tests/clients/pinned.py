"""The six clients: how each is started unattended, and the replies that make it use its tools."""

from clients.mock_api import Step

PROMPT_TOO_LONG = Step(
    status=400,
    error={"type": "invalid_request_error", "message": "prompt is too long: 1200000 tokens > 1000000 maximum"},
)


class Client:
    harness: str
    model: str
    efforts: tuple
    last_reply = Step()

    def __str__(self):
        return self.harness

    def arm(self, effort):
        return f"{self.harness}:{self.model}@{effort}"

    def run(self, *options, effort="low"):
        """The arguments of `effortgate` that come before the client's command."""
        return ["run", "--category", "code", "--arm", self.arm(effort), *options, "--"]


class ClaudeCode(Client):
    harness = "claude-code"
    model = "claude-sonnet-5-6"
    efforts = ("low", "medium", "high", "xhigh", "max")

    def command(self, prompt, *flags):
        return ["claude", "-p", prompt, "--permission-mode", "acceptEdits", *flags]

    def shell(self, command, **more):
        return Step(tool=("Bash", {"command": command}), **more)

    def fix(self):
        """The replies that make the repository's test pass."""
        edit = {"file_path": "answer.txt", "old_string": "41", "new_string": "42"}
        return [Step(tool=("Read", {"file_path": "answer.txt"})), Step(tool=("Edit", edit))]


class Codex(Client):
    harness = "codex"
    model = "gpt-5.5"
    efforts = ("none", "minimal", "low", "medium", "high", "xhigh")

    def command(self, prompt, *flags):
        return ["codex", "exec", "-s", "workspace-write", *flags, prompt]

    def shell(self, command, **more):
        return Step(tool=("exec_command", {"cmd": command, "yield_time_ms": 30_000}), **more)

    def fix(self):
        return [
            Step(tool=("apply_patch", "*** Begin Patch\n*** Update File: answer.txt\n@@\n-41\n+42\n*** End Patch\n"))
        ]


class Gptme(Client):
    harness = "gptme"
    model = "claude-sonnet-4-6"  # the newest Sonnet that this gptme has a price for
    efforts = ("low", "medium", "high", "xhigh", "max")
    last_reply = Step(text="```complete\n```")

    def command(self, prompt, *flags):
        return ["gptme", "-n", *flags, prompt]

    def shell(self, command, **more):
        return Step(text=f"```shell\n{command}\n```", **more)

    def fix(self):
        return [Step(text="```save answer.txt\n42\n```")]


class Pi(Client):
    harness = "pi"
    model = "claude-sonnet-4-6"
    efforts = ("low", "medium", "high", "max")

    def command(self, prompt, *flags):
        return ["pi", "-p", *flags, prompt]

    def shell(self, command, **more):
        return Step(tool=("bash", {"command": command}), **more)

    def fix(self):
        return [Step(tool=("write", {"path": "answer.txt", "content": "42\n"}))]


class OpenCode(Client):
    harness = "opencode"
    model = "claude-sonnet-4-6"
    efforts = ("low", "medium", "high", "max")

    def command(self, prompt, *flags):
        return ["opencode", "run", *flags, prompt]

    def shell(self, command, **more):
        return Step(tool=("bash", {"command": command, "description": "Run it"}), **more)

    def fix(self):
        return [Step(tool=("edit", {"filePath": "answer.txt", "oldString": "41", "newString": "42"}))]


class Copilot(Client):
    harness = "copilot"
    model = "claude-sonnet-4-6"
    efforts = ("low", "medium", "high", "max")

    def command(self, prompt, *flags):
        return ["copilot", "--allow-all-tools", *flags, "-p", prompt]

    def shell(self, command, **more):
        return Step(tool=("bash", {"command": command, "description": "Run it", "initial_wait": 60}), **more)

    def fix(self):
        return [Step(tool=("edit", {"path": "answer.txt", "old_str": "41", "new_str": "42"}))]


CLIENTS = ClaudeCode(), Codex(), Gptme(), Pi(), OpenCode(), Copilot()
CLAUDE_CODE, CODEX, GPTME, PI, OPENCODE, COPILOT = CLIENTS
