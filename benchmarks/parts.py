"""The command line of a benchmark that has several parts."""

import argparse


def parse(description, *parts, **numbers):
    """`parts` of the result are those named, or all. Each of `numbers` is an option, with its default."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", type=by_name.__getitem__, default=list(parts))
    for name, default in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    return parser.parse_args()
