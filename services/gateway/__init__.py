"""What clients talk to: the API over HTTP and NATS, and the read models behind it."""
