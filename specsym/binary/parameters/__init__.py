"""Where a function's parameters arrive: by its calling convention, held against what DWARF says."""
