"""A small batch job for `make demo`: it parses orders, keeps them all, and reports on them.

Each order and its items point at one another, so the collector has a growing heap to walk.
"""

import gc
import json
import random
import re
import statistics
from collections import defaultdict
from decimal import Decimal

SKU = re.compile(r"(?P<department>[a-z]+)-(?P<number>\d+)")
DEPARTMENTS = ["books", "garden", "kitchen", "music", "toys"]


class Item:
    def __init__(self, order, fields):
        self.order = order
        self.department = SKU.match(fields["sku"]).group("department")
        self.price = Decimal(fields["price"])
        self.quantity = fields["quantity"]

    def total(self):
        return self.price * self.quantity


class Order:
    def __init__(self, fields):
        self.customer = fields["customer"]
        self.items = [Item(self, item) for item in fields["items"]]

    def total(self):
        return sum(item.total() for item in self.items)


def make_item(rng):
    return {
        "sku": f"{rng.choice(DEPARTMENTS)}-{rng.randrange(10000)}",
        "price": f"{rng.uniform(1, 80):.2f}",
        "quantity": rng.randint(1, 4),
    }


def read_feed(count):
    rng = random.Random(1)
    for _ in range(count):
        items = [make_item(rng) for _ in range(rng.randint(1, 6))]
        yield json.dumps({"customer": rng.randrange(1500), "items": items})


def load_orders(lines):
    return [Order(json.loads(line)) for line in lines]


def distinct_customers(orders):
    seen = []
    for order in orders:
        if order.customer not in seen:
            seen.append(order.customer)
    return seen


def revenue_by_department(orders):
    revenue = defaultdict(Decimal)
    for order in orders:
        for item in order.items:
            revenue[item.department] += item.total()
    return revenue


def main():
    orders = load_orders(read_feed(100000))
    revenue = revenue_by_department(orders)
    median = statistics.median(order.total() for order in orders)
    print(f"{len(orders)} orders from {len(distinct_customers(orders))} customers")
    print(f"median order {median}, best department {max(revenue, key=revenue.get)}")
    if hasattr(gc, "freeze"):
        gc.freeze()  # or the interpreter would take the orders apart one by one as it exits


if __name__ == "__main__":
    main()
