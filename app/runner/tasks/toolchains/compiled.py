"""Go and Cargo, which fetch the dependencies that each commit names by themselves."""

import json
import re
import shutil
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from effortgate.experiments.replay.tasks import TESTS
from effortgate.runner.tasks.toolchains.toolchain import Project, Provision, Toolchain, cached

_GO_TEST = re.compile(r"(?m)^func ((?:Test|Example|Fuzz)\w*)\(")


class Go(Toolchain):
    suffixes = (".go",)
    apart_with = ("go.mod",)

    def is_used_by(self, project: Project) -> bool:
        return any(map(project.has, project.upwards("go.mod")))

    def test_command(self, project: Project, tests: Sequence[str]) -> tuple[str, str]:
        return f"go test {TESTS}", "go.mod makes it a Go module"

    def narrowed(self, project: Project, check: str, tests: Sequence[str]) -> str:
        texts = Project(project.repository, project.commit).texts(*tests)
        names = sorted({name for text in texts for name in _GO_TEST.findall(text)})
        return f"{check} -run '^({'|'.join(names)})$'" if names else check


class Cargo(Toolchain):
    suffixes = (".rs",)

    def is_used_by(self, project: Project) -> bool:
        return project.has("Cargo.toml")

    def test_command(self, project: Project, tests: Sequence[str]) -> tuple[str, str]:
        return " ".join(["cargo test", *_targets(project)]), "Cargo.toml makes it a Rust crate"

    def lists_dependencies(self, project: Project) -> bool:
        return any(re.search(r"dependencies(\]\s*\w|\.)", text) for text in project.texts(*_manifests(project)))

    def provide(self, provision: Provision, day: date | None) -> None:
        """The dependencies come compiled, or each run of the tests would take minutes."""
        project = provision.project

        def build(kept: Path) -> None:
            with provision.builder() as builder:
                builder.run(["cargo", "test", "--no-run", *_targets(project)])
                builder.run(["sh", "-c", "cargo metadata --format-version=1 > .metadata.json"])
                found = json.loads((builder.top / project.folder / ".metadata.json").read_bytes())
                own = [f"--package={package['name']}" for package in found["packages"] if not package["source"]]
                builder.run(["cargo", "clean", *own])  # which are the solution
                workspace = Path(found["workspace_root"]).relative_to(builder.seen)
                (kept / "files" / workspace).mkdir(parents=True)
                for name in ("target", "Cargo.lock"):
                    if (builder.top / workspace / name).exists() and (workspace / name).as_posix() not in project.blobs:
                        shutil.move(builder.top / workspace / name, kept / "files" / workspace)

        inputs = [project.folder, project.ids(*_manifests(project), *project.upwards("Cargo.lock"))]
        shutil.copytree(cached("cargo", inputs, build) / "files", provision.top, symlinks=True, dirs_exist_ok=True)
        with (provision.top / ".git/info/exclude").open("a") as ignored:
            ignored.writelines(f"/{project.from_top(path)}/\n" for path in project.upwards("target"))


def _targets(project: Project) -> list[str]:
    """`--tests` leaves out the examples in comments, which are part of the solution and not of its tests."""
    return ["--tests", "--workspace"] if "[workspace" in project.texts("Cargo.toml")[0] else ["--tests"]


def _manifests(project: Project) -> list[str]:
    inside = (path for path in project.paths() if path.endswith("/Cargo.toml"))
    return [*project.upwards("Cargo.toml"), *inside]
