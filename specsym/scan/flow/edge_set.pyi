class EdgeSet:
    def add(self, maker: int, user: int) -> bool:
        """Whether it is new."""
    def has(self, maker: int, user: int) -> bool: ...
