"""Fetches Debian packages for the scan's benchmarks, into a folder that later runs reuse."""

import re
import subprocess
import tarfile
import tempfile
from pathlib import Path

DEFAULT_FOLDER = Path(tempfile.gettempdir()) / "specsym-packages"
PROGRAM_PACKAGES = (
    "coreutils",
    "gzip",
    "wget",
    "openssh-client",
    "findutils",
    "grep",
    "sed",
    "diffutils",
    "tar",
)
LARGEST_PROGRAM = 1 << 20


def _run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def binary_package(name, folder):
    """The folder that holds the package's files."""
    place = folder / name
    if not (place / "files").exists():
        place.mkdir(parents=True, exist_ok=True)
        _run("apt-get", "download", name, cwd=place)
        _run("dpkg-deb", "-x", next(place.glob("*.deb")).name, "unpacking", cwd=place)
        (place / "unpacking").rename(place / "files")
    return place / "files"


def debian_programs(folder):
    files = (path for name in PROGRAM_PACKAGES for path in sorted(binary_package(name, folder).rglob("*")))
    plain = (path for path in files if path.is_file() and not path.is_symlink())
    small = (path for path in plain if path.stat().st_size <= LARGEST_PROGRAM)
    return [path for path in small if path.read_bytes().startswith(b"\x7fELF")]


def kernel_package(flavour="amd64"):
    return re.search(
        r"Depends: (linux-image-\S+)", _run("apt-cache", "depends", f"linux-image-{flavour}", cwd="/")
    )[1]


def source_package(name, folder):
    """The upstream source. apt gets lists of its own, since the system's seldom include sources."""
    place, lists = folder / f"{name}-source", folder / "lists"
    if not (place / "files").exists():
        (lists / "partial").mkdir(parents=True, exist_ok=True)
        place.mkdir(exist_ok=True)
        known = _run(
            "apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE)", "Label: Debian", cwd="/"
        )
        (folder / "sources.list").write_text(f"deb-src {known.splitlines()[0]} main\n")
        settings = {
            "Dir::Etc::SourceList": folder / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State::Lists": lists,
            "Dir::Cache": folder,
        }
        apt = ["apt-get", *(f"-o{key}={value}" for key, value in settings.items())]
        _run(*apt, "update", cwd=place)
        _run(*apt, "source", "--download-only", name, cwd=place)
        with tarfile.open(
            next(path for path in place.glob("*.orig.tar.*") if path.suffix != ".asc")
        ) as archive:
            archive.extractall(place / "files", filter="data")
    return next((place / "files").iterdir())
