"""What the command line chose, and what the sections share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import attrs

from benchmarks.peers import Peer, PeerMissingError
from benchmarks.workloads import Workload

AnyPeer = TypeVar("AnyPeer", bound=Peer)


@attrs.frozen
class Settings:
    """`scale` multiplies every problem's size. `peers` names those that may take part."""

    workloads: list[Workload]
    widths: list[int]
    peers: list[str]
    repeats: int
    scale: float
    progress: Callable[[str], None]
    versions: dict[str, str] = attrs.Factory(dict)

    @property
    def turns(self) -> int:
        """For runs of a few milliseconds or less, whose ratios noise would otherwise decide."""
        return 4 * self.repeats

    def start(self, kind: type[AnyPeer], *options: str) -> AnyPeer | None:
        """A peer, if it is chosen and installed. `versions` gets its version, or why not."""
        if kind.name.lower() not in self.peers:
            return None
        try:
            peer = kind(*options)  # type: ignore[arg-type]
        except PeerMissingError as error:
            self.versions[kind.name] = str(error)
            return None
        self.versions[kind.name] = peer.version
        return peer
