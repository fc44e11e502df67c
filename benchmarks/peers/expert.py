"""The expert loop: confluent-kafka and one msgspec call a batch. No validation, dead letters, incidents or metrics."""

import gc

from confluent_kafka import Consumer, Message, Producer
from pipeline import ALERTS, BATCH, CONSUMER, FLOWS, GROUP, KAFKA, alerts_for

consumer = Consumer({"bootstrap.servers": KAFKA, "group.id": GROUP, "auto.offset.reset": "earliest", **CONSUMER})
producer = Producer({"bootstrap.servers": KAFKA})
consumer.subscribe([FLOWS])
gc.disable()
while True:
    if messages := consumer.consume(BATCH, 0.05):
        values = list(map(Message.value, messages))
        for alert in alerts_for(values, lambda row, of=messages: (of[row].partition(), of[row].offset())):
            producer.produce(ALERTS, alert)
        producer.poll(0)
