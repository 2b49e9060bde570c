"""Banks as people, data sets and language models write them."""

import itertools
import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sheets import FORMATS, table, workbook, written

import hypcbm_nb as hc
from hypcbm_nb.common.names import match_names

pytestmark = pytest.mark.filterwarnings("error::hypcbm_nb.HypCBMWarning")
PHRASES = ["fur", "long tail", "4 legs", "café chair", "NA", "усы", "ears (small, round)"]
phrase_lists = st.lists(st.sampled_from(PHRASES), min_size=2, max_size=4, unique=True)
banks = st.dictionaries(st.sampled_from(["cat", "sea lion", "007", "кот"]), phrase_lists, min_size=2)


def links(bank):
    return {concept.name: set(concept.classes) for concept in bank}


def by_phrase(bank):
    return {phrase: [label for label in bank if phrase in bank[label]] for own in bank.values() for phrase in own}


TEXTS = {
    "headings": lambda b: "\n".join(f"{c}:\n" + "\n".join(b[c]) for c in b),
    "markdown": lambda b: "\n\n".join(f"## {c}\n" + "\n".join(f"- {p}" for p in b[c]) for c in b),
    "class lines": lambda b: "\n".join(f"{c}: {', '.join(b[c])}" for c in b),
    "bold class lines": lambda b: "\n".join(f"1. **{c}**: {'; '.join(b[c])}." for c in b),
    "flow lists": lambda b: "\n".join(f"{c}: [{', '.join(b[c])}]" for c in b),
    "json lines of text": lambda b: json.dumps(b),
}
DATA = {
    "plain": lambda b: b,
    "wrapped": lambda b: {"version": 2, "classes": list(b), "concepts": b},
    "under classes": lambda b: {"classes": b},
    "wrapped in each class": lambda b: {c: {"id": 3, "Concepts": b[c]} for c in b},
    "features": lambda b: {c: {"features": b[c]} for c in b},
    "strings": lambda b: {c: ", ".join(b[c]) for c in b},
    "class records": lambda b: [{"class": c, "concepts": b[c]} for c in b],
    "named records": lambda b: {"classes": [{"name": c, "attributes": [{"name": p} for p in b[c]]} for c in b]},
    "one class each": lambda b: [{c: b[c]} for c in b],
    "concept records": lambda b: {"concepts": [{"name": p, "classes": c} for p, c in by_phrase(b).items()]},
    "link records": lambda b: [{"class": c, "concept": p, "present": p in b[c]} for c in b for p in by_phrase(b)],
    "ticks": lambda b: {c: {p: p in b[c] for p in by_phrase(b)} for c in b},
    "columns": lambda b: {"class": [c for c in b for _ in b[c]], "concept": [p for c in b for p in b[c]]},
}
TABLES = {
    "links": lambda b: [["Class", "Concept"], *([c, p] for c in b for p in b[c])],
    "classes in a cell": lambda b: [["name", "classes"], *([p, "; ".join(c)] for p, c in by_phrase(b).items())],
    "concepts in a cell": lambda b: [["name", "concepts"], *([c, ", ".join(b[c])] for c in b)],
    "present": lambda b: [
        ["class", "concept", "present"],
        *([c, p, "yes" if p in b[c] else "no"] for c in b for p in by_phrase(b)),
    ],
    "concept rows": lambda b: [["concept", *b], *([p, *("x" * (p in b[c]) for c in b)] for p in by_phrase(b))],
    "class rows": lambda b: [["species", *by_phrase(b)], *([c, *(int(p in b[c]) for p in by_phrase(b))] for c in b)],
    "numbered columns": lambda b: [
        ["class", *(f"concept {n}" for n in range(1, 5))],
        *([c, *b[c], None, None][:5] for c in b),
    ],
    "class columns": lambda b: [list(b), *itertools.zip_longest(*b.values())],
}


@pytest.mark.parametrize("shape", [*TEXTS, *DATA, *TABLES])
@settings(max_examples=15)
@given(bank=banks, kind=st.sampled_from(FORMATS))
def test_a_bank_in_any_shape_reads_back(tmp_path_factory, shape, bank, kind):
    folder = tmp_path_factory.getbasetemp()
    if shape in TABLES:
        source = table(folder, TABLES[shape](bank), kind)
    elif shape in DATA:
        source = DATA[shape](bank) if kind == "frame" else written(folder, json.dumps(DATA[shape](bank)), "bank.json")
    else:
        source = written(folder, TEXTS[shape](bank), "bank.txt")
    read = hc.load_concepts(source, layout=shape if shape == "class columns" else None)
    assert links(read) == {phrase: set(classes) for phrase, classes in by_phrase(bank).items()}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.txt", "cat: fur, paws", {"fur": {"cat"}, "paws": {"cat"}}),
        ("a.txt", "cat = fur, paws\ndog -> fur", {"fur": {"cat", "dog"}, "paws": {"cat"}}),
        ("a.csv", "concept,present\nfur,yes", {"fur": set()}),
        ("a.json", '{"concept_bank": {"cat": {"concept": ["fur"]}}}', {"fur": {"cat"}}),
        ("a.txt", "cat\tfur\ndog\tfur", {"fur": {"cat", "dog"}}),
        ("a.txt", "     1\tblack\n     2\twhite", {"black": set(), "white": set()}),
        ("a.txt", "1 has_bill_shape::dagger", {"has_bill_shape::dagger": set()}),
        ("a.txt", "".join(f"{n} {c}\n" for n, c in enumerate("abcde")), {c: set() for c in "abcde"}),
        ("a.txt", "999. fur\n1000. paws", {"fur": set(), "paws": set()}),
        (
            "a.txt",
            "2 wings\n4 legs\nwing: black, white",
            {"2 wings": set(), "4 legs": set(), "wing: black, white": set()},
        ),
        ("a.txt", "concept,class\nfur,cat", {"fur": {"cat"}}),
        ("a.txt", "# jay\nwing: blue, long\n# owl\nwing: long", {"wing: blue": {"jay"}, "wing: long": {"jay", "owl"}}),
        ("a.csv", "concept,cat,dog\nfur,x,", {"fur": {"cat"}}),
        ("a.csv", "class,concept,present\ncat,wings,no", {"wings": set()}),
        ("a.txt", "1 black\n2 white", {"black": set(), "white": set()}),
        ("a.csv", "id,class,concept,by\n0,cat,fur,A\n1,dog,tail,B", {"fur": {"cat"}, "tail": {"dog"}}),
        ("a.csv", "class,concept,parent\ncat,fur,coat\n,coat,", {"fur": {"cat"}, "coat": set()}),
        ("a.json", '[{"id": 0, "class": "cat", "concept": "fins", "value": 0}]', {"fins": set()}),
        ("a.csv", "concept,class\nfur,cat\nfur.,dog\nｆｕｒ,fox", {"fur": {"cat", "dog", "fox"}}),
        ("a.json", '{"cat": ["fur"], "dog": ["Fur."]}', {"fur": {"cat", "dog"}}),
        ("a.csv", "id,concept,notes\n1,fur,", {"fur": set()}),
        ("a.csv", "class,part,description\njay,wing,blue", {"wing: blue": {"jay"}}),
        ("a.csv", 'concept,classes\nfur,"cat, dog"', {"fur": {"cat", "dog"}}),
        ("a.csv", 'concept,class\nfins,"tench, Tinca tinca"', {"fins": {"tench, Tinca tinca"}}),
        ("a.json", '{"concepts": ["fur"]}', {"fur": set()}),
        ("a.json", '```json\n["fur"]\n```', {"fur": set()}),
        ("a.json", '{"cat": {"features": ["soft"], "ears": ["up"]}}', {"features: soft": {"cat"}, "ears: up": {"cat"}}),
        ("a.json", '{"label": ["paper"], "data": ["digits"]}', {"paper": {"label"}, "digits": {"data"}}),
        ("a.jsonl", '{"class": "cat", "concepts": ["fur"]}\n{"label": 0, "concept": "fur"}', {"fur": {"cat", "0"}}),
    ],
)
def test_the_evident_phrases_and_links(tmp_path, name, text, expected):
    assert links(hc.load_concepts(written(tmp_path, text, name))) == expected


@pytest.mark.parametrize(
    ("name", "text", "layout", "settled"),
    [
        ("a.csv", "name,fur\ncat,yes", "concept rows", {"cat": {"fur"}}),
        ("a.csv", "name,fur\ncat,yes", "class rows", {"fur": {"cat"}}),
        ("a.txt", "wing: blue", "phrases", {"wing: blue": set()}),
        ("a.txt", "a long, thin, bent tail", "phrases", {"a long, thin, bent tail": set()}),
        ("a.csv", ",fur,fins\ncat,1,0", "concept rows", {"cat": {"fur"}}),
        ("a.txt", "cat: fur", "class rows", {"fur": {"cat"}}),
        ("a.txt", "1 horn\n2 wings", "phrases", {"1 horn": set(), "2 wings": set()}),
    ],
)
def test_two_readings_are_refused_until_one_is_named(tmp_path, name, text, layout, settled):
    with pytest.raises(ValueError, match=f'layout="{layout}"'):
        hc.load_concepts(written(tmp_path, text, name))
    assert links(hc.load_concepts(tmp_path / name, layout=layout)) == settled


def test_data_frames(tmp_path):
    assert links(hc.load_concepts(pd.DataFrame({"concept": ["fur"], "class": [["cat", "dog"]]}))) == {
        "fur": {"cat", "dog"}
    }
    assert hc.load_concepts(pd.DataFrame(["fur", "paws"])).names == ["fur", "paws"]
    with pytest.raises(ValueError, match='layout="class columns"'):
        hc.load_concepts(pd.DataFrame({"cat": ["fur"], "bus": ["door"]}))
    with pytest.raises(ValueError, match='layout="class columns"'):
        hc.load_concepts(written(tmp_path, "cat,bus\nfur,door"))


def test_merged_cells_and_several_sheets(tmp_path):
    file = workbook(tmp_path / "a.xlsx", ["A2:A3"], one=[["class", "concept"], ["cat", "fur"], [None, "paws"]])
    assert links(hc.load_concepts(file)) == {"fur": {"cat"}, "paws": {"cat"}}
    file = workbook(
        tmp_path / "b.xlsx", ["B2:C2"], one=[["concept", "cat", "dog"], ["fur", "x"]], two=[["concept"], ["a"]]
    )
    assert links(hc.load_concepts(file, sheet="one")) == {"fur": {"cat", "dog"}}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "class,concept\ncat,fur\n,paws", "Lines '3' .* have no class"),
        ("a.csv", "class,concept,value\ncat,fur,0.9\ncat,fins,0.1", "'0.9' under 'value'.*yes or no"),
        ("a.csv", "class,concept,value\ncat,colour,black", "'black' under 'value'"),
        ("a.csv", "class,concept,seen\ncat,fur,yes\ncat,fins,no", "'seen'.*head it 'present'"),
        ("a.csv", "class,concept,seen\ncat,fur,x\ncat,fins,", "'seen'.*head it 'present'"),
        ("a.csv", "class,concept,weight\ncat,fur,0.8\ncat,fins,0.0", "'weight'"),
        ("a.csv", "class,concept,how often\ncat,fur,always\ncat,fins,never", "'how often'"),
        ("a.csv", "class,concept,p\ncat,fur,.9\ncat,fins,.1\ncod,fur,.1\ncod,fins,.9", "'p'"),
        ("a.csv", "class,concept,link origin\ncat,fur,guessed", "Line 2.*'guessed'"),
        ("a.json", '[{"class": "cat", "concept": "fins", "score": 0}]', "'score': 0"),
        ("a.json", '[{"class": "cat", "concept": "fur", "present": 0.9}]', "true or false"),
        ("a.json", '{"concepts": ["fur"], "links": {"cat": ["fur"]}}', "'links' beside 'concepts'"),
        ("a.txt", "cat\n- fur\n- paws\ndog\n- snout\n- tail", "'dog' have no bullet"),
        ("a.txt", "- fur\npaws\n- tail", "'paws' have no bullet"),
    ],
)
def test_what_would_be_dropped_or_linked_wrongly_is_refused(tmp_path, name, text, message):
    with pytest.raises(ValueError, match=message):
        hc.load_concepts(written(tmp_path, text, name))


def test_a_code_page(tmp_path):
    assert hc.load_concepts(written(tmp_path, "усы", "a.txt", "cp1251"), encoding="cp1251").names == ["усы"]
    file = written(tmp_path, "class,крыло::синее\nсойка,90", encoding="cp1251")
    assert hc.concepts_from_attributes(file, encoding="cp1251").names == ["крыло: синее"]


@pytest.mark.parametrize(
    "pair",
    [
        ("grizzly+bear", "grizzly bear"),
        ("n02085620-Chihuahua", "Chihuahua"),
        ("n02085620-Chihuahua", "n02085620"),
        ("n01440764 tench, Tinca tinca", "Tench"),
        ("tench, Tinca tinca", "tench"),
        ("killer whale, killer, orca", "orca"),
        ("GrizzlyBear", "grizzly_bear"),
        ("003_sea_lion", "sea lion"),
        ("Brewer's blackbird", "009.Brewers_Blackbird"),
        ("crane (bird)", "crane"),
        ("has_bill_shape::dagger", "bill shape: dagger"),
        ("1.0", "1"),
        ("ｃａｔ.", "cat"),
    ],
)
def test_names_that_match(pair):
    for one, other in (pair, pair[::-1]):
        assert match_names([one, "unrelated"], [other, "else"]) == {one: other}


@pytest.mark.parametrize(
    ("wanted", "known", "expected"),
    [
        (["A+", "C++"], ["A", "C"], {}),
        (["shirt, red"], ["shirt, blue"], {}),
        (["shirt, red", "shirt, blue"], ["shirt"], {}),
        (["crane", "crane, tower"], ["crane"], {"crane": "crane"}),
        (["2 door", "007"], ["4 door", "7"], {}),
    ],
)
def test_names_that_do_not_match(wanted, known, expected):
    assert match_names(wanted, known) == expected


def test_an_endless_source_is_stopped_at_the_limit():
    phrases = map(str, itertools.count())
    with pytest.raises(ValueError, match="above the limit of 200,000"):
        hc.ConceptBank(phrases)
    assert next(phrases) == "200001"


def test_a_table_past_the_limit_is_refused_before_its_end(tmp_path):
    # Reading on would meet the open quote.
    with pytest.raises(ValueError, match=r"concepts .* above the limit of 200,000"):
        hc.load_concepts(written(tmp_path, "concept\n" + "\n".join(map(str, range(200_010))) + '\n"open'))


def test_long_chains_and_widely_shared_concepts(tmp_path):
    chain = hc.load_concepts(written(tmp_path, "concept,parent\n" + "".join(f"c{n + 1},c{n}\n" for n in range(10_000))))
    assert len(chain.edges) == 10_000
    assert len(hc.load_concepts({f"class {n}": ["fur"] for n in range(10_000)})["fur"].classes) == 10_000
