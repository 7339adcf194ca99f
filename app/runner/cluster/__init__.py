"""Running a replay's attempts on the workers of a Dask scheduler."""

from importlib.util import find_spec

from effortgate.tracking.basics.errors import InputError


def check_address(address: str | None) -> None:
    """Before Dask is imported, which the other modules here do. Given no address, it would start a cluster itself."""
    if address is None:
        return
    if not isinstance(address, str) or not address.strip():
        raise InputError("--cluster takes the address of a Dask scheduler, such as tcp://127.0.0.1:8786")
    if find_spec("distributed") is None:
        raise InputError("--cluster needs Dask: install effortgate with its extra, as `pip install '.[cluster]'` does")
