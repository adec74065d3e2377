"""Durable state: the Store protocol, SQLite, the schema and the value codec."""
