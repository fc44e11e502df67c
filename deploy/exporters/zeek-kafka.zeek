# Sends Zeek's conn log to Kafka. Run `zkg install seisollc/zeek-kafka`, then @load this file from local.zeek.
@load packages/zeek-kafka

redef Kafka::logs_to_send = set(Conn::LOG);
redef Kafka::topic_name = "flows";
redef Kafka::kafka_conf = table(["metadata.broker.list"] = "localhost:9092");
