"""Analyses and hardens a file in turn. Each round adds a fence or a mask, so the rounds end."""

import hashlib
import logging
import tempfile
from collections import Counter
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import msgspec

from specsym.arch import patcher_for
from specsym.binary.compiling import is_c_source, is_source
from specsym.binary.loading import load
from specsym.config.check import Check
from specsym.config.options import Options, repeated
from specsym.harden.builds import Build
from specsym.harden.plan.attempts import HardeningPolicy, attempts, frequencies_in
from specsym.harden.plan.profile import read_profile
from specsym.harden.repairs import Repairs
from specsym.harden.request import HardenRequest
from specsym.harden.results import Hardening, Output, Refusal, Scope, Unanalysed
from specsym.harden.rewrite.debugging import with_debug_information
from specsym.harden.rewrite.files import check_output, read_target, write_output
from specsym.harden.rewrite.rewriter import require_rewritable
from specsym.harden.rewrite.trampolines import BranchEdge
from specsym.harden.verify.choice import ChosenAnalysis, choose_analysis
from specsym.harden.verify.history import FindingHistory
from specsym.harden.workload import Workload
from specsym.jobs.runner import RunnerOptions
from specsym.model.errors import TargetError, UsageError
from specsym.model.findings import Tool
from specsym.model.settings import Variant
from specsym.report.quoting import quotable
from specsym.report.saved import read_report
from specsym.scan.run import OnProgress

_log = logging.getLogger(__name__)


def run_hardening(request: HardenRequest, execution: RunnerOptions, progress: OnProgress = None) -> Hardening:
    """The output is written once, after its analysis, whatever that found."""
    # Only this file is rewritten, so the libraries that it needs are loaded only on request.
    defaults = Check(dependencies=False).overridden_by(request.configuration.defaults)
    request = replace(request, configuration=replace(request.configuration, defaults=defaults))
    options = request.configuration.defaults.overridden_by(request.given)
    options.validate()
    if is_c_source(str(request.target)):
        from specsym.harden.source.run import patch_source  # Only this needs the parser.

        return patch_source(request, execution, progress)
    report = read_report(request.report) if request.report else None
    if report and options.load is None:
        libraries = tuple(dict.fromkeys(path for target in report.targets for path in target.libraries))
        options = msgspec.structs.replace(options, load=libraries)
    if report and options.header is None:
        headers = tuple(dict.fromkeys(path for target in report.targets for path in target.headers))
        options = msgspec.structs.replace(options, header=headers)
    build = _open(request.target, options)
    check_output(request.output, request.target, request.report, request.profile, *repeated(options.load))
    profile = _profile(request.profile, build) if request.profile else None
    workload = None if request.workload is None else Workload(request.workload, request.target)
    chosen = choose_analysis(request, options, report, build, execution, progress)
    if any(Variant.PHT not in model.variants for model in chosen.models):
        raise UsageError("fences on branches close only pht leaks, and the variants to check leave pht out")
    if chosen.image.target != build.image.target:
        build = Build(request.target, chosen.image)

    window = max(model.window for model in chosen.models)
    masks = request.masks and request.scope is not Scope.ALL
    policy = HardeningPolicy(request.scope, window, profile, masks and build.takes_masks)
    content, result = _in_rounds(build, chosen, policy, request.output)
    write_output(request.output, content, request.target)
    if workload:
        result = replace(result, workload=workload.measure(request.output))
    return quotable(result, [build.image.target], execution.source_roots)


def _in_rounds(
    target: Build, chosen: ChosenAnalysis, policy: HardeningPolicy, output: Path
) -> tuple[bytes, Hardening]:
    """The loaded bytes are exactly those that the last analysis saw."""
    build, content, history = target, read_target(target.path), FindingHistory()
    repairs = Repairs()
    with tempfile.TemporaryDirectory(prefix="specsym-") as scratch:
        folder = Path(scratch)
        while True:
            analysis = chosen.analyser(build)
            history.enter(build, analysis)
            _log.debug("with %d fences, %d paths are left", len(repairs.fences), len(analysis.open_paths))
            probe = analysis.probe(folder) if analysis.probe else None
            frequencies = frequencies_in(build, policy, probe)
            for attempt in attempts(build, analysis.open_paths, policy, frequencies, probe):
                if attempt.result.content != content:
                    break
            if attempt.result.content == content and analysis.verifies:
                break
            draft = build.drafted(content := attempt.result.content, folder)
            repairs.enter(build, draft, attempt, analysis.proven, frequencies)
            build = draft

        if not target.is_assembly and content != read_target(target.path):
            content = with_debug_information(content, target.program.arch)
        lost, mark = build.lost_coverage(), build.program.mark
        gaps = (
            Unanalysed(function.name, replace(reason, place=reason.place and build.in_target(reason.place)))
            for function in analysis.functions
            for reason in function.reasons
        )
        return content, Hardening(
            tool=Tool("specsym", version("specsym")),
            model=Counter(chosen.models).most_common(1)[0][0],
            target=target.image.target,
            output=Output(str(output), hashlib.sha256(content).hexdigest()),
            method=chosen.method,
            scope=policy.scope,
            fences=repairs.fences,
            armed=repairs.armed,
            masks=repairs.masks(build),
            unpatched=tuple(_refusal(build, site.edge, site.reason) for site in attempt.result.unpatched),
            findings=tuple(history.fates(analysis, trusted=not lost)),
            unanalysed=tuple(gaps),
            lost_coverage=tuple(map(target.image.place, lost)),
            address_map=mark.moved if mark else (),
            ranged=chosen.ranged,
        )


def _open(path: Path, options: Options) -> Build:
    """Refuses what cannot be rewritten before any time is spent on it."""
    if is_source(str(path)) and path.suffix.casefold() != ".s":
        raise TargetError(
            f"cannot harden {path}: compile it to assembly with -S, or link it, and harden that"
        )
    flags, libraries = options.compiler_flags(), repeated(options.load)
    features = options.profile().kernel_features
    image = load([str(path)], cc=options.cc, cflags=flags, libraries=libraries, kernel_features=features)[0]
    patcher_for(image.arch.name)
    if not image.target.sources:
        require_rewritable(path)
    return Build(path, image)


def _profile(path: Path, build: Build) -> dict[int, int]:
    if build.is_assembly:
        raise UsageError("--profile counts the addresses of a linked file, and the target is assembly")
    program = build.program
    counts = {address + program.bias: count for address, count in read_profile(path, build.path).items()}
    if not any(map(program.block_at, counts)):
        raise UsageError(f"no address in {path} is code of {build.path}; give those that objdump -d shows")
    return counts


def _refusal(build: Build, edge: BranchEdge, reason: str) -> Refusal:
    is_foreign = edge[0] >= build.image.own_modules[-1].end
    return Refusal(build.describe(edge), "it lies in a library; harden that" if is_foreign else reason)
