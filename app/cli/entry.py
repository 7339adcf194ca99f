"""The program's entry point. The hook is answered here, before anything slow is imported."""

import sys


def main() -> None:
    arguments = sys.argv[1:]
    home = None
    for index, argument in enumerate(arguments):
        if argument.startswith("--home="):
            home, arguments = argument.partition("=")[2], arguments[:index] + arguments[index + 1 :]
            break
        if argument == "--home" and index + 1 < len(arguments):
            home, arguments = arguments[index + 1], arguments[:index] + arguments[index + 2 :]
            break
    if [argument for argument in arguments if argument != "--no-sync"] == ["hook", "claude-code"]:
        from effortgate.hooks.inbox import accept

        accept(home, sync="--no-sync" not in arguments)
        return
    from effortgate.cli.root import run

    run()
