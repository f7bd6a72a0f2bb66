"""What the server refuses."""

from dataclasses import dataclass

import grpc


@dataclass(frozen=True)
class Limits:
    """All were set by judgement, to bound memory while staying far above real use.

    For scale, all of SensoDat is 36,000 tests and 110 MB as one stream.
    """

    tests_per_stream: int = 500_000
    id_bytes: int = 1024
    message_bytes: int = 16 * 2**20  # room for a road of the most points that are usable
    stream_bytes: int = 2 * 2**30
    open_streams: int = 1024
    open_streams_per_connection: int = 128  # so that one client cannot take them all
    idle_s: float = 120.0
    # For the histories that are kept, all together; and as much again for those being sent.
    history_bytes: int = 2**30
    clients_with_history: int = 4096
    # For the calls that wait for the shadow; and as much again for the histories that it keeps.
    shadow_bytes: int = 128 * 2**20
    shadow_s: float = 300.0  # for one batch of calls, after which its process is replaced


class Refusal(Exception):
    """Ends a call with a gRPC status."""

    def __init__(
        self, message: str, code: grpc.StatusCode = grpc.StatusCode.RESOURCE_EXHAUSTED
    ) -> None:
        super().__init__(message)
        self.code = code
