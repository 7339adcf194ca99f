"""Where a home is and what lies in it. The hook imports this, so it imports nothing slow."""

import os
from pathlib import Path

from effortgate.tracking.basics.errors import InputError

SETTINGS_FILE = "effortgate.toml"

HomeLike = str | os.PathLike[str] | None


class Home:
    """The folder that holds the settings, the ledger and the MLflow store."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().resolve()
        self.settings = self.folder / SETTINGS_FILE
        self.store = self.folder / "mlruns"
        self.ledger = self.store / "ledger.db"
        self.mlflow_db = self.store / "mlflow.db"
        self.artifacts = self.store / "artifacts"
        self.inbox = self.store / "inbox"
        """Sessions that the hook has accepted and that are not in the ledger yet."""
        self.launches = self.store / "launches"
        """Sessions that were launched and are not fully logged yet."""
        self.hook_failures = self.store / "hook-failures.log"
        self.sync_lock = self.store / "sync.lock"
        self.demo_marker = self.store / "SIMULATED"

    @classmethod
    def find(cls, folder: HomeLike = None) -> "Home":
        """The folder given, else `EFFORTGATE_HOME`, else the nearest with settings, else the user's data folder."""
        if chosen := folder or os.environ.get("EFFORTGATE_HOME"):
            return cls(chosen)
        here = Path.cwd()
        for candidate in (here, *here.parents):
            if os.path.isfile(candidate / SETTINGS_FILE):
                return cls(candidate)
        return cls(data_folder("effortgate"))

    @property
    def simulated(self) -> bool:
        return self.demo_marker.exists()

    def refuse_demo(self) -> None:
        if self.simulated:
            raise InputError("holds the simulated demo; real sessions need a home of their own", self.folder)


def data_folder(name: str) -> Path:
    import platformdirs

    return platformdirs.user_data_path(name, appauthor=False)


def cache_folder() -> Path:
    """Where work folders, installed dependencies and what mining has found out are kept. All homes share it."""
    import platformdirs

    chosen = os.environ.get("EFFORTGATE_WORK_DIR")
    return (
        Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("effortgate", appauthor=False)
    ).resolve()
