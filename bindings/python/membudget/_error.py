"""The one exception."""


class Error(Exception):
    """A call failed. `kind` is the C status's name in lower case, such as "no_device"."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind

    def __str__(self) -> str:
        return str(self.args[1])
