"""The page on a finished audit, for someone else to sign."""

from typing import Any

import numpy as np

import skuq
from skuq.audit.bound import UNCLEAR
from skuq.audit.rounds import Audit
from skuq.report.pages import render


def verdict(audit: Audit) -> str:
    """Say in two sentences what an audit has shown."""
    n_rows, n_unseen = len(audit.accept), audit.accept.sum()
    if not n_unseen:
        return f"A person saw all {n_rows:,} rows, so no label rests on the model."
    return (
        f"A person saw {n_rows - n_unseen:,} of the {n_rows:,} rows. Of the other {n_unseen:,} "
        f"labels, at most {round(audit.error_bound * n_unseen):,} ({audit.error_bound:.1%}) are "
        f"wrong, at {100 * audit.confidence_level:g}% confidence."
    )


def audit_page(audit: Audit, **about: Any) -> str:
    """Return the page. ``about`` names the data, the settings and the checksum of the labels."""
    ledger = audit._ledger
    has_a_guess, is_drawn = ledger.labels >= 0, ledger.drawn
    is_wrong = has_a_guess & (ledger.answers != ledger.labels)
    kinds = {
        "Drawn at random, as checks": is_drawn,
        "Chosen because the model was in doubt": ~is_drawn & (ledger.rounds > 0) & has_a_guess,
        "Asked about before there was a model": (ledger.rounds > 0) & ~has_a_guess,
        "Labelled already, or copies of other rows": (ledger.rounds == 0) & ~audit.accept,
    }
    checked = [
        (kind, rows.sum(), is_wrong[rows].sum() if has_a_guess[rows].all() else None)
        for kind, rows in kinds.items()
        if rows.any()
    ]
    return render(
        "skuq.report",
        "audit.html",
        **about,
        audit=audit,
        verdict=verdict(audit),
        checked=checked,
        classes=audit.count_classes().sort_values("forecast", ascending=False, kind="stable"),
        n_unclear=np.sum(ledger.answers == UNCLEAR),
        n_rounds=ledger.n_rounds,
        n_restarts=ledger.n_restarts,
        version=skuq.__version__,
    )
