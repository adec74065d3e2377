"""Every decision that Airflow's scheduler was recorded making, through the real core."""

import json
from pathlib import Path

import pytest

from downwind.core.graph import Graph
from downwind.core.machine import Machine
from downwind.core.outcomes import Failed, Skipped, Succeeded
from downwind.core.plan import Plan, TaskSpec
from downwind.core.records import RunInfo
from downwind.core.states import TriggerRule

RECORDED = json.loads((Path(__file__).parents[1] / "conformance" / "trigger_rules.json").read_text())
OUTCOMES = {"success": Succeeded(), "failed": Failed("no"), "skipped": Skipped()}
DECISIONS = {"running": "run", "none": "wait", "skipped": "skipped", "upstream_failed": "upstream_failed"}


def decide(rule, others, setups=(), **child):
    """What happens to a task whose parents all reach these states before it is judged."""
    parents = [(state, False) for state in others] + [(state, True) for state in setups]
    tasks, endings = [], {}
    for number, (state, is_setup) in enumerate(parents):
        if state == "upstream_failed":
            tasks.append(TaskSpec(task_id=f"cause{number}", downstream=(f"parent{number}",)))
            endings[f"cause{number}"] = OUTCOMES["failed"]
        elif state != "unfinished":
            endings[f"parent{number}"] = OUTCOMES[state]
        tasks.append(TaskSpec(task_id=f"parent{number}", downstream=("child",), is_setup=is_setup))
    tasks.append(TaskSpec(task_id="child", trigger_rule=TriggerRule(rule), **child))

    machine = Machine({})
    machine.dispatcher.set_executor("loop", 100)
    machine.register(Graph(Plan(dag_id="dag", tasks=tuple(tasks)), "version"))
    run = machine.create_run(RunInfo(1, "dag", "run", 1.0, 1.0))
    machine.step(1.0)
    for task_id, outcome in sorted(endings.items()):  # causes first, so that they are judged first
        machine.body_returned(run.instance(task_id), outcome, 2.0)
    machine.step(2.0)
    decision = DECISIONS[run.instance("child").state]
    machine.close()
    return decision


def test_every_rule_was_recorded():
    assert set(RECORDED["rules"]) == set(TriggerRule)


@pytest.mark.parametrize("rule", RECORDED["rules"])
def test_rule_decides_as_airflow_does(rule):
    rows = RECORDED["rules"][rule]
    assert [{**row, "outcome": decide(rule, row["upstream"])} for row in rows] == rows


def test_teardown_decides_as_airflow_does():
    rule, rows = TriggerRule.ALL_DONE_SETUP_SUCCESS, RECORDED["teardown"]
    assert [
        {**row, "outcome": decide(rule, row["others"], row["setups"], is_teardown=True)} for row in rows
    ] == rows
