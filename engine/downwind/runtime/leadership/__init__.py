"""Several engines on one store: who leads, how the others reach it, and what a dead leader leaves behind."""
