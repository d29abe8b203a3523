"""The write gate's speed, with every check on, and the quality of its detectors."""

import random
from itertools import count

from attestory import Workspace
from attestory.authority.keys import generate_key
from tests.benchmarks import quality
from tests.benchmarks.harness import SHARED, Measurement, measure_median_seconds, measure_seconds
from tests.memory.helpers import SALES, make_batch, make_note

BATCH_SIZE = 2000
SYLLABLES = [
    onset + vowel for onset in "bdfghklmnprstvz" for vowel in ("a", "e", "i", "o", "u", "ar", "en")
]
TRADES = ["Holdings", "Systems", "Foods", "Logistics", "Capital", "Energy", "Group", "Ltd", "Inc"]
VERBS = ["plans", "funded", "postponed", "reviews", "has not approved", "has approved", "needs"]


class BatchGenerator:
    """Generate batches in which a fifth of the items are companies and the rest are notes."""

    def __init__(self):
        self.random, self.numbers, self.companies = random.Random(3), count(), []
        self.words = [self.generate_word(3) for _ in range(5000)]

    def generate_word(self, syllables):
        return "".join(self.random.choices(SYLLABLES, k=syllables))

    def generate_claim(self):
        team, product, division = self.random.choices(self.words, k=3)
        verb = self.random.choice(VERBS)
        return f"The {team} team {verb} a {product} rollout for the {division} division."

    def generate_batch(self, *, single_slot=False):
        """Build a batch. With `single_slot`, all claims share one conflict slot."""
        choose = self.random.choice
        new = list(
            {
                f"{self.generate_word(4).title()} {choose(TRADES)}": 0
                for _ in range(0 if single_slot else BATCH_SIZE // 5)
            }
        )
        company_names = self.companies[:1] if single_slot else self.companies or new
        notes = (
            make_note(
                f"n{next(self.numbers)}", self.generate_claim(), companies=[choose(company_names)]
            )
            for _ in range(BATCH_SIZE - len(new))
        )
        return make_batch(*notes, companies=new)

    def propose_batch(self, workspace, **options):
        content, plans = self.generate_batch(**options), []
        elapsed = measure_seconds(lambda: plans.append(workspace.propose(content)))
        created_ids = [item.id for item in plans[0].items if item.action == "create"]
        assert len(created_ids) > 0.9 * BATCH_SIZE, plans[0].counts
        self.companies += [
            name.partition(":")[2] for name in created_ids if name.startswith("company:")
        ]
        return elapsed / BATCH_SIZE


def run_suite(bench):
    key, generator = generate_key(bench.directory / "memory.key"), BatchGenerator()
    directory = Workspace.init(bench.allocate_workspace("memory"), "h-root", key.public)
    with Workspace.open(directory, key=key) as workspace:
        workspace.set_schema(SALES / "schema.yaml")
        costs = {}
        for size in (10_000, 100_000):
            while workspace.recall(limit=0).total < size:
                for _ in range(5):
                    generator.propose_batch(workspace)
            for single_slot in (False, True):
                costs[size, single_slot] = sorted(
                    generator.propose_batch(workspace, single_slot=single_slot) for _ in range(3)
                )[1]
        for single_slot, label in (
            (False, "items applied at 100,000 nodes"),
            (True, "items applied to one crowded slot"),
        ):
            yield Measurement(label, 1 / costs[100_000, single_slot], "/s", at_least=2000)
            growth = costs[100_000, single_slot] / costs[10_000, single_slot]
            yield Measurement("  cost an item, against 10,000 nodes", growth, "×", at_most=2)
        yield Measurement(
            "recall by text",
            measure_median_seconds(lambda: workspace.recall("funded rollout"), 5) * 1e3,
            "ms",
        )
        yield Measurement(
            "explain one belief",
            measure_median_seconds(lambda: workspace.belief("note:n77"), 21) * 1e3,
            "ms",
        )
    yield from measure_detector_quality()


GOALS = {
    "companies_precision": {"at_least": 95},
    "companies_recall": {"at_least": 80},
    "institutions_precision": {"at_least": 93},
    "institutions_recall": {"at_least": 50},
    "fever_precision": {"at_least": 85},
    "fever_recall": {"at_least": 28},
    "semantoneg_f1": {"at_least": 90},
    "compatible_false_alarms": {"at_most": 1},
}


def measure_detector_quality():
    measured = quality.measure_quality(SHARED / "data/labelled")
    for name, goal in GOALS.items():
        yield Measurement(name.replace("_", " "), measured[name] * 100, "%", **goal)
