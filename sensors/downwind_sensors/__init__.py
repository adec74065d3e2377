"""Sensors: tasks that wait for something without holding a slot or a thread."""
