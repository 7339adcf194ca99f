"""`demo`."""

from effortgate.mirroring.sync import sync_in
from effortgate.simulation.demo import Demo, build_demo
from effortgate.tracking.basics import values
from effortgate.tracking.basics.home import Home, HomeLike, data_folder
from effortgate.tracking.importing.batch import Progress
from effortgate.workspace.opening import open_workspace, syncing


def demo(*, seed: int = 1, sync: bool = True, progress: Progress | None = None, home: HomeLike = None) -> Demo:
    """Put simulated work through the real pipeline, and replay a generated repository with a simulated agent.

    `EFFORTGATE_HOME` and `MLFLOW_TRACKING_URI` are ignored, so simulated sessions never meet real ones.

    Args:
        seed: Another seed gives other sessions.
        sync: Also fill the demo's own MLflow store.
        progress: Called with a step's name, how many more items are done, and their total if it is known.
        home: An empty folder, or an earlier demo to replace. By default a data folder of the demo's own.

    Example:
        effortgate.demo(sync=False).gates[0].summary
    """
    demo_home = Home(home or data_folder("effortgate-demo"))
    result = build_demo(demo_home, values.count(seed, "--seed"), progress)
    if sync and syncing():
        with open_workspace(demo_home.folder) as workspace:
            sync_in(workspace, progress=progress)
    return result
