cimport cython

from specsym.machine.execution.constant_access cimport ConstantAccesses
from specsym.machine.execution.interpreter cimport BoundBlock
from specsym.machine.state cimport Registers, State
from specsym.machine.values.evaluator cimport Evaluator
from specsym.machine.values.words cimport u64

cdef object _NEXT, _BRANCH, _CALL, _JUMP, _RETURN
cdef long _TICK


@cython.final
cdef class _Runnable:
    cdef BoundBlock program
    cdef object block, last, flow, site
    cdef list selects
    cdef _Runnable successor
    cdef u64 start, end, transfer
    cdef long length
    cdef bint flushes, is_armed


@cython.final
cdef class Stepper:
    cdef readonly object function, stage, code, armed, epilogues, dispatched_on
    cdef readonly Evaluator values
    cdef readonly ConstantAccesses accesses
    cdef readonly long instructions, ticked, dispatches
    cdef readonly u64 branch
    cdef object _routines, _arch, _ends_window, _drains_stores, _pushed, _stack_start
    cdef dict _points, _unread, _predicted, _runnable
    cdef list _tops
    cdef _Runnable _last_branch, _previous
    cdef u64 _outside
    cdef long _stack_slot, _window, _deepest, _checked_call
    cdef bint _has_link, _predicts, _follows_blocks, _forks_on_offsets, has_forked

    @cython.locals(successors=list, each=State)
    cpdef list advance(self, State state)
    cpdef tick(self)
    cpdef bint assume(self, State state, condition, outcome) except -1
    cdef bint _watches(self, State state) noexcept
    @cython.locals(runnable=_Runnable, previous=_Runnable)
    cdef _Runnable _runnable_at(self, u64 address)
    @cython.locals(before=State, fork=State)
    cdef list _step_or_fork(self, State state)
    @cython.locals(transient=bint, accesses=ConstantAccesses, code=_Runnable, successors=list, successor=State)
    cdef list _step(self, State state)
    cdef list _flow(self, State state, _Runnable code)
    cdef list _predictions(self, State state, instruction)
    @cython.locals(window=State)
    cdef list _mispredicted(self, State right, predictions, tested=*)
    cdef State _follow(self, State state, prediction, wrong, tested)
    @cython.locals(twin=State, predictions=list)
    cdef list _branch(self, State state, _Runnable code)
    @cython.locals(each=State, predictions=list)
    cpdef list jump_to(self, State state, instruction, site, target, likely)
    cpdef push_frame(self, State state, u64 return_address)
    cpdef anchor_stack(self, State state)
    cpdef list return_to(self, State state, instruction, site, target)
