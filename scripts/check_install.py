"""Installs each wheel, sdist or git URL into a clean environment outside the checkout, and fits a model.

It then builds and runs the example of the C API against that installation.

On x86-64 the installation must hold the kernels of every tier. Where qemu-user is installed, it must also
choose the right tier, and run, on emulated CPUs without AVX2 and without AVX-512.
"""

import os
import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
SMOKE = ROOT / "scripts" / "smoke.py"
EXTENSION = ROOT / "examples" / "extension"
IS_X86 = platform.machine() == "x86_64"
TIERS = ["baseline", "avx2", "avx512"] if IS_X86 else ["baseline"]
EMULATED = {"Nehalem": "baseline", "Haswell,check=off": "avx2"}


def check_tiers(environment: Path) -> None:
    for tier in TIERS:
        if not any(environment.glob(f"lib/*/site-packages/fastlr/_kernels/vector_{tier}.*so")):
            sys.exit(f"The {tier} tier is missing.")


def check_extension(python: Path, environment: Path) -> None:
    """An isolated build would look for fastlr on PyPI, so the tools are installed beside the one under test."""
    source = shutil.copytree(EXTENSION, environment / "extension")
    path = os.environ | {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    for arguments in ["meson-python", "ninja", "cython"], ["--no-build-isolation", source]:
        subprocess.run([python, "-I", "-m", "pip", "install", "--quiet", *arguments], env=path, check=True)
    subprocess.run([python, "-I", source / "check.py"], cwd=environment, check=True)


def check(requirement: str, environment: Path) -> None:
    venv.create(environment, with_pip=True)
    python = environment / "bin" / "python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", requirement], check=True)
    check_tiers(environment)
    subprocess.run([python, "-I", SMOKE], cwd=environment, check=True)
    check_extension(python, environment)
    if not (IS_X86 and shutil.which("qemu-x86_64")):
        print("Older CPUs were not tried: that needs qemu-user on x86-64.")
        return
    if "OPENBLAS_CORETYPE" in os.environ:
        print("Older CPUs were not tried: OPENBLAS_CORETYPE would force NumPy to use instructions that they lack.")
        return
    for cpu, tier in EMULATED.items():
        subprocess.run(["qemu-x86_64", "-cpu", cpu, python, "-I", SMOKE, tier], cwd=environment, check=True)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(f"Installing {argument}", flush=True)
        with TemporaryDirectory() as folder:
            check(argument, Path(folder))
