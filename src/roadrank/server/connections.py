"""Which connection a call came on, and whether that connection is still open.

gRPC tells a handler only the peer's address, which a later connection can reuse. Its channelz
service gives each socket an id that is never reused. It is called here directly, and never served.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from grpc_channelz.v1.channelz import ChannelzServicer
from grpc_channelz.v1.channelz_pb2 import GetServerSocketsRequest, GetServersRequest

_PAGE_SIZE = 100  # channelz lists sockets in pages; any size gives the same answer


@dataclass(frozen=True)
class Connection:
    server_id: int
    socket_id: int

    def is_open(self) -> bool:
        sockets = _page_of_sockets(self.server_id, first_id=self.socket_id, count=1)
        return any(socket.socket_id == self.socket_id for socket in sockets)


class _RaisingContext:
    """Stands in for the context of a call, through which channelz reports an unknown id."""

    def set_code(self, code: object) -> None:
        raise LookupError(code)


def connection_of(peer: str) -> Connection | None:
    """The connection from this address, or None if it has closed already."""
    for server in ChannelzServicer.GetServers(GetServersRequest(), _RaisingContext()).server:
        for socket in _sockets(server.ref.server_id):
            if socket.name.endswith(f" {peer}"):
                return Connection(server.ref.server_id, socket.socket_id)
    return None


def _sockets(server_id: int) -> Iterator[Any]:
    page = _page_of_sockets(server_id, first_id=0, count=_PAGE_SIZE)
    while page:
        yield from page
        page = _page_of_sockets(server_id, first_id=page[-1].socket_id + 1, count=_PAGE_SIZE)


def _page_of_sockets(server_id: int, first_id: int, count: int) -> Sequence[Any]:
    request = GetServerSocketsRequest(
        server_id=server_id, start_socket_id=first_id, max_results=count
    )
    try:
        return ChannelzServicer.GetServerSockets(request, _RaisingContext()).socket_ref
    except LookupError:  # that server has stopped
        return []
