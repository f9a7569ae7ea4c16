"""A generated table to try things on: subscribers, and whether each one left."""

from typing import Any

import numpy as np

RESPONSE, IDENTIFIER = "churned", "customer"
PLANS = {"monthly": 0.9, "yearly": -0.5, "two-year": -1.4}
PAYMENTS = {"card": -0.2, "direct debit": -0.4, "invoice": 0.5, "": 0.2}
N_REGIONS = 24


def churn_table(n_rows: int = 5000, seed: int = 0) -> dict[str, Any]:
    """Numbers, categories, gaps and an interaction: new subscribers mind the price most."""
    rng = np.random.default_rng(seed)
    plan = rng.choice(len(PLANS), n_rows, p=[0.55, 0.3, 0.15])
    payment = rng.choice(len(PAYMENTS), n_rows, p=[0.45, 0.3, 0.2, 0.05])
    region = rng.integers(N_REGIONS, size=n_rows)
    months = np.ceil(rng.gamma(1.4, 16, n_rows)).astype(np.int64)
    fee = rng.lognormal(3.6, 0.35, n_rows).round(2)
    calls = rng.poisson(1.2, n_rows)
    hours = rng.gamma(3, 6, n_rows).round(1)
    age = rng.normal(44, 14, n_rows).clip(18, 90).round()
    log_odds = (
        np.take(list(PLANS.values()), plan)
        + np.take(list(PAYMENTS.values()), payment)
        + 0.6 * np.sin(region * 2.4)
        + (fee - 38) / 9 * np.exp(-months / 18)
        + 0.9 * np.maximum(calls - 1, 0)
        - 1.5 * np.log(hours / 15 + 0.2)
        - 0.7 * np.log(months / 12)
        - 1.4
    )
    leaves = rng.random(n_rows) < 1 / (1 + np.exp(-log_odds))
    return {
        IDENTIFIER: np.char.mod("C%06d", np.arange(1, n_rows + 1)),
        "plan": np.take(list(PLANS), plan),
        "payment": np.take(list(PAYMENTS), payment),
        "region": np.char.mod("region %02d", region + 1),
        "months": months,
        "monthly_fee": fee,
        "support_calls": calls,
        "hours_used": np.where(rng.random(n_rows) < 0.08, np.nan, hours),
        "age": np.where(rng.random(n_rows) < 0.15, np.nan, age),
        RESPONSE: np.where(leaves, "yes", "no"),
    }
