"""Builds the result of one comparison, for tests of what is made from verdicts."""

from effortgate.gates.verdict.evidence import Work
from effortgate.gates.verdict.results import CellResult


def cell(treatment, verdict, control="high", category="code", cost=0.5, **work):
    work = {"harness": "claude-code", "model": "claude-sonnet-4-6", "place": f"for {category}"} | work
    return CellResult(
        work=Work(categories=(category,), **work),
        model=work["model"],
        category=category,
        control=control,
        treatment=treatment,
        n_control=50,
        n_treatment=50,
        verdict=verdict,
        cost_control=1.0,
        cost_treatment=cost,
    )
