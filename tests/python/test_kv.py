import inspect

import membudget
from common import GIB, LLAMA, MIB, c_fields, differing_fields


def test_the_answer_has_the_headers_fields():
    assert differing_fields(membudget.KvPlan, "mb_kv_plan") == set()


def test_kv_budget_takes_the_headers_fields():
    missing = c_fields("mb_kv_query") - set(inspect.signature(membudget.kv_budget).parameters)
    assert missing == {"fraction_ppm", "run_count", "run_stride"}


def test_graphs_are_counted_once():
    sizes = {"free": 164.08, "weights": 58.44, "activations": 4.88, "graphs_estimate": 57.45, "graphs_measured": 63.99}
    plan = membudget.kv_budget(reserve_bytes=150 * MIB, **{f"{key}_bytes": int(sizes[key] * GIB) for key in sizes})
    assert (round(plan.kv_bytes / GIB, 2), plan.needed_bytes) == (36.62, None) and plan.fits is True


def test_a_fraction_and_resident_costs_are_passed_on():
    costs = {"weights_bytes": 16 * GIB, "resident": ["weights"], "fraction": 0.75, "fraction_of": "total"}
    plan = membudget.kv_budget(free_bytes=8 * GIB, total_bytes=24 * GIB, runs=[LLAMA], layout="vllm", **costs)
    assert (plan.kv_bytes, plan.blocks) == (2 * GIB, 1024)
