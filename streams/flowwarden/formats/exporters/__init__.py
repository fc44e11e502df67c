"""The formats that are recognised without a setting, one exporter to a file."""

from flowwarden.formats.exporters import (
    argus,
    aws_vpc,
    cicflowmeter,
    data_sets,
    goflow2,
    nfdump,
    nfstream,
    nprobe,
    own,
    pmacct,
    suricata,
    zeek,
)

_MODULES = (own, goflow2, zeek, suricata, pmacct, nprobe, nfdump, argus, nfstream, cicflowmeter, aws_vpc, data_sets)
BUILT_IN = tuple(format for module in _MODULES for format in module.FORMATS)
