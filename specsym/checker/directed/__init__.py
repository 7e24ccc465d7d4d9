"""Looks for the leaks that a scan expects. It can prove a leak, and never its absence.

The function runs on concrete inputs, with terms beside the values. Where a run misses a gadget, the terms
say which input to change for the next.
"""
