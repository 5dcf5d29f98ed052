"""Prints a seeded table of every kind of column, with gaps, and three targets, as CSV."""

import random
from datetime import date, timedelta

rng = random.Random(0)
print("size,count,town,member,joined,two,three,amount")
for _ in range(600):
    size, count, member = rng.gauss(0, 1), rng.randrange(9), rng.random() < 0.4
    town, day = rng.choice(["Oslo", "Köln", "Lyon", "Graz"]), rng.randrange(900)
    score = size + count / 5 + 1.5 * (town < "L") + member + (day > 400) + rng.gauss(0, 0.7)
    features = [size, count, town, member, date(2020, 1, 1) + timedelta(day)]
    targets = ["yes" if score > 2.5 else "no", "abc"[(score > 2) + (score > 3)], 1.5**score]
    print(*("" if rng.random() < 0.1 else cell for cell in features), *targets, sep=",")
