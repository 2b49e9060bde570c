import ast
import json

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st

import hypcbm_nb as hc
from hypcbm_nb.concepts.senses import choose_senses, wordnet_pairs
from hypcbm_nb.concepts.wordnet import wordnet
from hypcbm_nb.lifts.order import concept_order


def read(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return hc.load_concepts(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("mark", ["", "- ", "• ", "1. ", " 12) "])
def test_a_pasted_list(tmp_path, encoding, mark):
    names = ["a long, flowing tail", "café chair", "NA", "4 legs", "-5 degrees"]
    assert read(tmp_path, "bank.txt", "\r\n\r\n".join(mark + name for name in names), encoding).names == names


def test_json_files_merge_and_a_concept_can_have_many_classes(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"cat": ["Fur", "whiskers"]}))
    (tmp_path / "b.json").write_text(json.dumps({"dog": ["fur "], "bird": {"beak": ["short"]}}))
    bank = hc.load_concepts(tmp_path / "a.json", tmp_path / "b.json")
    assert bank.names == ["Fur", "whiskers", "beak: short"] and bank["fur"].classes == ("cat", "dog")
    assert bank["beak: short"].part == "beak"


def test_a_table_with_parents_and_kinds(tmp_path):
    text = 'My bank\n\nConcept;CLASS;Parent;Kind\nfur;"cat;dog";animal;Part\n\n"red, shiny";007;;\n'
    expected = [hc.Concept("fur", ("cat", "dog"), ("animal",), "part"), hc.Concept("red, shiny", ("007",))]
    assert list(read(tmp_path, "bank.csv", text)) == expected


phrases = st.text("=+-@'\",;|\\ aé0", min_size=1, max_size=6).map(lambda text: " ".join(text.split())).filter(bool)


@given(st.lists(phrases, min_size=3, max_size=6, unique=True), st.sampled_from(["json", "csv", "tsv", "xlsx"]))
def test_a_saved_bank_reads_back_unchanged(tmp_path_factory, names, suffix):
    bank = hc.ConceptBank(hc.Concept(name, ("NA", names[1]), (names[0],), "part") for name in names[1:])
    assert hc.load_concepts(bank.save(tmp_path_factory.getbasetemp() / f"bank.{suffix}")) == bank


def test_edits_return_new_banks_and_keep_the_hierarchy():
    bank = toys.bank()
    edited = bank.remove("cat-like").rename("fur", "coat").add("purring", "cat", "animal")
    assert edited["whiskers"].parents == ("animal",) and edited["coat"].classes == ("cat", "dog")
    assert "purring" in edited and bank == toys.bank()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("empty.txt", "\n \n", "bank is empty"),
        ("deep.json", "[" * 100_000, "deeper than the limit"),
        ("long.txt", "x" * 1001, "above the limit of 1,000"),
        ("many.txt", "\n".join(map(str, range(200_001))), "above the limit of 200,000"),
        ("twice.json", '{"cat": ["a"], "cat": ["b"]}', "'cat' twice"),
        ("comma.json", '{"cat": ["a",]}', "line 1"),
        ("cycle.csv", "concept,parent\na,b\nb,c\nc,a", "cycle: . → . → . → ."),
        ("newer.json", '{"format": "hypcbm-bank", "version": 3}', "Upgrade"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_file_is_refused(tmp_path, name, text, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, name, text)


def test_unmatched_classes_are_listed():
    bank = hc.load_concepts({"sea lion": ["a"], "kat": ["b"]})
    with pytest.warns(hc.HypCBMWarning, match="'kat' are not in the data.*'cat' are not in the bank"):
        assert bank.links(["001.Sea_Lion", "cat"]).tolist() == [[True, False], [False, False]]


@pytest.mark.filterwarnings("ignore:The bank's classes")
def test_a_misspelled_class_gets_no_inferred_links_in_place_of_its_own():
    bank = hc.load_concepts({"golden retreiver": ["fur"], "truck": ["wheels"]})
    with pytest.raises(ValueError, match=r"'golden_retriever' is not in the bank, which has 'golden retreiver'"):
        hc.HypCBM(bank, toys.backbone()).fit(toys.images(5, classes=["golden_retriever", "truck"]))


def test_an_attribute_table_gives_each_class_its_most_distinctive_parts(tmp_path):
    rows = ["class,has_bill_color::red,has_bill_color::grey,has_leg::long", "a,90,30,60", "b,0,95,55"]
    (tmp_path / "attributes.csv").write_text("\n".join(rows))
    bank = hc.concepts_from_attributes(tmp_path / "attributes.csv", p=1, q=2, threshold=0.25)
    assert {c.name: c.classes for c in bank} == {"bill color: red": ("a",), "bill color: grey": ("a", "b")}


def test_the_filters_say_what_they_dropped():
    vectors = {"cat": [1, 0, 0], "kitty": [1, 0.1, 0], "fur": [0, 1, 0], "furs": [0, 1, 0.1], "tail": [0, 0, 1]}
    bank = hc.load_concepts({"cat": ["kitty", "fur", "tail", "x" * 31], "dog": ["furs"]})
    kept, dropped = hc.filter_concepts(
        bank, ["cat"], lambda texts: np.array([vectors.get(t, [1, 1, 1.0]) for t in texts])
    )
    assert sorted(dropped.reason) == ["like a class", "like another concept", "too long"]
    assert len(kept) == 2 and kept.links(["cat", "dog"]).sum() == 3


def test_senses_follow_the_other_classes():
    net = wordnet()

    def lineage(name, names, **options):
        return {net.name(node) for node in net.ancestors(choose_senses(names, **options)[name])}

    animals = ["tiger", "seal", "ray", "turtle", "wolf", "shark", "rabbit"]
    assert all("animal" in lineage(name, animals) for name in animals)
    assert "device" in lineage("mouse", ["mouse", "keyboard", "printer", "scanner", "joystick", "modem"])
    assert "device" in lineage("crane", ["crane", *animals], overrides={"crane": "device"})


@pytest.mark.parametrize(
    ("classes", "kind"),
    [
        ("monitor, keyboard, mouse", "electronic device"),
        ("monitor, gecko, iguana", "lizard"),
        ("mole, wart, freckle", "blemish"),
        ("mole, shrew, hedgehog", "mammal"),
        ("crane, excavator, bulldozer", "lifting device"),
        ("crane, heron", "wading bird"),
        ("leaf mold, early blight, late blight", "fungus"),
        ("Tomato___Leaf_Mold, Tomato___Early_blight, Tomato___Late_blight", "fungus"),
    ],
)
@pytest.mark.filterwarnings("ignore:WordNet has no real concepts")
def test_the_other_classes_settle_a_name(classes, kind):
    names = classes.split(", ")
    assert names[0] in hc.generate_concepts(names)[kind].classes


@pytest.mark.parametrize(
    "classes", ["monitor, cat", "mole, healthy", "crane, truck, dog", "leaf mold", "bat, ball, glove"]
)
def test_a_name_that_they_do_not_settle_is_asked_about(classes):
    names = classes.split(", ")
    with pytest.raises(ValueError, match=f"'{names[0]}' may be .* or .*senses=") as question:
        hc.generate_concepts(names)
    answer = ast.literal_eval(str(question.value).partition("senses=")[2].removesuffix(")."))
    assert names[0] in hc.generate_concepts(names, senses=answer).classes


def test_an_ambiguous_concept_gets_no_parent_by_guess():
    names = ["monitor", "mole", "crane", "leaf mold", "grey mold", "heron", "person", "food", "bird", "container"]
    assert wordnet_pairs(names) == [("heron", "bird")]
    order = concept_order(hc.ConceptBank(names), None)
    assert [(names[c], names[p]) for c, p in zip(order.child, order.parent, strict=True)] == [("heron", "bird")]


def test_wordnet_describes_classes_without_their_names():
    bank = hc.generate_concepts(["tiger", "bicycle", "oak"])
    assert bank["big cat"].classes == ("tiger",) and "feline" in bank["big cat"].parents
    assert "pedal" in bank and not any(name in bank for name in ("tiger", "bicycle", "oak"))


def test_a_class_that_wordnet_lacks_is_named_and_still_fits(short_lift):
    with pytest.warns(hc.HypCBMWarning, match="own names stand in: 'zxqv'. Give a bank"):
        data = toys.images(classes=["cat", "truck", "zxqv"])
        model = hc.HypCBM(backbone=toys.backbone()).fit(data)
    assert model.bank_["zxqv"].kind == "class name" and model.score(data) > 0.9


def test_the_bundled_banks():
    bank, classes = hc.load_concepts("sample"), hc.load_images("sample", verify=False).classes
    assert len(bank) >= 150 and bank.links(classes).any(0).all() and "model-labelled" in bank.source.lower()
    assert any(bank[grandparent].parents for c in bank for p in c.parents for grandparent in bank[p].parents)
    two_level = hc.load_concepts("sample-parts")
    assert two_level.links(classes).sum(0).tolist() == [30] * 10 and "model-labelled" in two_level.source.lower()


def test_a_table_pasted_inside_a_code_fence(tmp_path):
    (tmp_path / "bank.csv").write_text("```csv\nconcept,class\nfur,cat\n```\n")
    assert hc.load_concepts(tmp_path / "bank.csv").names == ["fur"]


def test_a_total_row_is_no_class_and_does_not_turn_shares_into_percentages(tmp_path):
    file = tmp_path / "birds.csv"
    file.write_text("class,wing::red,wing::blue\ncardinal,0.9,0.3\njay,0.2,0.8\nTotal,1.1,1.1\n")
    with pytest.warns(hc.HypCBMWarning, match="Total"):
        bank = hc.concepts_from_attributes(file, threshold=0.5)
    assert (bank["wing: red"].classes, bank["wing: blue"].classes) == (("cardinal",), ("jay",))
