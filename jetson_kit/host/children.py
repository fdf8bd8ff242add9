import sys

_RUN_MODULE = (
    "import sys; sys.path[:] = filter(None, sys.path); import runpy; "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)


def python_module(name: str) -> list[str]:
    """`python -m NAME`, except that a `secrets.py` in the user's folder hides nothing."""
    return [sys.executable, "-c", _RUN_MODULE, name]
