"""What users can reach, as plain data. Run with a release on the path, it prints that release's snapshot:

PYTHONPATH=RELEASE python tests/public_api.py > tests/fixtures/public-api-0.1.0.json
"""

import inspect
import json

import toys

import hypcbm_nb as hc
from hypcbm_nb.cli import main


def exported():
    """Every exported name, dotted, with what it stands for."""
    found = {name: getattr(hc, name) for name in hc.__all__}
    for package in ("baselines", "evaluate", "plots", "widgets"):
        found |= {f"{package}.{name}": getattr(found[package], name) for name in found[package].__all__}
    return found


def instances(models):
    """One of each thing that a user gets hold of. `models` are fitted, by class name."""
    model, data = models["HypCBM"], toys.images(2)
    session, features = hc.widgets.Session(model, data), model.backbone_.features(data)
    panels = ("ConceptPanel", "Disk", "Explorer", "ImagePanel", "InterventionPanel", "ModelPanel")
    return {
        **{f"fitted {name}": fitted for name, fitted in models.items()},
        **{f"a {name}": getattr(hc.widgets, name)(model, data) for name in panels},
        "a ConePlayground": hc.widgets.ConePlayground(),
        "a Session": session,
        "a Session's plan": session.plan,
        "an ImageSet": data,
        "a ConceptBank": model.bank_,
        "a Concept": model.bank_["fur"],
        "a ConceptTree": model.tree_,
        "a ScalingLaw": model.eta_text_,
        "a Head": hc.fit_head(features, [0, 1] * 4, lam=0.01),
        "an Explanation": model.explain(data[0]),
        "a ClassExplanation": model.explain_class("cat"),
        "an Intervention": model.intervene(data[0], {"animal": 0}),
        "an Edit": model.set_weight("fur", "cat", 1.0),
        "a Threshold": hc.calibrate_eta(toys.backbone(curvature=0.1), toys.CLASSES),
        "lower(...)": hc.lower(0.5),
        "a lifted Backbone": model.backbone_,
        "an aligned Backbone": toys.backbone(aligned=True),
        "a hyperbolic Backbone": toys.backbone(curvature=0.1),
        "an exp-mapped Backbone": toys.backbone(aligned=True, lift="exp"),
        "a ChatEndpoint": hc.ChatEndpoint("http://localhost/v1", "model"),
    }


def parameters(value):
    """Each parameter as "name kind default", or `None` for what is not called."""
    if not (inspect.isroutine(value) or inspect.isclass(value)) or (
        inspect.isclass(value) and issubclass(value, Exception)
    ):
        return None
    found = inspect.signature(value).parameters.values()
    return [f"{p.name} {p.kind.name} {'required' if p.default is p.empty else repr(p.default)}" for p in found]


def member(owner, name):
    """The parameters of a method. A property is not evaluated."""
    return (
        parameters(getattr(owner, name))
        if callable(getattr(owner if inspect.isclass(owner) else type(owner), name, None))
        else None
    )


def members(owner):
    """The names without an underscore that this package gives a class or an instance."""
    kind = owner if inspect.isclass(owner) else type(owner)
    names = {name for base in kind.__mro__ if base.__module__.startswith("hypcbm_nb") for name in vars(base)}
    names |= set(vars(owner)) if owner is not kind and hasattr(owner, "__dict__") else set()
    # scikit-learn writes the set_…_request methods.
    return {name: member(owner, name) for name in sorted(names) if name[0] != "_" and not name.endswith("_request")}


def commands():
    """Each command's flags, and its arguments by position."""
    found = {}
    for name, command in {"": main, **main.commands}.items():
        described, position = found.setdefault(name, {}), 0
        for item in (parameter.to_info_dict() for parameter in command.params):
            position += item["param_type_name"] == "argument"
            flags = [f"argument {position}"] if item["param_type_name"] == "argument" else item["opts"]
            for flag in flags + item["secondary_opts"]:
                described[flag] = {
                    "default": item["default"]
                    if isinstance(item["default"], str | int | float) and item["default"] is not False
                    else None,
                    "required": item["required"],
                    "is_flag": bool(item.get("is_flag")),
                    "several": item["multiple"] or item["nargs"] == -1,
                    "choices": list(item["type"].get("choices", ())),
                }
    return found


if __name__ == "__main__":
    names = exported()
    owners = {name: value for name, value in names.items() if inspect.isclass(value)}
    owners |= instances({name: model.fit(toys.images()) for name, model in toys.models().items()})
    sections = {
        "names": {name: parameters(value) for name, value in names.items()},
        "members": {name: members(owner) for name, owner in owners.items()},
        "commands": commands(),
    }
    lines = [
        f"{json.dumps(f'{part}: {key}')}: {json.dumps(rows[key])}" for part, rows in sections.items() for key in rows
    ]
    print("{\n" + ",\n".join(lines) + "\n}")
