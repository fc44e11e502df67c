"""The Faust worker: a thin adapter between Kafka and the stages that files go through too."""
