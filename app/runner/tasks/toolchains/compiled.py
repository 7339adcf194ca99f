"""Go and Cargo, which fetch the dependencies that each commit names by themselves."""

from collections.abc import Sequence

from effortgate.experiments.replay.tasks import TESTS
from effortgate.runner.tasks.toolchains.toolchain import Project, Toolchain


class Go(Toolchain):
    suffixes = (".go",)

    def is_used_by(self, project: Project) -> bool:
        return any(map(project.has, project.upwards("go.mod")))

    def test_command(self, project: Project, tests: Sequence[str]) -> tuple[str, str]:
        return f"go test {TESTS}", "go.mod makes it a Go module"


class Cargo(Toolchain):
    suffixes = (".rs",)

    def is_used_by(self, project: Project) -> bool:
        return project.has("Cargo.toml")

    def test_command(self, project: Project, tests: Sequence[str]) -> tuple[str, str]:
        """`--tests` leaves out the examples in comments, which are part of the solution and not of its tests."""
        every_crate = " --workspace" if "[workspace" in project.texts("Cargo.toml")[0] else ""
        return f"cargo test --tests{every_crate}", "Cargo.toml makes it a Rust crate"
