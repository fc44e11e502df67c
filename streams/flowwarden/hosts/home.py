"""Works out which public networks are the site's own.

A site's sensors see only flows that have an end at the site. So among the conversations that have no end in a known
home network, the site's networks are the few that take part in nearly all, each with many different others.
"""

import numpy as np
import polars as pl

from flowwarden.flow.addresses import address_of, smallest_network
from flowwarden.flow.networks import Network, NetworkSet
from flowwarden.hosts.frames import Arrays
from flowwarden.hosts.keys import block_of, host_key, mix, network_key
from flowwarden.hosts.storage import Records, joined

LINK = np.dtype([(f"{end}_{half}", "<u8") for end in ("client", "server") for half in ("high", "low")])
SAMPLED_LINKS = 4096
# A network is the site's own if it talks with this many other /24s that no network chosen before it does, and has
# this share of the links.
MIN_PEER_NETWORKS, MIN_SHARE = 10, 0.02
MAX_NETWORKS = 64
# One address is taken alone. Several are taken with the rest of their /24, or in IPv6 their /64.
_SMALLEST_PREFIX = {4: 24, 6: 64}


def links_of(channels: pl.DataFrame, known: NetworkSet) -> Records:
    """The pairs of hosts that exchanged data, where neither is in a `known` network. Forged sources never do."""
    columns = Arrays(channels)
    places = np.flatnonzero(columns["answered"])
    for end in ("client", "server"):
        places = places[~known.holds_numbers(columns[f"{end}_high"][places], columns[f"{end}_low"][places])]
    links = np.empty(len(places), LINK)
    for name in LINK.names or ():
        links[name] = columns[name][places]
    return links


def sampled(*parts: Records) -> Records:
    """Those with the lowest keys, so the sample is the same however the links were divided or ordered."""
    links = joined([np.empty(0, LINK), *parts])
    keys = mix(
        host_key(0, links["client_high"], links["client_low"]), host_key(0, links["server_high"], links["server_low"])
    )
    return links.take(np.unique(keys, return_index=True)[1][:SAMPLED_LINKS])


def infer_home(links: Records) -> list[Network]:
    """A greedy cover of the links by /16s (in IPv6, /32s), each narrowed to the addresses that were seen."""
    sides = [_ends(links, own, other) for own, other in (("client", "server"), ("server", "client"))]
    ends = pl.concat(sides).filter(pl.col("block") != pl.col("other_block"))
    networks: list[Network] = []
    while ends.height and len(networks) < MAX_NETWORKS:
        blocks = ends.group_by("block").agg(peers=pl.col("other_network").n_unique(), links=pl.len())
        block, peers, count = blocks.sort("peers", "links", "block").row(-1)
        if peers < MIN_PEER_NETWORKS or count < MIN_SHARE * len(links):
            break
        seen = ends.filter(pl.col("block") == block).select("high", "low").sort("high", "low")
        network = smallest_network(address_of(*seen.row(0)), address_of(*seen.row(-1)))
        if network.num_addresses > 1:
            network = network.supernet(new_prefix=min(network.prefixlen, _SMALLEST_PREFIX[network.version]))
        networks.append(network)
        ends = ends.filter(pl.col("block") != block, pl.col("other_block") != block)
    return sorted(networks, key=lambda network: (network.version, int(network.network_address)))


def _ends(links: Records, own: str, other: str) -> pl.DataFrame:
    def block(end: str) -> np.ndarray:
        return block_of(links[f"{end}_high"], links[f"{end}_low"])

    return pl.DataFrame(
        {
            "high": links[f"{own}_high"].copy(),
            "low": links[f"{own}_low"].copy(),
            "block": block(own),
            "other_block": block(other),
            "other_network": network_key(0, links[f"{other}_high"], links[f"{other}_low"]),
        }
    )
