from flowwarden.kafka.topics import Topic, ensure_topics
from flowwarden.kafka.writer import BULK_MESSAGES, AdaptiveWriter


def test_few_and_many_messages_arrive_once_and_in_order(deployment):
    topic = f"{deployment.settings.group}-written"
    ensure_topics(deployment.settings, [Topic(topic, 1)])
    writer, sent = AdaptiveWriter(deployment.settings, topic), []
    for count in (3, BULK_MESSAGES, 1, 3 * BULK_MESSAGES):
        writer.send(values := [b"%0500d" % number for number in range(len(sent), len(sent) + count)])
        sent += values
    for part in writer.writers:
        part.flush()
    assert [message.value() for message in deployment.messages(topic)] == sent
