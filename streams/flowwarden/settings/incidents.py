"""How flows become incidents, and which networks are the site's own."""

from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated

from pydantic import Field, PlainValidator

from flowwarden.settings.section import Listed, Section

# Unlike pydantic's own network type, this says what is wrong with the text.
Cidr = Annotated[IPv4Network | IPv6Network, PlainValidator(lambda value: ip_network(str(value), strict=False))]

PRIVATE = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 169.254.0.0/16 127.0.0.0/8 fc00::/7 fe80::/10 ::1/128"


class NetworkSettings(Section):
    home_networks: Listed[Cidr] = Field(
        tuple(map(ip_network, PRIVATE.split())),
        description="The site's own networks, in CIDR form. They set network.direction and an incident's severity.",
    )


class DetectionSettings(NetworkSettings):
    sites: Listed[Annotated[str, Field(pattern=r"^(\*|.+=.+)$")]] = Field(
        (),
        description="Keeps sites with overlapping addresses apart in incidents: EXPORTER=SITE for each exporter, "
        "or * to make every other exporter a site of its own.",
    )
    incident_evidence: int = Field(
        200_000,
        ge=100,
        description="Failed attempts and sampled successes that wait for enough evidence, at about 400 bytes each. "
        "More reaches further back for slow scans, beacons and late flows.",
    )

    @property
    def site_of_exporter(self) -> dict[str, str]:
        return dict(entry.split("=", 1) for entry in self.sites if entry != "*")


class IncidentSettings(DetectionSettings):
    incidents: bool = Field(True, description="Group flows into incidents in the worker.")
    incident_quiet: float = Field(900, gt=0, description="Seconds without a flow after which an incident closes.")
