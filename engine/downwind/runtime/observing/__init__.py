"""What the engine tells about itself: metrics, logs, spans, health and the stream of changes."""
