"""Runs clang-tidy over a build's sources, and over the Python extension's.

Parsing the standard headers is most of its time, so the files of a folder that share their options
are checked as one, each in turn if their private names clash.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nanobind
import numpy

ROOT = Path(__file__).resolve().parents[1]


def options_of(command: str) -> tuple[str, ...]:
    words = shlex.split(command)
    # Only the options that change what is parsed, since clang does not know all of GCC's others.
    kept = [word for word in words if word.startswith(("-I", "-D", "-march", "-maes", "-std"))]
    return (
        *kept,
        *(f"-isystem{words[at + 1]}" for at, word in enumerate(words) if word == "-isystem"),
    )


def sources_of(compiled: Path) -> list[Path]:
    """The file itself; or, for one that CMake made for a unity build, those that it includes."""
    if compiled.parent.name != "Unity":
        return [compiled]
    return [Path(path) for path in re.findall(r'#include "(.*)"', compiled.read_text())]


def tidy(sources: list[str], options: tuple[str, ...]) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=Path(sources[0]).suffix) as unit:
        unit.writelines(f'#include "{source}"\n' for source in sources)
        unit.flush()
        checks = ["--quiet", f"--config-file={ROOT}/.clang-tidy"]
        result = subprocess.run(
            ["clang-tidy", *checks, unit.name, "--", *options], capture_output=True, text=True
        )
    if "clang-diagnostic-error" in result.stdout and len(sources) > 1:
        half = len(sources) // 2
        return tidy(sources[:half], options) + tidy(sources[half:], options)
    return result.stdout or result.stderr if result.returncode != 0 else ""


def main() -> int:
    groups: dict[tuple[Path, tuple[str, ...]], list[str]] = defaultdict(list)
    seen = set()
    for entry in json.loads((Path(sys.argv[1]) / "compile_commands.json").read_text()):
        for source in sources_of(Path(entry["file"])):
            is_other_target = "/simd/" in str(source) and "ISA=avx2" not in entry["command"]
            if source in seen or ROOT / "build" in source.parents or is_other_target:
                continue
            seen.add(source)
            is_program = source.name.startswith("test_") or source.parent.name == "fuzz"
            group = source if is_program else source.parent
            groups[group, options_of(entry["command"])].append(str(source))

    ours = (f"-I{ROOT}/include", f"-I{ROOT}/src")
    headers = (nanobind.include_dir(), numpy.get_include(), sysconfig.get_path("include"))
    extension = ROOT / "bindings/python/src"
    groups[extension, ("-std=c++20", *ours, *(f"-isystem{path}" for path in headers))] = [
        str(path) for path in extension.glob("*.cpp")
    ]
    for pattern in ("examples/c/*.c", "tests/abi/*/*.c", "tests/install/*.c"):
        groups.update({(path, ours): [str(path)] for path in ROOT.glob(pattern)})

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings = "".join(pool.map(lambda group: tidy(groups[group], group[1]), groups))
    print(findings or f"clang-tidy: {sum(map(len, groups.values()))} files are clean")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
