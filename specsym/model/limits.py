"""Every limit that decides how far an analysis goes. Passing one never gives `secure`.

*Effort* is counted in instructions run, with other work at about its cost. Unlike time, it is the
same on every run. A *share* is a part of the time that is left. The user's own limits are in `Budget`.
"""

import sys
from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Limits:
    # Before the call
    constructor_effort: int = 300_000
    """For all constructors together."""
    constructors_tried: int = 100
    """Constructors that are run to see what they write."""
    set_up_effort: int = 2_000_000
    """For seeing what the set-up calls write."""
    earlier_calls: int = 8
    """Functions that name a global and have no direct way to a secret, which are run first all the same."""
    earlier_call_effort: int = 100_000
    """For each function that is run first, to see whether it leaves a secret in a global."""
    earlier_call_placements: int = 16
    """At which each is run, if it depends on alignment. One run with the low bits unknown covers the rest."""

    # One path, in the screen or the search
    call_depth: int = 256
    """Calls that may be open at once."""
    copy_bytes: int = 1 << 22
    """Of one copy or string in a summary."""
    transient_copy_bytes: int = 1 << 13
    """The same on a mispredicted path."""

    # The screen
    screen_share: float = 0.7
    """If the screen cannot finish, the search can still find leaks in the rest."""
    unrolled_rounds: tuple[int, ...] = (3, 70, 600)
    """For each pass, the rounds of a loop before it is widened. A pass runs only while suspects are left."""
    counted_rounds: int = 1024
    """In the pass that goes round by round: those that a loop runs exactly while its exit counts them."""
    forks_in_rounds: int = 200_000
    """Undecided branches in that pass."""
    retry_effort: int = 100_000
    """For each pass after the first, besides three times that of the one before."""
    widenings: int = 200
    """Of one loop."""
    single_path_windows: int = 400
    """Effort, in windows' lengths, for screening one window path by path. Each that needs more halves it."""
    single_path_suspect_steps: int = 1000
    """Blocks with a suspect that single paths go on from. Past them, a suspect window's paths are joined."""
    exact_pass_windows: int = 160
    """Effort, in windows' lengths, for screening one window without joining paths of different lengths."""
    joint_pass_windows: int = 1500
    """The same, for all the windows of a loop together."""
    refining_effort: int = 200_000
    """In windows that stay suspect. Past it, a window gets such a pass only if the search opens it."""
    splitting_effort: int = 25_000
    """For screening a loop's windows one by one. What is still suspect is left to the search."""

    # Ranges
    range_windows: int = 12_000
    """Windows of many cases that may wait to be screened together."""
    range_splitting_effort: int = 1_000_000
    """For telling which mispredictions are suspect only because cases were joined, in `harden`."""

    # Placements
    placements: int = 512
    """Checked one by one."""
    endless_placement_effort: int = 500_000
    """If there are more than that, so that the verdict can only be `leak` or `unknown`."""
    all_placements_share: float = 0.5
    """For screening all placements at once."""

    # Concrete runs
    screen_seconds_when_suspect: float = 1.5
    """Of processor time, after its first `seq` suspect. It starts again unless concrete runs find a leak."""
    concrete_share: float = 0.5
    """For all of them."""
    concrete_run_effort: int = 1_000_000_000
    """For the first run."""
    concrete_effort: int = 100_000_000
    """For all the pairs of runs after it. One pair is always tried."""
    concrete_access_effort: int = 1_000_000
    """For which an access is watched, after a secret first reached its address."""
    concrete_guesses: int = 4
    """Public inputs, such as tags, that are taken from the first run's own values."""
    short_run_effort: int = 2000
    """A run this short is searched too, for a plainer witness and a count of what the attacker learns."""
    short_run_leaks: int = 8
    """Unless it shows more leaks than this."""

    # The search
    waiting_windows: int = 2000
    """Mispredicted paths that may wait, before they run ahead of architectural ones."""
    merging_crowd: int = 8
    """Paths that wait at one place, before a search that merges paths starts."""
    merging_head_start: int = 5000
    """Effort that it gets at once. From then on it gets half."""
    merging_restarts: int = 12
    """Its runs from the entry. Each keeps apart the pointers that the one before should not have merged."""
    witness_attempts: int = 3
    """Paths on which one suspect may fail in z3 or in replay."""
    query_seconds: float = 20.0
    """For one call to z3, counted in its own steps."""
    first_query_seconds: float = 1.0
    """The same in a first search. If that is too little and no leak is found, the search starts again."""
    query_terms: int = 3000
    """In one formula. Further terms become free variables."""
    last_replay_seconds: float = 2.0
    """Past the time-out, for witnesses that were found before it."""
    look_ahead_blocks: int = 64
    """Of the correct paths after a misprediction, in which to look for the same access."""

    # The directed search for a leak that a scan expects
    directed_share: float = 0.5
    """For all the leaks expected in one function."""
    directed_runs: int = 120
    """In a row that prove none of them. A long one counts as several."""
    directed_seeds: int = 12
    """Runs on fresh inputs. Each other run changes those of an earlier one."""
    directed_blocks: int = 4_000_000
    """In one run."""
    directed_rounds: int = 2000
    """Of one branch in one run, on conditions that are new and depend on an input."""
    directed_branches: int = 6
    """Mispredicted edges tried for each leak, nearest first."""
    directed_window_blocks: int = 40
    """Run in one window."""
    directed_query_seconds: float = 0.5
    """For one call to z3."""

    # Observation points
    point_query_seconds: float = 60.0
    """For one call to z3 about what the cache holds."""
    point_query_terms: int = 30_000
    """In such a formula."""
    point_witnesses: int = 4
    """Replayed for one pair of paths."""
    quiet_windows: int = 2000
    """Windows with no suspect that are kept, since they may evict a line."""
    unfolded_blocks: int = 600
    """Of all the paths through one window."""
    transient_accesses: int = 4000
    """In all the windows of one formula."""

    # Once a function is known to leak
    fruitless_effort: int = 100_000
    """Since the last new leak. The search, each observation point and the other placements end there."""
    fruitless_range_effort: int = 300_000
    """The same, for speculation at the other values of a range."""
    fruitless_branch_effort: int = 20_000
    """The same, within the windows of one branch."""
    leaking_turn_effort: int = 30_000
    """From one fork to the next. One call of a summary may try many lengths."""
    leaking_restart_effort: int = 6000
    """Charged for starting on another placement, or on another comparison of caches."""
    leaking_query_seconds: float = 1.0
    """For one call to z3."""
    leaking_point_query_seconds: float = 5.0
    """For one about what the cache holds."""
    leaking_query_terms: int = 1000
    """In one formula."""

    # Scanning
    scan_visits: int = 48
    """For each block of a function, on average. Past them, loops are not run again."""
    scan_pointer_targets: int = 24
    """Objects that one pointer may lead to, before it is taken to lead anywhere."""
    scan_tail_calls: int = 3
    """Followed in a row within a window."""
    scan_guards: int = 64
    """Branches before a read, nearest first, that may be its bounds check."""
    scan_followed_depth: int = 2
    """Calls in a row that are followed from a Linux module into other modules and the kernel."""
    scan_followed_instructions: int = 4000
    """Of those other files, for one module."""
    confirm_entries: int = 8
    """Entries that reach a gadget. One with more can be proved, but never cleared."""
    confirm_edges: int = 512
    """The same, for its mispredicted edges."""

    def exhaustive(self) -> "Limits":
        """With none of the limits that hold once a function is known to leak."""
        return replace(
            self,
            fruitless_effort=sys.maxsize,
            fruitless_range_effort=sys.maxsize,
            fruitless_branch_effort=sys.maxsize,
            leaking_turn_effort=sys.maxsize,
            first_query_seconds=self.query_seconds,
            leaking_query_seconds=self.query_seconds,
            leaking_point_query_seconds=self.point_query_seconds,
            leaking_query_terms=self.query_terms,
        )
