import random

from effortgate.tracking.mirror.session_runs import PAYLOAD, pack, unpack


def test_a_long_payload_comes_back_whole_or_not_at_all():
    payload = random.Random(1).randbytes(20_000).hex().encode()
    tags = pack(payload)
    assert max(map(len, tags.values())) < 8000
    assert unpack(tags) == payload
    del tags[f"{PAYLOAD}.1"]
    assert unpack(tags) is None
