"""Creates runs when they are due, and holds back tasks that must wait for earlier runs."""
