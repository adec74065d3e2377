"""What `downwind bench` measures, and how."""
