"""Features, the MGNN, and the methods around it. Tables in, arrays out; nothing here knows Kafka or Redis."""
