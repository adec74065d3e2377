"""What an operator can ask of an engine. Python, the CLI, the REST API and the web UI all ask these.

Every answer is plain data, shows only what is committed, and has its secrets masked.
"""
