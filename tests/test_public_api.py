"""Programs written against release 0.1.0 keep working: its names and signatures may only be widened."""

import inspect
import json
from pathlib import Path

import public_api
import pytest
import toys

SNAPSHOT = json.loads((Path(__file__).parent / "fixtures" / "public-api-0.1.0.json").read_text())
# A better backbone may become the default.
# The release's `class_weight` gave up rare classes.
FREE_DEFAULTS = {"backbone", "source", "--backbone", "class_weight"}


def released(part):
    return {key.removeprefix(f"{part}: "): value for key, value in SNAPSHOT.items() if key.startswith(f"{part}: ")}


def narrowings(old, new):
    """The ways in which a call that suited the `old` parameters could fail, or mean something else, with the `new`."""
    if old is None or new is None:
        return ["can no longer be called"] if old is not None else []
    before, after = (
        {row.split()[0]: (place, *row.split(" ", 2)[1:]) for place, row in enumerate(rows)} for rows in (old, new)
    )
    problems = [
        f"requires {name}"
        for name, (_, kind, default) in after.items()
        if name not in before and default == "required" and not kind.startswith("VAR")
    ]
    for name, (place, kind, default) in before.items():
        if kind.startswith("VAR"):
            problems += [f"lost *{name}"] * (kind not in [row[1] for row in after.values()])
        elif name not in after:
            problems.append(f"lost {name}")
        elif kind != "KEYWORD_ONLY" and after[name][:2] != (place, kind):
            problems.append(f"moved {name}")
        elif default not in ("required", after[name][2]) and (
            name not in FREE_DEFAULTS or after[name][2] == "required"
        ):
            problems.append(f"changed the default of {name} from {default} to {after[name][2]}")
    return problems


@pytest.mark.parametrize(
    ("changed", "problems"),
    [
        (lambda a, b=1, more=0, *, c=2, d=3: 0, []),
        (lambda a=0, b=1, c=2: 0, []),
        (lambda a, more=0, b=1, *, c=2: 0, ["moved b"]),
        (lambda a, *, b=1, c=2: 0, ["moved b"]),
        (lambda a, b=1: 0, ["lost c"]),
        (lambda a, b=1, *, c=2, d: 0, ["requires d"]),
        (lambda a, b=5, *, c=2: 0, ["changed the default of b from 1 to 5"]),
    ],
)
def test_the_comparison_tells_widening_from_narrowing(changed, problems):
    assert narrowings(public_api.parameters(lambda a, b=1, *, c=2: 0), public_api.parameters(changed)) == problems


def test_exported_names_and_their_signatures():
    now = public_api.exported()
    problems = {
        name: narrowings(old, public_api.parameters(now[name])) if name in now else ["is gone"]
        for name, old in released("names").items()
    }
    assert {name: found for name, found in problems.items() if found} == {}


def test_methods_and_attributes(fitted):
    owners = public_api.exported() | public_api.instances({name: fitted(name) for name in toys.MODEL_NAMES})
    problems = {}
    for label, members in released("members").items():
        owner = owners[label]
        for name, old in members.items():
            if name not in dir(owner) and not hasattr(owner, name):
                # A class need not keep a default or a descriptor for what its instances have.
                problems[label, name] = [] if inspect.isclass(owner) and old is None else ["is gone"]
            elif old is not None:
                problems[label, name] = narrowings(old, public_api.parameters(getattr(owner, name)))
    assert {name: found for name, found in problems.items() if found} == {}


@pytest.mark.parametrize("command", released("commands"))
def test_commands_and_flags(command):
    old, new = released("commands")[command], public_api.commands()[command]
    assert [flag for flag in new if new[flag]["required"] and not old.get(flag, {}).get("required")] == []
    for flag, was in old.items():
        now = new[flag]
        assert now["is_flag"] == was["is_flag"] and now["several"] >= was["several"], flag
        assert flag in FREE_DEFAULTS or now["default"] == was["default"], flag
        assert not now["choices"] or (was["choices"] and set(was["choices"]) <= set(now["choices"])), flag
