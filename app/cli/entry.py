"""The program's entry point. The hook is answered here, before anything slow is imported."""

import sys


def main() -> None:
    if not _answered_hook(sys.argv[1:]):
        from effortgate.cli.root import run

        run()


def _answered_hook(arguments: list[str]) -> bool:
    """Answer `hook HARNESS`, with at most `--home` and `--no-sync`. Anything else is left to the full parser."""
    home = None
    sync = True
    words = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--no-sync":
            sync = False
        elif argument.startswith("--home="):
            home = argument.removeprefix("--home=")
        elif argument == "--home" and (folder := next(remaining, None)) is not None:
            home = folder
        else:
            words.append(argument)
    if len(words) != 2 or words[0] != "hook":
        return False

    from effortgate.hooks.inbox import accept
    from effortgate.tracking.harnesses.registry import harness_named

    harness = harness_named(words[1])
    if harness.hook is None:
        return False
    accept(harness, home, sync)
    return True
