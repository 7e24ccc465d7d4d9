"""The exact stage: symbolic execution of two runs."""
