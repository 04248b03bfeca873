"""The command line that all modules of scenarios share."""
import json
import sys


def main(usage, scenarios, new_fleet=None):
    """Writes the fleet of the scenario that the arguments name, and then to stderr what must come of it.

    With `new_fleet`, a scenario changes the fleet that it is given. Without, it takes the seed, and makes its own.
    """
    if len(sys.argv) < 2 or sys.argv[1] not in scenarios:
        width = max(map(len, scenarios)) + 2
        sys.exit(usage + "".join(f"\n  {name:{width}}{each.__doc__}" for name, each in scenarios.items()))
    scenario, seed = scenarios[sys.argv[1]], int(sys.argv[2]) if len(sys.argv) > 2 else 1
    if new_fleet:
        fleet = new_fleet(seed)
        expected = scenario(fleet)
    else:
        fleet, expected = scenario(seed)
    fleet.write(sys.stdout)
    print("expected:", json.dumps(expected), file=sys.stderr)
