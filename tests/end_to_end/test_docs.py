"""The docs' examples run, page by page, and their references agree with the code.

A `sh` or `python` block must succeed, a `console` block must also print what it shows (`...` is any text), and a block
marked `file=NAME` is saved. In a block marked `untested`, which installs, serves or needs data that is not here, the
commands must at least parse.
"""

import doctest
import inspect
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from markdown_it import MarkdownIt

import effortgate
from effortgate.cli.root import root
from effortgate.tracking.formats.tables.columns import NAMES, RECORD
from readme import steps_with_output
from support import write

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# A status from 3 to 5 is a verdict only from these commands. From `run` it is the agent's failure, or no agent at all.
VERDICTS_SUCCEED = """
effortgate() {
    local status=0
    command effortgate "$@" || status=$?
    if [ "$1" = --home ]; then shift 2; fi
    case "$status $1 $2" in
        [3-5]" gate "* | [3-5]" guard check" | [3-5]" compare "* | [3-5]" replay run") return 0 ;;
        *) return "$status" ;;
    esac
}
"""


def blocks(page):
    return [(token.info, token.content) for token in MarkdownIt().parse(page.read_text()) if token.type == "fence"]


def succeed(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, (command[-1], done.stdout, done.stderr)
    return done.stdout


def commands(group=root, path=()):
    for name in group.list_commands(None):
        found = group.get_command(None, name)
        yield from commands(found, (*path, name)) if isinstance(found, click.Group) else [((*path, name), found)]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, agents, monkeypatch):
    monkeypatch.setenv("EFFORTGATE_HOME", str(Path.cwd()))
    shutil.copytree(ROOT / "docs", "docs")
    write("Makefile", "test:\n\trm arguments.json\n")  # passes only if the stand-in agent has just run
    for info, content in blocks(page):
        if "file=" in info:
            write(info.partition("file=")[2], content)
        elif info == "python":
            succeed(sys.executable, "-c", content)
        elif info == "sh":
            succeed("bash", "-ec", VERDICTS_SUCCEED + content)
        elif info == "console":
            for step in content.replace("\\\n", "").split("$ ")[1:]:
                command, _, shown = step.partition("\n")
                printed = succeed("bash", "-ec", VERDICTS_SUCCEED + command)
                flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
                assert doctest.OutputChecker().check_output(shown, printed, flags), printed
        else:
            assert info in ("sh untested", "console untested")
            for line in re.findall(r"^(?:\$ |\S*/)?effortgate (.*)", content.replace("\\\n", ""), re.M):
                words = tuple(shlex.split(line, comments=True))
                path, command = next(found for found in commands() if words[: len(found[0])] == found[0])
                command.make_context("effortgate", list(words[len(path) :]))


def test_the_result_on_real_data_in_the_readme_is_what_compare_prints(samples):
    shutil.copy(samples / "benchmarks/swe_bench.csv", ".")
    (real,) = [step for step in steps_with_output() if step.arguments[0] == "compare"]
    assert real.is_shown_in(CliRunner().invoke(root, real.arguments).output)


def test_the_readme_shows_an_answer_for_each_way_in():
    """The demo's test holds the three that are simulated to what is really printed."""
    assert [step.arguments[0] for step in steps_with_output()] == ["tune", "spend", "compare", "gate"]


@pytest.mark.parametrize(("agent", "status"), [("no-such-agent", 127), ("sh -c 'exit 3'", 3)])
def test_an_example_whose_agent_fails_is_a_failure(agent, status, agents):
    example = f"effortgate run --category code --arm my-agent:gpt-5.5@low -- {agent}"
    assert subprocess.run(["bash", "-ec", VERDICTS_SUCCEED + example], capture_output=True).returncode == status


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_reference_lists_exactly_each_commands_options():
    reference = (ROOT / "docs/commands.md").read_text().partition("## Python")[0]
    rows = [line.split("|")[1:3] for line in reference.splitlines() if line[:3] == "| `"]
    for path, command in commands():
        (listed,) = [options for names, options in rows if re.search(f"`{' '.join(path)}[ `]", names)]
        real = {name for option in command.params for name in option.opts if name.startswith("--")}
        assert set(re.findall(r"--[\w-]+", listed)) == real - {"--home", "--json", "--no-sync"}, path


def test_the_page_on_python_names_the_functions_that_take_sync():
    listed = (ROOT / "docs/commands.md").read_text().partition("`sync=False`:")[2].partition("No other")[0]
    functions = [getattr(effortgate, name) for name in effortgate.__all__ if name.islower()]
    real = {function.__name__ for function in functions if "sync" in inspect.signature(function).parameters}
    assert set(re.findall(r"`(\w+)`", listed)) == real


def test_the_reference_lists_every_name_of_a_column():
    names = {name for field, others in NAMES.items() for name in (field, *others.split())} | {RECORD}
    assert names <= set(re.findall(r"`(\w+)`", (ROOT / "docs/formats.md").read_text()))
