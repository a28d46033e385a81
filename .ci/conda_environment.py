"""conda_environment.py FOLDER SPEC...: installs packages from conda-forge, with no conda needed."""

import asyncio
import sys
from pathlib import Path

import rattler


async def main(folder: Path, specs: list[str]) -> None:
    installed_specs = folder / "specs.txt"
    if installed_specs.exists() and installed_specs.read_text().splitlines() == specs:
        return
    packages = await rattler.solve(
        ["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(packages, target_prefix=folder, show_progress=False)
    installed_specs.write_text("\n".join(specs))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2:]))
