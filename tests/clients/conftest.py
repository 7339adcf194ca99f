"""The real clients against a mock API. `make test-clients` installs them, and runs these tests offline."""

import pytest

pytest.register_assert_rewrite("clients.bills", "clients.machine")


@pytest.fixture
def machine(tmp_path):
    """Its folders are those that the `home` fixture names, so the Python API reads what its commands store."""
    from clients.machine import Machine, only_loopback_is_up

    if not only_loopback_is_up():
        pytest.skip("the clients run only in a network namespace that has nothing but loopback: `make test-clients`")
    made = Machine(tmp_path)
    yield made
    made.close()


@pytest.fixture
def api(machine):
    return machine.api
