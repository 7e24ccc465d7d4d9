"""A check in which only what a mispredicted path reads out of bounds is secret.

Where a declared secret leaks without speculation, a fence gains it nothing. But the same site can also
transmit any other memory, which is worth closing, and which the report's one finding there does not show.
"""

from dataclasses import replace

from specsym.checker.request import Request
from specsym.harden.verify.declarations import Declared, changed_arguments, changed_calls
from specsym.jobs.function import FunctionJob
from specsym.model.arguments import Case, Constant
from specsym.model.settings import Secrets, Variant


def only_out_of_bounds(job: FunctionJob) -> FunctionJob:
    model = job.request.model
    variants = tuple(variant for variant in model.variants if variant is not Variant.SEQ)
    request = replace(_all_public(job.request), model=replace(model, variants=variants, secrets=Secrets()))
    return replace(job, request=request, cases=tuple(map(_all_public, job.cases)))


def _all_public[T: Request | Case](call: T) -> T:
    arguments, setup = changed_arguments(call.arguments, _public), changed_calls(call.setup, _public)
    return replace(call, arguments=arguments, setup=setup)


def _public(part: Declared) -> Declared:
    return part if isinstance(part, Constant) else replace(part, secret=False)
