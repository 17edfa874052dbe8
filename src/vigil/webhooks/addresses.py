"""Decides which addresses VIGIL may reach. It has a table, since `is_global` varies by version."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

LOOPBACK = (ip_network("127.0.0.0/8"), ip_network("::1/128"))

_GLOBAL_UNICAST = ip_network("2000::/3")
_NOT_PUBLIC = [
    (ip_network(network), kind)
    for kind, networks in {
        "loopback": "127.0.0.0/8 ::1/128",
        "private": "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 fc00::/7",
        "link-local": "169.254.0.0/16 fe80::/10",
        "multicast": "224.0.0.0/4 ff00::/8",
        "documentation": "192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 2001:db8::/32 3fff::/20",
        "reserved": "0.0.0.0/8 192.0.0.0/24 192.88.99.0/24 198.18.0.0/15 240.0.0.0/4 "
        "2001::/23 2002::/16",
        # Azure serves instance configuration from an address in public space.
        "cloud-internal": "168.63.129.16/32",
    }.items()
    for network in networks.split()
]


def objection(address: Address, allowed: Sequence[Network], *, tls: bool) -> str | None:
    """Returns why this connection is refused, or None if it may be made."""
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    if any(address in network for network in allowed):
        return None
    kind = _kind(address)
    if kind == "public" and tls:
        return None
    remedy = f"start the server with --allow-network {address}/{address.max_prefixlen}"
    if kind == "public":
        return f"plain http to {address} is refused; use https, or {remedy}"
    return f"{address} is a {kind} address; to allow it, {remedy}"


def _kind(address: Address) -> str:
    for network, kind in _NOT_PUBLIC:
        if address in network:
            return kind
    return "public" if address.version == 4 or address in _GLOBAL_UNICAST else "reserved"
