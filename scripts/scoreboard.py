"""Print the defaults' test scores on the real datasets, beside those of the usual peers.

    python scripts/scoreboard.py DATA WORK [KEY=VALUE ...] [--sets NAME ...] [--seeds 0 1 2]

DATA holds the datasets that docs/benchmarks.md lists. Each is prepared as it lies and gets a
`modalities` study. WORK keeps the stores, the studies and the peers' scores, so the script resumes.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from scoreboard_peers import scores_of

import fusion
from fusion.io.outputs import write_text

PER_PIXEL = ("SVM", "forest", "logistic regression")
SPATIAL = ("SVM", "SVM on local means")


class Benchmark(NamedTuple):
    source: str
    measure: str
    peers: tuple[str, ...]
    per_class: int | None = None


BENCHMARKS = {
    "ombria": Benchmark("ombria", "miou", ("boosting on local means", "smp U-Net")),
    "mfnet": Benchmark("mfnet", "miou", ("smp U-Net",)),
    "houston": Benchmark("houston", "accuracy", PER_PIXEL),
    "indian_pines_695": Benchmark("indian_pines/695.yaml", "accuracy", SPATIAL),
    "indian_pines_disjoint": Benchmark("indian_pines/disjoint.yaml", "accuracy", SPATIAL),
    "indian_pines_30": Benchmark("indian_pines", "accuracy", SPATIAL, per_class=30),
    "neon_trees": Benchmark("neon_trees", "miou", ("forest", "logistic regression")),
    "pcb_vision_figures": Benchmark("pcb_vision_figures", "miou", ("smp U-Net",)),
}


def peer_score(peer, store, inputs, benchmark, seeds, folder):
    """A peer has one seed, or each of ours where the seed draws the training pixels."""
    found = []
    for seed in seeds if benchmark.per_class else seeds[:1]:
        path = folder / f"{peer}-{'+'.join(inputs)}-{seed}.json"
        if not path.exists():
            start = time.perf_counter()
            scores = scores_of(peer, store, inputs, seed, {"data.per_class": benchmark.per_class})
            write_text(
                path, json.dumps(scores.figures() | {"seconds": time.perf_counter() - start})
            )
        found.append(json.loads(path.read_text())[benchmark.measure])
    return fmean(found)


def rows_of(name, options):
    benchmark, folder = BENCHMARKS[name], options.work / name
    store = fusion.Store(fusion.prepare(options.data / benchmark.source, folder / "store.h5").path)
    settings = [f"seeds={options.seeds}", "probes=false", *options.overrides]
    settings += [f"data.per_class={benchmark.per_class}"] if benchmark.per_class else []
    summary = fusion.ablate("modalities", store, folder / "study", settings).summary
    ours = {variant.name: variant for variant in summary.variants}

    for variant in (own for own in (*store.modalities, "fused") if own in ours):
        inputs = list(store.modalities) if variant == "fused" else [variant]
        peers = {
            peer: peer_score(peer, store, inputs, benchmark, options.seeds, folder / "peers")
            for peer in benchmark.peers
            if peer not in options.without
        }
        score = ours[variant].test[benchmark.measure]
        yield [
            name,
            variant,
            benchmark.measure,
            f"{score.mean:.3f}" + (" (one seed)" if score.sd is None else f" ± {score.sd:.3f}"),
            f"{ours[variant].train_seconds:.0f}",
            ", ".join(f"{peer} {value:.3f}" for peer, value in peers.items()),
            summary.answer if variant == "fused" else "",
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("overrides", nargs="*", help="such as train.effort=0.25")
    parser.add_argument("--sets", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER")
    options = parser.parse_intermixed_args()

    rows = [row for name in options.sets for row in rows_of(name, options)]
    heading = ["set", "input", "measure", "ours", "seconds a run", "peers", "does fusion help?"]
    for row in (heading, ["---"] * len(heading), *rows):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
