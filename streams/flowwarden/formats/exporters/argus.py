"""Argus, as `ra` prints it and as the CTU data sets' binetflow files hold it: two-way, in frame bytes."""

from flowwarden.formats.declaration import BareRow, declare

_BINETFLOW = "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,sTos,dTos,TotPkts,TotBytes,SrcBytes,SrcPkts"

FORMATS = (
    declare(
        "argus",
        {
            "start": "StartTime",
            "end": "LastTime",
            "duration": "Dur",
            "src_ip": "SrcAddr",
            "src_port": "Sport",
            "dst_ip": "DstAddr",
            "dst_port": "Dport",
            "protocol": "Proto",
            "src_packets": "SrcPkts",
            "src_bytes": "SrcBytes",
            "dst_packets": "DstPkts",
            "dst_bytes": "DstBytes",
            "total_packets": "TotPkts",
            "total_bytes": "TotBytes",
            "tcp_flags": "State",
            "exporter": "SrcId",
        },
        required=("src_ip", "src_bytes", "protocol"),
        byte_layer="frame",
        flag_encoding="letters",
        icmp_ports="argus",
        bare_rows=(
            BareRow(_BINETFLOW, rb"\d{4}/[^,]++,[\d.]++,(?:[^,]*+,){3} *[<>?|who-]++ *,(?:[^,]*+,){8}\d++(?!,\d)"),
        ),
    ),
)
