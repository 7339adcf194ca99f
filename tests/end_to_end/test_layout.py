"""The tree is as docs/architecture.md says."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

from effortgate.tracking.harnesses.harness import Harness
from effortgate.tracking.sessions.derive import derive
from effortgate.tracking.sessions.record import decode_record
from effortgate.tracking.sessions.settings import Settings

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "architecture.md").read_text()
SOURCE_FOLDERS = ("app/", "tracking/", "experiments/", "gates/")
TOP_FOLDERS = (*SOURCE_FOLDERS, "tests/")


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("effortgate", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules) > 100


def test_every_path_that_the_page_names_exists():
    named = [name for name in re.findall(r"`([\w./-]+)`", PAGE) if name.startswith(TOP_FOLDERS)]
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_page_names_every_folder_of_the_source():
    packages = [path.parent for top in SOURCE_FOLDERS for path in ROOT.glob(f"{top}*/__init__.py")]
    assert packages
    assert [path for path in packages if f"`{path.relative_to(ROOT)}/`" not in PAGE] == []


def test_the_constants_and_the_methods_that_the_page_names_exist():
    source = "".join(path.read_text() for top in SOURCE_FOLDERS for path in (ROOT / top).rglob("*.py"))
    constants = re.findall(r"`([A-Z_]{4,})`", PAGE)
    assert constants
    assert [name for name in constants if not re.search(rf"^{name}\b", source, re.M)] == []

    table = re.search(r"\| For \| Define \|\n(.*?)\n\n", PAGE, re.S)[1]
    methods = [name for row in table.splitlines() for name in re.findall(r"`(\w+)`", row.split("|")[2])]
    assert methods
    assert [name for name in methods if not hasattr(Harness, name)] == []


def test_the_sample_record_is_one():
    session = derive(decode_record(re.search(r"```json file=record.json\n(.*?)```", PAGE, re.S)[1]), Settings())
    assert (session["effort"], session["reward"], session["cost_usd"]) == ("medium", 1, 0.037)
