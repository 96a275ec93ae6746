"""Whether an address, or a request, belongs to this machine."""

import ipaddress
import re
from functools import lru_cache

_HOST_HEADER = re.compile(r"(?:\[([^]]*)\]|([^:]*))(?::\d+)?")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@lru_cache(maxsize=64)
def is_local_request(host_header: bytes, client_address: str) -> bool:
    """Whether the request comes from this machine, and was addressed to it by a local name.

    A web page can point its own name at 127.0.0.1, but its requests then carry that name.
    """
    name = _HOST_HEADER.fullmatch(host_header.decode("latin-1"))
    return bool(name and is_loopback(name[1] or name[2] or "") and is_loopback(client_address))
