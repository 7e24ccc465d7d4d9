"""Screens a window by following its paths one by one, with no joins.

Most of what a misprediction changes is data that steers nothing. So a path ends at the first state that
agrees, on its slice, with one that was followed before: in this window, or in any other of the function.
"""

from libc.limits cimport LONG_MAX

from specsym.checker.screen.known_states cimport KnownState, KnownStates
from specsym.checker.screen.slices cimport BlockRun, Slice, latest_run, new_slice
from specsym.machine.execution.stepper cimport Stepper, _Runnable
from specsym.machine.memory.locations cimport Locations, add_register, remove_register
from specsym.machine.state cimport State
from specsym.machine.values.abstract cimport either

from specsym.arch.dependence import slots_repeated
from specsym.arch.ir import Flow
from specsym.checker.screen.path_screening import IMPRECISE, PathScreening
from specsym.checker.screen.semantics import screen_stepper
from specsym.machine.memory.locations import MOST_REGISTERS
from specsym.machine.values import inputs
from specsym.machine.values.arithmetic import PointerValues
from specsym.model.rules.windows import SUMMARY_LENGTH
from specsym.model.settings import Variant

cdef enum:
    DEEPEST_RECURSION = 2000
    MOST_SECRET_TARGETS = 8
    # In windows.
    LEAST_EFFORT = 8
    # In instructions, for a summary, a varying address or an armed edge.
    PYTHON_STEP_EFFORT = 60

cdef long _ENDLESS = LONG_MAX // 2
cdef object _BRANCH = Flow.BRANCH, _REPEAT = Flow.REPEAT, _SYSTEM_CALL = Flow.SYSTEM_CALL


class _GivenUp(Exception):
    pass


cdef class SinglePaths:
    cdef readonly object screening
    cdef Stepper _stepper
    cdef object _function, _ignored
    cdef set _met, _found, _too_costly
    cdef KnownStates _known
    cdef Locations _reads
    cdef list _sizes, _past_ends
    cdef long _evidence_version, _window, _effort, _last_instruction, _suspect_steps
    cdef bint _applies, _predicts_branches, _lists

    def __init__(self, function, *, suspects_reads):
        self._function, self._window = function, function.model.window
        self.screening = PathScreening(function, suspects_reads=False)
        self._met, self._too_costly = self.screening.met, set()
        self._reads, self._known, self._sizes, self._past_ends = Locations(), KnownStates(), [], []
        self._stepper = screen_stepper(function, self.screening, PointerValues)
        self._stepper.accesses.is_one_path = True
        self._effort = function.limits.single_path_windows * self._window
        self._suspect_steps = function.limits.single_path_suspect_steps
        self._predicts_branches = Variant.PHT in function.model.variants
        fits = len(function.initial.image.arch.registers) <= MOST_REGISTERS
        self._applies = fits and self._stepper.accesses.is_plain and not suspects_reads

    def suspects(self, State window not None, ignored, *, bint lists):
        if not self._applies:
            return None
        self._forget_if_outdated()
        self._ignored, self._lists, self._found = ignored, lists, set()
        try:
            self._run(window)
        except _GivenUp:
            if self._stepper.instructions > self._last_instruction and window.source not in self._too_costly:
                self._too_costly.add(window.source)
                self._effort = max(self._effort // 2, min(self._effort, LEAST_EFFORT * self._window))
            return None
        finally:
            self._stepper.tick()
        return self._found - {IMPRECISE}

    cdef _forget_if_outdated(self):
        """What is in bounds of smaller buffers is so of larger ones."""
        version, sizes = self._function.bounds.evidence_version, [b.size for b in self._function.entry.buffers]
        if sizes != self._sizes:
            self._stepper.accesses.take_buffers()
            self._past_ends = list(map(self._stepper.accesses.past_end, self._function.entry.buffers))
        if version != self._evidence_version or any([new < old for old, new in zip(self._sizes, sizes)]):
            self._known = KnownStates()
        self._evidence_version, self._sizes = version, sizes

    cdef _run(self, State window):
        cdef State start = window.copy()
        self._distrust_stray_cells(start)
        start.registers.reads = start.memory.fixed.reads = self._reads
        start.written = start.record = ()
        # The worst case, so that no slice need hold what branches compare.
        start.tested = inputs.EVERY
        effort = min(self._window, self._effort) if window.source in self._too_costly else self._effort
        self._last_instruction = self._stepper.instructions + effort
        self._follow(start, new_slice(), 0)

    cdef _distrust_stray_cells(self, State start):
        """The state may be a join of paths, of which only some have stored past the end of a buffer."""
        for past in self._past_ends:
            for at, (size, _) in start.memory.fixed.overlapping(past.start, past.stop - 1):
                first = max(at, past.start)
                stray = self._function.initial.outside(self._stepper.values, first, at + size - first, 0)
                start.memory.fixed.write(self._stepper.values, first, at + size - first, stray)

    cdef _note(self, suspects):
        """Joined paths judge an access at a varying address better, so then a suspect is left to them."""
        self._found.update([each for each in suspects if each not in self._ignored])
        if len(self._found) > (IMPRECISE in self._found) and (IMPRECISE in self._found or not self._lists):
            raise _GivenUp

    cdef KnownState _follow(self, State before, Slice result, int level):
        """Adds the state's slice to `result`."""
        cdef Stepper stepper = self._stepper
        cdef long remaining = self._window - before.depth
        cdef KnownState known = self._known.covering(before, remaining)
        if known is not None:
            if known.distances:
                self._note([each for each, distance in known.distances.items() if distance < remaining])
            known.add_to(result)
            return known
        cdef _Runnable code = stepper._runnable_at(before.pc)
        if level > DEEPEST_RECURSION or stepper.instructions > self._last_instruction or (code and code.flushes):
            raise _GivenUp
        self._reads.clear()
        self._met.clear()
        cdef list successors = stepper.advance(before.copy())
        if stepper.has_forked:
            return self._follow_forks(before, successors, result, level)
        cdef dict distances = dict.fromkeys(self._met, 0) if self._met else None
        if distances:
            self._note(distances)
            if len(distances) > (IMPRECISE in distances):
                self._suspect_steps -= 1
                # A secret byte in a return address leads to 256 places.
                if self._suspect_steps < 0 or len(successors) > MOST_SECRET_TARGETS:
                    raise _GivenUp
        cdef BlockRun run = None if code is None else latest_run(code.program, before.registers, self._reads)
        cdef Locations reads = None
        if code is None or code.flow is _REPEAT or code.flow is _SYSTEM_CALL:
            reads = Locations()
            reads.absorb(self._reads)
        if reads is not None or run._reads is not None or code.is_armed or before.last_stack:
            self._last_instruction -= PYTHON_STEP_EFFORT

        cdef long own = SUMMARY_LENGTH if code is None else code.length
        cdef long length = remaining if own >= remaining or (code is not None and code.is_armed) else _ENDLESS
        cdef Slice needed = new_slice(), part
        cdef State after
        cdef bint has_groups = bool(before.memory.groups)
        # A later address is most often the shorter way on, and what is known for longer covers more.
        if len(successors) == 2 and (<State>successors[0]).pc < (<State>successors[1]).pc:
            successors.reverse()
        for after in successors:
            part = new_slice() if code is None else needed
            known = self._follow(after, part, level + 1)
            length = min(length, known.length + after.depth - before.depth)
            if known.distances:
                distances = _nearest(distances, known.distances, after.depth - before.depth)
            has_groups |= bool(after.memory.groups)
            if code is None:
                for slot in after.registers.differences(before.registers):
                    remove_register(part.exact, slot)
                    remove_register(part.public, slot)
                needed.absorb(part)

        if reads is not None:
            needed.exact.absorb(reads)
            needed.support = -1 if reads.has_unknowns or code is not None else needed.support
        if code is None:
            needed.needs_origin = True
        else:
            self._slice_block(code, run, needed, remaining, has_groups)
        return self._keep(before, needed, length, distances, result)

    cdef KnownState _follow_forks(self, State before, list forks, Slice result, int level):
        """They are that state, at each offset of an object."""
        cdef Slice needed = new_slice()
        cdef KnownState known
        cdef long length = _ENDLESS
        cdef dict distances = None
        for fork in forks:
            known = self._follow(fork, needed, level + 1)
            length = min(length, known.length)
            distances = _nearest(distances, known.distances, 0) if known.distances else distances
        return self._keep(before, needed, length, distances, result)

    cdef KnownState _keep(self, State state, Slice needed, long length, dict distances, Slice result):
        add_register(needed.exact, self._stepper._stack_slot)
        cdef KnownState known = self._known.add(state, needed, length, distances)
        result.absorb(needed)
        result.support = either(result.support, known._support)
        return known

    cdef _slice_block(self, _Runnable code, BlockRun run, Slice needed, long remaining, bint has_groups):
        if code.flow is _REPEAT:
            for slot in slots_repeated(code.last):
                add_register(needed.exact, slot)
            needed.exact.has_unknowns = True
        add_register(needed.exact, self._stepper._stack_slot)
        needed.needs_origin &= not code.transfer
        cdef bint is_predicted = code.flow is _BRANCH and self._predicts_branches and not code.is_armed
        run.slice_back(needed, remaining if code.length > remaining else -1, not is_predicted, has_groups)


cdef dict _nearest(dict distances, dict further, long between):
    distances = distances or {}
    for suspect, distance in further.items():
        distances[suspect] = min(distance + between, distances.get(suspect, _ENDLESS))
    return distances
