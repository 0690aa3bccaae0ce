"""Time, memory and accuracy of matching two simulated studies without m/z."""

import argparse
import resource
import time

from threadpoolctl import threadpool_limits

import featmatch


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", type=int, nargs="?", default=5000)
    features = parser.parse_args().features
    simulation = featmatch.simulate(n_features=features, n_samples=200, named=0, named_in_all=0)
    start = time.process_time()
    matches = featmatch.match(*simulation.studies.values(), ignore_mz=True).matches
    seconds = time.process_time() - start
    truth = simulation.pairs()
    right = len(matches.merge(truth, on=["id_a", "id_b"]))
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(
        f"{features:,} features a side: {seconds:.0f} s of CPU, peak {gigabytes:.2f} GB; "
        f"{right:,} of {len(truth):,} true pairs and {len(matches) - right:,} wrong ones"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
