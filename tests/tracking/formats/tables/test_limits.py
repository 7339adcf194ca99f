"""A file over a limit is refused before it is read into memory."""

import codecs
import gzip
import tracemalloc

import pytest

import effortgate
from support import write

CSV = "model,reward\n" + "m,1\n" * 2000


def refusal_and_peak(path):
    effortgate.import_(write("small.csv", "model,reward\nm,1\n"))  # what an import loads is not counted
    tracemalloc.start()
    try:
        (notice,) = effortgate.import_(path).skipped
        return notice.reason, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("start", "limit"),
    [
        (CSV.encode(), "1 GiB"),
        (codecs.BOM_UTF16_LE + CSV.encode("utf-16-le"), "1 GiB"),
        (b"[" + b'{"model": "m", "reward": 1},' * 200, "256 MiB"),
    ],
    ids=["csv", "utf-16", "json"],
)
def test_a_file_that_is_too_large_is_not_read(start, limit):
    with write("large", start).open("r+b") as file:
        file.truncate(1200 * 10**6)  # a hole, which takes no room on the disk
    reason, peak = refusal_and_peak("large")
    assert f"limit of {limit}" in reason
    assert peak < 10**7


def test_a_file_that_unpacks_to_too_much_is_not_kept(monkeypatch):
    monkeypatch.setattr("effortgate.tracking.formats.tables.delimited.MAX_TABLE_BYTES", 2**26)
    reason, peak = refusal_and_peak(write("large.csv.gz", gzip.compress(CSV.encode() * 128) * 70))
    assert "larger than a table's limit" in reason
    assert peak < 2**25
