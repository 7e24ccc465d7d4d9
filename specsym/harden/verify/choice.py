"""Chooses the analysis that finds the leaks and verifies the output: `check`, `scan`, or that of a report."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Final

import msgspec

from specsym.binary.image import Image
from specsym.checker.pipeline import validate
from specsym.config.file import Check, Configuration
from specsym.config.options import Options, repeated
from specsym.harden.builds import Build
from specsym.harden.request import HardenRequest
from specsym.harden.results import Method, Scope
from specsym.harden.verify.analysis import Analyser, stop_if_interrupted
from specsym.harden.verify.any_size import is_ranged
from specsym.harden.verify.checked import CheckAnalyser
from specsym.harden.verify.open_first import OpenFirst
from specsym.harden.verify.scanned import Judge, ScanAnalyser, is_read
from specsym.jobs.function import FunctionJob
from specsym.jobs.planning import plan
from specsym.jobs.runner import RunnerOptions
from specsym.model.errors import TargetError, UsageError
from specsym.model.findings import Finding, FunctionReport, Report
from specsym.model.settings import Model
from specsym.report.wording import model_of
from specsym.scan.confirming import Confirmation
from specsym.scan.job import ScanJob
from specsym.scan.options import SHARED_OPTIONS, ScanOptions, shared_with_check
from specsym.scan.results import READS, Scan
from specsym.scan.run import OnProgress, ScanPlan, check_gadgets, plan_scans

SMALL_FILE_BYTES: Final = 16 * 1024
"""Of code. A larger file is scanned, unless its functions are named."""

_LOADING: Final = ("cc", "cflags", "load", "dependencies", "sysroot", "header")
_BUDGET: Final = ("timeout", "loop_bound", "screen")


@dataclass(frozen=True)
class ChosenAnalysis:
    method: Method
    image: Image
    models: Sequence[Model]
    analyser: Analyser
    ranged: tuple[str, ...] = ()


def choose_analysis(
    request: HardenRequest,
    options: Check,
    report: Report | None,
    target: Build,
    execution: RunnerOptions,
    progress: OnProgress,
) -> ChosenAnalysis:
    if report:
        return _from_report(request, options, report, target.image, execution, progress)
    if _is_scanned(request, target):
        # Only the solver tells a leak from an unproved gadget.
        scans = _plan_scan(request, options, confirm=request.scanning.confirm or request.scope is Scope.LEAKS)
        judge = partial(_confirmed, scans, execution, progress)
        return _scanning(request, scans.jobs[0], judge, execution, progress)
    given = msgspec.structs.replace(request.given, target=str(request.target), first_loads=False)
    jobs = [planned.job for planned in plan(request.configuration, given, {})]
    return _checking(request, jobs, None, execution, progress)


def _given(check: Check, but: Sequence[str]) -> list[str]:
    """The options that are set, as the command line spells them."""
    fields = msgspec.structs.fields(check)
    return [f"--{f.encode_name}" for f in fields if f.name not in but and getattr(check, f.name) is not None]


def _is_scanned(request: HardenRequest, build: Build) -> bool:
    for_check = _given(request.given, SHARED_OPTIONS)
    if request.scan or request.scanning != ScanOptions():
        if for_check or request.scan is False:
            raise UsageError(f"{(for_check or ['--no-scan'])[0]} is for checking functions, not for a scan")
        return True
    if request.scan is False or for_check or _is_configured(request) or build.is_assembly:
        return False
    image = build.image
    is_stripped_program = image.references("__libc_start_main") and not image.references("main")
    is_large = build.program.executable_bytes > SMALL_FILE_BYTES
    return is_large or is_stripped_program or not image.global_functions()


def _is_configured(request: HardenRequest) -> bool:
    """Whether the configuration says something about this target that only `check` can honour."""
    defaults = request.configuration.defaults
    checks = [defaults.overridden_by(check) for _, check in request.configuration.checks] or [defaults]
    own = os.path.realpath(request.target)
    return any(
        _given(check, (*SHARED_OPTIONS, "target", "dependencies"))
        for check in checks
        if not check.target or own in map(os.path.realpath, repeated(check.target))
    )


def _checking(
    request: HardenRequest,
    jobs: Sequence[FunctionJob],
    reported: Sequence[FunctionReport] | None,
    execution: RunnerOptions,
    progress: OnProgress,
) -> ChosenAnalysis:
    image = jobs[0].image.get()
    if {job.image.target for job in jobs} != {image.target} or len(image.target.sources) > 1:
        raise UsageError(
            f"the configuration does not load {request.target} alone, in one way; pass --no-config"
        )
    named = [name for job in jobs for name in (job.label, *job.request.model.observe_at)]
    if image.target.sources and any(name.casefold().startswith("0x") for name in named):
        raise UsageError("fences move the code of an assembly file; name places by symbol, not by address")
    analyser = OpenFirst(CheckAnalyser(jobs, request.scope, execution, progress, reported))
    ranged = tuple(dict.fromkeys(job.label for job in jobs if is_ranged(job)))
    return ChosenAnalysis(Method.CHECK, image, [job.request.model for job in jobs], analyser, ranged)


def _plan_scan(request: HardenRequest, options: Options, *, confirm: bool) -> ScanPlan:
    return plan_scans(
        [str(request.target)], shared_with_check(options), replace(request.scanning, confirm=confirm)
    )


def _scanning(
    request: HardenRequest, job: ScanJob, judge: Judge, execution: RunnerOptions, progress: OnProgress
) -> ChosenAnalysis:
    analyser = ScanAnalyser(job, judge, request.scope, execution, progress)
    return ChosenAnalysis(Method.SCAN, job.image.get(), [job.request.model], analyser)


def _confirmed(
    scans: ScanPlan, execution: RunnerOptions, progress: OnProgress, scan: Scan
) -> list[Finding | None]:
    image = scans.jobs[0].image
    checks = check_gadgets(scans, {image: scan}, execution, progress)[image]
    stop_if_interrupted(report.causes for report in checks.values())
    confirmation = Confirmation(image.get(), checks, scans.request.limits)
    return [confirmation.outcome(gadget, first_loads=scan.first_loads) for gadget in scan.gadgets]


def _as_reported(functions: Sequence[FunctionReport], scan: Scan) -> list[Finding | None]:
    """A report lists no edges, so the scan is run again. What the report lacks is cleared, or doubtful."""
    reported = {(f.read.address, is_read(f.gadget)): f for function in functions for f in function.findings}
    summaries = [function.scan for function in functions if function.scan]
    cleared, unlisted = sum(each.cleared for each in summaries), sum(each.doubtful for each in summaries)
    judged = [reported.get((each.finding.read.address, each.kind in READS)) for each in scan.gadgets]
    if judged.count(None) != cleared + unlisted or len(judged) - judged.count(None) != len(reported):
        raise UsageError("this scan finds other gadgets than the report's; give the options that made it")
    # Which of the doubtful ones were cleared is not known.
    pairs = zip(judged, scan.gadgets, strict=True)
    return [finding or (each.finding if unlisted and each.doubt else None) for finding, each in pairs]


def _from_report(
    request: HardenRequest,
    options: Check,
    report: Report,
    image: Image,
    execution: RunnerOptions,
    progress: OnProgress,
) -> ChosenAnalysis:
    names = [target.name for target in report.targets if target.sha256 == image.target.sha256]
    functions = [function for function in report.functions if function.target in names[:1]]
    if not functions:
        raise TargetError(
            f"{request.report} was not made from {request.target} as it is now: the hashes differ"
        )
    was_scanned = any(function.scan for function in functions)
    clashes = _given(request.given, (*_LOADING, *_BUDGET))
    clashes += ["--scan"] * (request.scan is not None) + ["--confirm"] * bool(request.scanning.confirm)
    if clashes:
        raise UsageError(f"{clashes[0]} cannot be combined with --from: the report says what is analysed")
    if was_scanned:
        [scan] = _plan_scan(request, options, confirm=False).jobs
        scan = replace(scan, request=replace(scan.request, model=report.model))
        return _scanning(request, scan, partial(_as_reported, functions), execution, progress)
    if request.scanning != ScanOptions():
        raise UsageError(f"{request.report} is the report of a check, which takes no options of a scan")

    kept = Check(
        target=str(request.target), **{name: getattr(options, name) for name in (*_LOADING, *_BUDGET)}
    )
    calls = [Check(function=f.name, args=f.arguments or None, setup=f.setup) for f in functions]
    planned = plan(
        Configuration(kept, tuple((str(request.report), call) for call in calls)),
        Check(first_loads=False),
        {},
    )
    if len(planned) != len(functions):
        raise UsageError(f"the functions of {request.report} are not those of {request.target}")
    jobs = [
        replace(each.job, request=replace(each.job.request, model=model_of(report, function)))
        for each, function in zip(planned, functions, strict=True)
    ]
    for job in jobs:
        validate(job.image.get(), job.request)
    return _checking(request, jobs, functions, execution, progress)
