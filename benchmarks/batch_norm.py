"""How much of a low-shot result is owed to Keras's batch-normalisation constants."""

from functools import partial

from benchmarks.pairs import load_pair, make_parser, publish, spread, trials
from skuq import BaselineClassifier
from skuq.metrics import expected_calibration_error
from skuq.nn import ConvNet


class LaggingStatistics(BaselineClassifier):
    """Keep training's running averages, as Keras does, until asked to measure them again."""

    def _finish_training(self, model, rows):
        self.refresh = partial(super()._finish_training, model, rows)


if __name__ == "__main__":
    args, rows = make_parser(__doc__).parse_args(), []
    keras = partial(ConvNet, momentum=0.01, eps=1e-3)
    for name in "fashion-mnist", "cifar10":
        data = load_pair(name, args)
        X_test, y_test = spread(data.X_test, 1000), spread(data.y_test, 1000)
        for keys, train, seed in trials(data.y, (1, 5, 10), 3):
            model = LaggingStatistics(backbone=keras, standardize=False, random_state=seed)
            model.fit(data.X[train], data.y[train])
            for method in "running averages", "measured again":
                proba = model.predict_proba(X_test)
                scores = {
                    "accuracy": (proba.argmax(axis=1) == y_test).mean(),
                    "max_prob": proba.max(axis=1).mean(),
                    "test_ece": expected_calibration_error(y_test, proba),
                }
                rows.append({"data": name, "method": method} | keys | scores)
                model.refresh()
    publish("batch_norm", rows)
