"""Installs packages from conda-forge into a folder, with no conda needed."""

import argparse
import asyncio
from pathlib import Path

import rattler


async def install(folder: Path, specs: list[str], platform: str | None) -> None:
    installed_specs = folder / "specs.txt"
    if installed_specs.exists() and installed_specs.read_text().splitlines() == specs:
        return
    target = rattler.Platform(platform) if platform else rattler.Platform.current()
    packages = await rattler.solve(
        ["conda-forge"],
        specs,
        platforms=[target, rattler.Platform("noarch")],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(packages, target_prefix=folder, platform=target, show_progress=False)
    installed_specs.write_text("\n".join(specs))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("specs", nargs="+")
    parser.add_argument("--platform", help="such as linux-aarch64; the default is this machine's")
    arguments = parser.parse_intermixed_args()
    asyncio.run(install(arguments.folder, arguments.specs, arguments.platform))
