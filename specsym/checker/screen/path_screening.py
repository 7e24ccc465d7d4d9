"""The stage for single paths. It notes where they know less than joined paths would."""

from typing import Final

from specsym.checker.screen.screening import Screening
from specsym.machine.blocks import Site
from specsym.machine.stages.interface import Stray
from specsym.machine.stages.suspects import Concern, Suspect
from specsym.machine.state import State
from specsym.machine.values.abstract import AbstractValue
from specsym.machine.values.terms import Value
from specsym.model.findings import Channel

IMPRECISE: Final = Suspect(0, True, Concern.READ)
"""Met at a store, or a public stray read, whose address varies. Single paths keep no terms for indices."""


class PathScreening(Screening):
    def accessed(self, state: State, site: Site, address: Value, where: AbstractValue) -> None:
        super().accessed(state, site, address, where)
        # After a store to a secret place anything may be secret, and paths have little in common.
        if site.channel is Channel.STORE:
            self.met.add(IMPRECISE)

    def excused(self, state: State, stray: Stray) -> Value:
        if not stray.where.secret:
            self.met.add(IMPRECISE)
        return super().excused(state, stray)
