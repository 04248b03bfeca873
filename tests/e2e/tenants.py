"""A seeded cloud whose VMs move, change hands and get new names, and the plain filter that knows the answers."""
import collections
import fnmatch
import random

from samples import cell, summary

QUANTUM_S = 30
QUANTUM_NS = QUANTUM_S * 10 ** 9
# Around the end of a day, so that a window can take whole days, hours, minutes and quanta.
FIRST_S, END_S = 86400 - 900, 86400 + 4200
HOSTS = [f"hv{number}" for number in range(5)]
PROJECTS = ["acme", "globex", "a,b=*", "ünï \x1b[31m"]
# One VM in one quantum.
Fact = collections.namedtuple("Fact", "at_s host vm vm_id labels cells")


def uuid(number):
    return f"11111111-0000-4000-8000-{number:012}"


def facts_of(seed):
    rng = random.Random(seed)

    def new_labels():
        labels = {"project": rng.choice(PROJECTS), "flavor": rng.choice(["s", "xl"]), "name": rng.choice(["web", "db"])}
        return {key: value for key, value in labels.items() if rng.random() < 0.85}

    facts = []
    for number in range(9):
        host, labels, vm = rng.choice(HOSTS), new_labels(), f"instance-{number:04}"
        born_s = FIRST_S + QUANTUM_S * rng.choice([0, rng.randrange(60)])
        for at_s in range(born_s, END_S - QUANTUM_S * rng.choice([0, rng.randrange(60)]), QUANTUM_S):
            host = rng.choice(HOSTS) if rng.random() < 0.012 else host
            labels = new_labels() if rng.random() < 0.015 else labels
            cells = [cell(reason, vm, {rng.randrange(500, 10 ** rng.randrange(4, 7)): rng.randrange(1, 900)},
                          vm_id=uuid(number)) for reason in ("HLT", "MSR_WRITE", "CPUID")]
            facts.append(Fact(at_s, host, vm, uuid(number), labels, cells))
    return facts


def lines_of(facts):
    places = collections.defaultdict(list)
    for fact in facts:
        places[fact.at_s, fact.host].append(fact)
    for at_s in range(FIRST_S, END_S, QUANTUM_S):
        for host in HOSTS:
            here = places[at_s, host]
            yield summary(host, [each for fact in here for each in fact.cells], at_s, rack=str(int(host[-1]) % 2)) | {
                "length_ns": QUANTUM_NS, "events": ["vmexit"],
                "vms": [{"vm": fact.vm, "vm_id": fact.vm_id, "labels": fact.labels, "vcpu_ns": QUANTUM_NS}
                        for fact in here]}


def has(key, *globs):
    return lambda fact: key in fact.labels and any(fnmatch.fnmatchcase(fact.labels[key], glob) for glob in globs)


SELECTIONS = {
    (): lambda fact: True,
    ("--vm-label", "project=acme"): has("project", "acme"),
    ("--vm-label", "project=a*,glo*"): has("project", "a*", "glo*"),
    ("--vm-label", r"project=a\,b=\*"): lambda fact: fact.labels.get("project") == "a,b=*",
    ("--vm-label", "project!=acme"): lambda fact: not has("project", "acme")(fact),
    ("--vm-label", "project="): lambda fact: "project" not in fact.labels,
    ("--vm-label", "project=*,flavor=xl"): lambda fact: has("project", "*")(fact) and has("flavor", "xl")(fact),
    ("--vm", "web"): has("name", "web"),
    ("--vm", "!web", "--label", "rack=1"): lambda fact: not has("name", "web")(fact) and fact.host in ("hv1", "hv3"),
    ("--vm", "db", "--vm-label", "flavor=s"): lambda fact: has("name", "db")(fact) and has("flavor", "s")(fact),
}
GROUPINGS = ["vm_label:project", "vm_label:flavor,vm_label:project", "host,vm_label:project", "vm_id,vm_label:name",
             "vm_label:project,vm", "vm_id", "host_group"]
FIELDS = "+vcpu_ns,percent_overhead"


def key_of(fact, name):
    if name.startswith("vm_label:"):
        return fact.labels.get(name.partition(":")[2])
    return "prod" if name == "host_group" else getattr(fact, name)


def keys_of(grouping):
    return grouping.split(",") + ["host"] * grouping.endswith(",vm")


def expected_rows(facts, grouping):
    groups = collections.defaultdict(list)
    for fact in facts:
        groups[tuple(key_of(fact, name) for name in keys_of(grouping))].append(fact)
    rows = {}
    for key, members in groups.items():
        busy = [each for fact in members for each in fact.cells[1:]]
        lost_ns = sum(each["time"] for each in busy)
        working_ns = sum(QUANTUM_NS - fact.cells[0]["time"] for fact in members)
        rows[key] = (sum(each["sample"] for each in busy), lost_ns, max(each["max_t"] for each in busy),
                     len(members) * QUANTUM_NS, 100 * lost_ns / working_ns)
    return rows


def found_rows(report, grouping):
    rows = {tuple(row[name] for name in keys_of(grouping)):
            tuple(row[name] for name in ("sample", "time", "max_t", "vcpu_ns", "percent_overhead"))
            for row in report["rows"]}
    assert len(rows) == len(report["rows"])
    return rows
