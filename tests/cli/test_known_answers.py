"""``skuq predict`` on a file in which some of the targets are filled in."""

import numpy as np
import pandas as pd

X = np.random.default_rng(0).normal(size=(120, 2)) + 8 * (np.arange(120) % 2)[:, None]
TABLE = pd.DataFrame(X, columns=["a", "b"])


def test_known_labels_are_counted_against_the_model(run):
    table = TABLE.assign(kind=["low", "high"] * 60)
    table.to_csv("old.csv", index=False)
    run("fit old.csv --target kind --out model")
    known = ["LOW", "high", "low", "high", "low", "high", "high", "other", "?", *[""] * 111]
    table.assign(kind=known).to_csv("new.csv", index=False)
    output, accept = run("predict model new.csv"), pd.read_csv("predictions.csv")["accept"]
    # Clopper and Pearson's interval for 6 of 8 is 0.349 to 0.968.
    assert "8 row(s) have 'kind' filled in, and the model is right on 6: 75%" in output
    assert "35% to 97%" in output
    assert f"accepts {accept[:8].sum()} of them, and {accept[6:8].sum()} of those" in output
    TABLE.assign(seen=known).to_csv("new.csv", index=False)
    assert "filled in" not in run("predict model new.csv")
    assert "right on 6" in run("predict model new.csv --target seen")


def test_known_numbers_are_compared_with_the_intervals(run):
    TABLE.assign(y=X.sum(axis=1) + np.sin(np.arange(120))).to_csv("old.csv", index=False)
    run("fit old.csv --target y --out model")
    truth = X.sum(axis=1)[:4] + np.array([0, 0, 0, 100])
    TABLE.assign(y=pd.Series(truth)).to_csv("new.csv", index=False)
    output, found = run("predict model new.csv"), pd.read_csv("predictions.csv")[:4]
    assert f"off by {(found['prediction'] - truth).abs().mean():.3g} on average, and 75%" in output
    TABLE.assign(y="much").to_csv("new.csv", index=False)
    assert "not compared with 'y'" in run("predict model new.csv")
