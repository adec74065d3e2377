import pytest

from simulation import simulate


@pytest.mark.parametrize("first_seed", range(0, 600, 100))
def test_the_core_is_safe_and_makes_progress(first_seed):
    for seed in range(first_seed, first_seed + 100):
        try:
            simulate(seed)
        except Exception as error:
            error.add_note(f"Replay it with: python tests/simulation.py {seed} {seed}")
            raise
