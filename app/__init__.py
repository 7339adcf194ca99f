"""effortgate: which model and reasoning effort is worth its cost, and do we know yet?

The names in `__all__` are the whole public interface: a function for each command, the types that they return, and the
errors that they raise. `__init__.pyi` lists them, and each is imported on first use.
"""

import sys


def __getattr__(name: str) -> object:
    return getattr(_with_public_names(), name)


def __dir__() -> list[str]:
    return dir(_with_public_names())


def _with_public_names() -> object:
    """Hand over to lazy_loader, only now: reading the stub would slow the hook, which needs no public name."""
    import lazy_loader

    global __getattr__, __dir__, __all__
    __getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
    return sys.modules[__name__]
