"""The asyncio shell around the core: it commits each batch of changes, and then acts on it."""
