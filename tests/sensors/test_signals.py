import asyncio
from datetime import timedelta
from decimal import Decimal

import pytest

from downwind import DAG, Conflict, InvalidInput, NotFound, UnstorableValue, task
from downwind_sensors import ApprovalSensor, SignalSensor
from support import results, states


def orders(**options):
    with DAG("orders") as dag:
        paid = SignalSensor(task_id="paid", **{"key": "paid:{{ run_id }}", **options})

        @task
        async def ship(payment):
            return payment

        ship(paid.output)
    return dag


@pytest.mark.parametrize("timeout", [0, 3600])
async def test_a_signal_is_kept_for_waits_that_start_later(virtual_engine, timeout):
    engine = await virtual_engine(orders(timeout=timeout))
    await engine.signal("paid:7", {"amount": Decimal("1.5")})
    await engine.crash()
    run = await engine.trigger("orders", run_id="7")
    assert await run.result("ship") == {"amount": Decimal("1.5")}


async def test_one_signal_wakes_all_that_wait_on_its_key_and_no_others(virtual_engine):
    engine = await virtual_engine(orders(key="{{ params.key }}"))
    runs = [await engine.trigger("orders", {"key": key}) for key in "aaab"]
    await engine.crash()
    await runs[0].cancel()
    await engine.signal("a")
    await engine.settle()
    assert [(await run.report()).state for run in runs] == ["failed", "success", "success", "running"]
    [waiting] = await engine.waits("orders", kind="signal")
    assert (waiting.run_id, waiting.description) == (runs[3].run_id, "the signal 'b'")
    assert await engine.waits(kind="time") == []


async def test_a_key_is_set_once_however_the_calls_race(start):
    engine = await start()

    async def send(key, payload, turns):
        for _ in range(turns):
            await asyncio.sleep(0)
        await engine.signal(key, payload)

    for key in map(str, range(20)):
        calls = [send(key, number, number * int(key)) for number in range(10)]
        outcomes = await asyncio.gather(*calls, return_exceptions=True)
        assert [type(outcome) for outcome in outcomes] == [type(None)] + [Conflict] * 9
        await engine.signal(key, 0)


async def test_no_signal_is_lost_to_a_race_with_the_start_of_its_wait(start):
    engine = await start(orders())

    async def order(number):
        run = await engine.trigger("orders", run_id=str(number))
        for _ in range(number):
            await asyncio.sleep(0)
        await engine.signal(f"paid:{number}", number)
        return await run.result("ship")

    assert await asyncio.gather(*map(order, range(300))) == list(range(300))


async def test_a_deadline_is_kept_across_a_crash(virtual_engine):
    engine = await virtual_engine(orders(timeout=600, soft_fail=True))
    run = await engine.trigger("orders")
    await engine.crash(down_for=300)
    report = await engine.finish(run)
    assert states(report) == {"paid": "skipped", "ship": "skipped"}
    assert report.ended - report.started == timedelta(seconds=600)


async def test_a_signal_is_taken_while_the_dag_has_no_code(virtual_engine):
    engine = await virtual_engine(orders())
    run = await engine.trigger("orders", run_id="7")
    await engine.restart(dags=[])
    await engine.signal("paid:7", 12)
    await engine.restart(dags=[orders()])
    assert await run.result("ship") == 12


async def test_a_payload_can_be_mapped_over_and_split_into_outputs(virtual_engine):
    with DAG("d") as dag:
        task(lambda x: x + 1, task_id="each").expand(x=SignalSensor(task_id="items", key="items").output)
        SignalSensor(task_id="split", key="split", multiple_outputs=True)
    engine = await virtual_engine(dag)
    run = await engine.trigger(dag)
    await engine.signal("items", [1, 2])
    await engine.signal("split", {"a": 1})
    assert (await run.result("each"), await run.result("split", key="a")) == ([2, 3], 1)


async def test_a_task_can_send_a_signal(virtual_engine):
    with orders() as dag:

        @task
        async def pay(engine, run_id):
            await engine.signal(f"paid:{run_id}", "by card")

        pay()
    assert results(await (await virtual_engine(dag)).run(dag))["ship"] == "by card"


async def test_bad_keys_and_payloads_are_refused(virtual_engine):
    engine = await virtual_engine(orders(key="{{ params.key }}"))
    for key in ("", "a\0b", "k" * 251, 7):
        with pytest.raises(InvalidInput, match="key"):
            await engine.signal(key)
    with pytest.raises(UnstorableValue):
        await engine.signal("key", object())
    assert "cannot be printed" in (await engine.run("orders", {"key": "a\ud800"})).tasks[0].error


def release(**options):
    with DAG("release") as dag:
        ApprovalSensor(task_id="ok", prompt="Ship {{ run_id }}?", retries=2, **options)
    return dag


async def test_an_approval_records_its_author_and_a_clear_asks_again(virtual_engine):
    engine = await virtual_engine(release())
    run = await engine.trigger("release", run_id="v2")
    await engine.crash()
    assert [wait.description for wait in await engine.waits(kind="approval")] == ["approval: Ship v2?"]
    await run.approve("ok", by="on-call", comment="Go")
    assert await run.result("ok") == {"approved": True, "by": "on-call", "comment": "Go", "at": engine.now}
    with pytest.raises(Conflict, match="clear it"):
        await run.reject("ok", by="auditor")
    await run.clear("ok")
    await engine.settle()
    assert states(await run.report()) == {"ok": "deferred"}


@pytest.mark.parametrize(("soft_fail", "state"), [(False, "failed"), (True, "skipped")])
async def test_a_rejection_is_final_and_recorded(virtual_engine, soft_fail, state):
    engine = await virtual_engine(release(soft_fail=soft_fail))
    run = await engine.trigger("release")
    await engine.settle()
    with pytest.raises(NotFound):
        await run.approve("okay", by="auditor")
    with pytest.raises(InvalidInput):
        await run.approve("ok", by="")
    await run.reject("ok", by="auditor")
    [answered] = (await run.wait()).tasks
    assert (answered.state, answered.tries, answered.xcoms["approval"]["by"]) == (state, 1, "auditor")


async def test_a_key_that_looks_like_a_number_stays_text_under_native_rendering(virtual_engine):
    with DAG("d", render_template_as_native_obj=True) as dag:
        SignalSensor(task_id="s", key="{{ run_id }}", timeout=1)
    engine = await virtual_engine(dag)
    await engine.signal("7")
    assert (await engine.run(dag, run_id="7")).state == "success"
