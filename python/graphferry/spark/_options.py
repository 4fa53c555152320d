"""The options of a read or write."""

from collections.abc import Mapping

from .._results import UsageError


class Options:
    """Those that nobody takes belong to the endpoint, which refuses what it does not know."""

    def __init__(self, options: Mapping[str, str]) -> None:
        self._left = {name: value for name, value in options.items() if name not in ("checkpointlocation", "queryname")}

    def text(self, name: str) -> str | None:
        return self._left.pop(name, None)

    def names(self, name: str) -> list[str] | None:
        text = self.text(name)
        return None if text is None else [part.strip() for part in text.split(",") if part.strip()]

    def endpoint(self) -> dict[str, str]:
        url = self.text("path")
        if url is None:
            raise UsageError("there is no endpoint\nhelp: give one URL or path to load(), save() or start()")
        return {**self._left, "url": url}
