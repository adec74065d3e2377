"""The state machine: events go in, changes come out. No I/O, clock or event loop."""
