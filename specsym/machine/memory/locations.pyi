from typing import Final

MOST_REGISTERS: Final[int]

class Locations: ...
