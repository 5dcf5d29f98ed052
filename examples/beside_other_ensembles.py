"""AdaBoost beside a random forest and gradient boosting, on clean and on noisy labels."""

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier

from stumpwise import AdaBoostClassifier

X, y = make_classification(12_000, 10, n_informative=6, flip_y=0, random_state=0)
X, X_test, y, y_test = X[:2000], X[2000:], y[:2000], y[2000:]
noisy = y ^ (np.random.default_rng(0).random(len(y)) < 0.15)

models = {
    "AdaBoost": AdaBoostClassifier(n_estimators=200, max_depth=5),
    "AdaBoost, weight_bounds=(0, 2)": AdaBoostClassifier(
        n_estimators=200, max_depth=5, weight_bounds=(0, 2)
    ),
    "Random forest": RandomForestClassifier(random_state=0),
    "Gradient boosting": GradientBoostingClassifier(max_depth=5, random_state=0),
}
print(f"{'Error on clean held-out rows':<32}  clean  15% wrong labels")
for name, model in models.items():
    clean, wrong = (1 - model.fit(X, labels).score(X_test, y_test) for labels in (y, noisy))
    print(f"{name:<32}{clean:>7.1%}{wrong:>18.1%}")
