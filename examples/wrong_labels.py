"""Finds wrong labels by their boosted weights. Writes wrong_labels.png and wrong_labels.html."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from stumpwise import AdaBoostClassifier, plot

X, truth = make_moons(1000, noise=0.13, random_state=0)
flipped = np.random.default_rng(0).permutation(1000) < 40
y = truth ^ flipped

model = AdaBoostClassifier(n_estimators=100).fit(X, y)
diagnosis = model.diagnose(X, y)
print(diagnosis)
suspects = diagnosis.suspects
print(
    f"\n{flipped[suspects].sum()} of the {len(suspects)} suspects are among the 40 flipped labels."
)

kept = np.setdiff1d(np.arange(1000), suspects)
mended = AdaBoostClassifier(n_estimators=100).fit(X[kept], y[kept])
new_rows = make_moons(10_000, noise=0.13, random_state=1)
print(f"Accuracy on new rows: {model.score(*new_rows):.1%} with them,", end=" ")
print(f"{mended.score(*new_rows):.1%} without.")

figure, (left, right) = plt.subplots(
    1, 2, figsize=(10, 3.7), width_ratios=[3, 2], layout="constrained"
)
plot.decision_boundary(model, X, y, ax=left)
left.set_title(
    "Rows sized by weight: the wrong labels stand out",
    loc="left",
    fontdict={"weight": "bold", "size": "medium"},
)
plot.weights(model, X, y, ax=right)
figure.savefig("wrong_labels.png", dpi=110)
model.report(X, y, "wrong_labels.html")
