"""The base of every result that the Python API returns and `--json` prints."""

from pydantic import BaseModel, ConfigDict


class Result(BaseModel):
    # Building validators on first use keeps the start-up of `log` and `select` short.
    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=())
