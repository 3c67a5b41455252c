"""Calls every support module's prefetch(), so that downloads overlap other work."""

import importlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main():
    names = [path.stem for path in Path(__file__).parent.glob("[!_]*.py")]
    modules = [importlib.import_module(f"support.{name}") for name in sorted(names)]
    with ThreadPoolExecutor(max_workers=3) as pool:
        list(pool.map(lambda module: getattr(module, "prefetch", lambda: None)(), modules))


if __name__ == "__main__":
    main()
