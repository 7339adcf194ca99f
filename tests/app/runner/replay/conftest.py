import pytest

from replay_bench import Bench


@pytest.fixture
def bench(tmp_path, monkeypatch, bubblewrap):
    return Bench(tmp_path, monkeypatch)
