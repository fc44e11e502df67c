#!/bin/sh
# goflow2 v2: collects NetFlow, IPFIX and sFlow, and writes each flow to Kafka. Further arguments go to goflow2.
# FORMAT=bin is protobuf: a tenth of the size of FORMAT=json, and quicker to read.
exec goflow2 \
    -listen "${LISTEN:-netflow://:2055,sflow://:6343}" \
    -addr "${METRICS:-127.0.0.1:8080}" \
    -format "${FORMAT:-bin}" \
    -transport kafka \
    -transport.kafka.brokers "${FLOWWARDEN_KAFKA:-localhost:9092}" \
    -transport.kafka.topic "${TOPIC:-flows}" \
    -transport.kafka.compression lz4 \
    -transport.kafka.flushfreq 100ms \
    "$@"
