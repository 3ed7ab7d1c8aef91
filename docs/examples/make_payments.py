"""Writes 20,000 made-up payments to payments.csv, with when each one's label became known."""

import csv
import datetime
import random
from pathlib import Path

chance, start = random.Random(0), datetime.datetime(2027, 1, 1)
with Path("payments.csv").open("w", newline="") as file:
    writer = csv.writer(file)
    writer.writerow(["created", "merchant_id", "amount", "known", "label"])
    for i in range(20_000):
        created, is_fraud = start + datetime.timedelta(minutes=9 * i), chance.random() < 0.01
        merchant = chance.randrange(5 if is_fraud and chance.random() < 0.7 else 200)
        amount = round(chance.lognormvariate(4.8 if is_fraud else 3.6, 0.6), 2)
        known = created + datetime.timedelta(days=chance.uniform(1, 7) if is_fraud else 7)
        known = created if i < 3000 else known  # The first ones stand for a labelled history.
        writer.writerow([created, merchant, amount, known, "fraud" if is_fraud else "legit"])
