"""The check of the layers, on small trees with one fault each."""
import pytest

from harness import ROOT, run

SOUND = {
    "common/base/util.h": "struct pair { int a; };\ntypedef int visitor(void *context);\ntypedef unsigned word;\n",
    "agent/core/event.h": '#include "common/base/util.h"\n/* struct pair { is not defined here. */\nstruct pair;\n',
    "aggregator/store/backend.h": "",
    "aggregator/store/store.c": '#include "aggregator/store/store.h"\n#include "aggregator/store/backend.h"\n',
    "aggregator/store/sqlite/db.h": '#include "aggregator/store/backend.h"\n',
    "aggregator/alerts/print.c": '#include "aggregator/alerts/print.h"\n#include "aggregator/alerts/alert.h"\n',
    "aggregator/serve/upkeep.c": '#include "aggregator/store/store.h"\nstruct pair { int own; };\n',
}


def lint(folder, files, status):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return run(ROOT / ".ci/lint-includes", folder, status=status).stderr


def test_a_sound_tree_passes(tmp_path):
    assert lint(tmp_path, SOUND, 0) == ""


@pytest.mark.parametrize("path, text, message", [
    ("aggregator/store/a.c", '#include "aggregator/serve/service.h"', "aggregator/serve is a higher layer"),
    ("common/base/a.c", '#include "agent/core/event.h"', "agent/core is a higher layer"),
    ("aggregator/http_client/a.c", '#include "aggregator/store/store.h"', "is a higher layer"),
    ("aggregator/http/a.c", '#include "agent/core/event.h"', "belongs in common/"),
    ("aggregator/serve/a.c", '#include "aggregator/store/backend.h"', "only the store may call a backend"),
    ("aggregator/commands/a.c", '#include "aggregator/store/sqlite/db.h"', "only the store may call a backend"),
    ("aggregator/serve/a.c", '#include "../store/backend.h"', "path from the root"),
    ("aggregator/new/a.c", "", "add its folder"),
    ("common/model/a.h", "struct pair {\n};", "pair is defined in common/base/util.h too"),
    ("common/model/a.h", "enum pair { ONE };", "pair is defined in"),
    ("common/model/a.h", "typedef void (*visitor)(int);", "visitor is defined in"),
    ("common/model/a.h", "typedef struct {\n\tint a;\n} word;", "word is defined in"),
    ("aggregator/alerts/alert.c", '#include "aggregator/alerts/print.h"', "modules include each other"),
])
def test_a_fault_is_named_with_its_file(tmp_path, path, text, message):
    [line] = lint(tmp_path, SOUND | {path: text + "\n"}, 1).splitlines()
    assert message in line and path[:-2] in line
