"""Durable state: the Store protocol, SQLite, the schema, the value codec and backups."""
