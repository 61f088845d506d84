from typing import Any

class Batch:
    def __init__(self, fits: Any) -> None: ...
