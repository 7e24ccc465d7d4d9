"""The names of KLEE's options for its own search, solver, run time and output files."""

_SWITCHES = """
    all-external-warnings allocate-determ allow-seed-extension allow-seed-truncation always-output-seeds
    cex-cache-exp cex-cache-superset cex-cache-try-all check-div-zero check-overshift compress-query-log
    const-array-opt debug-assignment-validating-solver debug-cex-cache-check-binding
    debug-check-for-implied-values debug-compress-instructions debug-dump-stp-queries
    debug-log-incomplete-merge debug-log-merge debug-log-state-merge debug-print-escaping-functions
    debug-validate-solver debug-z3-validate-models disable-inlining disable-internalize disable-verify
    dump-states-on-halt emit-all-errors equality-substitution exit-on-error ignore-solver-failures
    klee-call-optimisation libcxx log-partial-queries-early log-timed-out-queries max-memory-inhibit
    named-seed-matching only-output-states-covering-new only-replay-seeds only-seed optimize output-istats
    output-module output-source output-stats pc-all-const-widths pc-all-widths pc-multibyte-reads
    pc-prefix-width pc-width-as-arg posix-runtime readable-posix-inputs replay-keep-symbolic
    return-null-on-zero-malloc rewrite-equalities silent-klee-assume simplify-sym-indices
    smtlib-human-readable solver-optimize-divides strip-all strip-debug suppress-external-warnings
    track-instruction-time use-batching-search use-branch-cache use-call-paths use-cex-cache
    use-constant-arrays use-construct-hash-stp use-construct-hash-z3 use-fast-cex-solver use-forked-solver
    use-incomplete-merge use-independent-solver use-iterative-deepening-time-search use-merge
    use-visitor-hash verify-each warn-all-external-symbols warnings-only-to-file watchdog write-cov
    write-cvcs write-kqueries write-no-tests write-paths write-smt2s write-sym-paths write-test-info
    zero-seed-extension
"""
_WITH_VALUE = """
    allocate-determ-size allocate-determ-start-address array-value-ratio array-value-symb-ratio
    batch-instructions batch-time debug-crosscheck-core-solver debug-print-instructions
    debug-z3-dump-queries debug-z3-log-api-interaction debug-z3-verbosity env-file exit-on-error-type
    external-calls istats-write-after-instructions istats-write-interval libc make-concrete-symbolic
    max-depth max-forks max-instruction-time max-instructions max-solver-time max-stack-frames
    max-static-cpfork-pct max-static-cpsolve-pct max-static-fork-pct max-static-solve-pct
    max-sym-array-size max-tests metasmt-backend min-query-time-to-log optimize-array output-dir
    redzone-size replay-ktest-dir replay-ktest-file replay-path run-in-dir search seed-dir seed-file
    seed-time smtlib-abbreviation-mode smtlib-display-constants solver-backend stats-commit-after
    stats-write-after-instructions stats-write-interval switch-type uncovered-update-interval
    use-query-log
"""

SWITCHES = frozenset(_SWITCHES.split())
"""Each may also end in `=true` or `=false`."""
WITH_VALUE = frozenset(_WITH_VALUE.split())
