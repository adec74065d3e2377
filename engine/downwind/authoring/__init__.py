"""DAGs as people write them, how they compile to Plans, and how one job calls into their code."""
