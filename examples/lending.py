"""From made-up loans to a monotonic model, a scorecard, decisions by cost, and their reasons.

Writes lending.html.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.model_selection import train_test_split

from stumpwise import AdaBoostClassifier

loans = pd.read_csv(Path(__file__).with_name("loans.csv"))
loans["savings"] = pd.Categorical(loans["savings"], ["nil", "low", "medium", "high"], ordered=True)
X, X_new, y, y_new = train_test_split(
    loans.drop(columns="defaulted"), loans["defaulted"], random_state=0
)

# Refusing a good loan loses 1, and granting one that defaults loses 5.
costs = np.array([[0, 1], [5, 0]])
risk = {"income": -1, "debt_ratio": 1, "late_payments": 1, "years_employed": -1, "savings": -1}
model = AdaBoostClassifier(
    algorithm="real",
    n_estimators=100,
    learning_rate=0.3,
    min_samples_leaf=50,
    monotonic_cst=risk,
    cost_matrix=costs,
).fit(X, y)

card = model.scorecard(X=X, max_lines=25, min_share=0.05)
print(pd.DataFrame(card).to_string(index=False))
print(f"Grant a loan above {card.cutoff:.0f} points.\n")

model_auc = roc_auc_score(y_new, model.predict_proba(X_new)[:, 1])
card_auc = roc_auc_score(y_new, -card.score(X_new))
print(f"AUC on new loans: {model_auc:.3f} for the model, and {card_auc:.3f} for the card.")

likeliest = model.classes_[model.predict_proba(X_new).argmax(axis=1)]
cost, cost_of_likeliest = (
    (confusion_matrix(y_new, decisions, normalize="all") * costs).sum()
    for decisions in (model.predict(X_new), likeliest)
)
print(f"Mean cost: {cost:.3f}, and {cost_of_likeliest:.3f} by the likeliest class.\n")

refused = X_new[model.predict(X_new) == "yes"].head(3)
for number, reasons in zip(refused.index, model.reasons(refused), strict=True):
    print(f"Loan {number} is refused for", ", ".join(f"{name} ({by:+.2f})" for name, by in reasons))

model.report(X, y, "lending.html", eval_set=(X_new, y_new))
