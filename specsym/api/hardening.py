"""Fences what an analysis finds in a file, and analyses the result."""

import os
from collections.abc import Iterable
from pathlib import Path

from specsym.api.checking import convert, execution
from specsym.config.file import Check
from specsym.config.run import RunOptions
from specsym.harden.request import HardenRequest
from specsym.harden.results import Hardening, Scope
from specsym.harden.run import run_hardening
from specsym.model.errors import UsageError, near_matches
from specsym.model.toml_tables import choose
from specsym.scan.options import ScanOptions

type _Path = str | os.PathLike[str]


def harden_file(
    target: _Path,
    output: _Path,
    *,
    function: str | Iterable[str] | None = None,
    fence: str = "candidates",
    from_report: _Path | None = None,
    profile: _Path | None = None,
    masks: bool = True,
    workload: str | None = None,
    scan: bool | None = None,
    source: str | Iterable[str] = (),
    control_dependence: bool = True,
    confirm: bool = False,
    confirm_limit: int | None = None,
    scan_timeout: float | None = None,
    jobs: int = 0,
    max_memory: str | None = None,
    result_cache: _Path | None = None,
    scheduler: str | None = None,
    source_root: _Path | Iterable[_Path] | None = None,
    **check_options: object,
) -> Hardening:
    """Write a hardened copy of the target, or for a C source a diff.

    Each keyword is the option of `specsym harden` of that name.
    `from_report` is `--from`, and `check_options` are those of `specsym.check`, such as `args` or `cpu`.
    With `jobs=0` the work is done in this process. No configuration file is read. Bad input raises a
    `SpecsymError`.
    """
    run = convert(RunOptions, locals())
    run.validate()
    for name in check_options.keys() - Check.__struct_fields__:
        raise UsageError(f"unknown keyword {name!r}{near_matches(name, Check.__struct_fields__)}")
    sources = (source,) if isinstance(source, str) else tuple(source)
    request = HardenRequest(
        target=Path(target),
        output=Path(output),
        given=convert(Check, {"function": function, **check_options}),
        scope=choose("fence", fence, Scope),
        scan=scan,
        scanning=ScanOptions(sources, control_dependence, confirm, confirm_limit, scan_timeout),
        report=None if from_report is None else Path(from_report),
        profile=None if profile is None else Path(profile),
        masks=masks,
        workload=workload,
    )
    return run_hardening(request, execution(run, scheduler, 0))
