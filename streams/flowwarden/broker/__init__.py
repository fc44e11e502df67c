"""Kafka and Redis as flowwarden uses them: clients, topics, and writing with acknowledgement."""
