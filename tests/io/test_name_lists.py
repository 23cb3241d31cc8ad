import pandas as pd
import pytest

from sncd_nb.base.errors import InputError
from sncd_nb.io.name_lists import read_class_descriptions, read_class_names, read_vocabulary

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NAMES = ["Maple_Tree", "lynx", "café table"]


@pytest.mark.parametrize(
    "text",
    [
        "Maple_Tree\nlynx\ncafé table",
        "\ufeffMaple_Tree\r\n\r\n lynx \r\ncafé table\r\n\r\n",
        "Maple_Tree, lynx,café table,\n",
        "Maple_Tree,\nlynx,\ncafé table\n",
        "Maple_Tree; lynx; café\xa0table",
        "Maple_Tree\tlynx\tcafé table",
        'Name\n"Maple_Tree",\n"lynx",\n"café table"',
        "- Maple_Tree\n- lynx\n\n- café table\n",
        "1. Maple_Tree\n2. lynx\n10. café table\n",
        "id,name\n1,Maple_Tree\n2,lynx\n3,café table",
        "id,title\n1,Maple_Tree\n2,lynx\n3,café table",
        "0,Maple_Tree\n1,lynx\n2,café table",
        "Our classes;\n;\nSort;Count\nMaple_Tree;1,5\nlynx;\ncafé table;12",
        "Our classes\n\nname\nMaple_Tree\nlynx\ncafé table",
        "name,notes\nMaple_Tree,ask about this one\nlynx,\ncafé table,",
        "Species\nMaple_Tree\nlynx\ncafé table",
        "Espèce;Nombre\nMaple_Tree;1\nlynx;2\ncafé table;3",
        ",,\n,Species\n,Maple_Tree\n,lynx\n,café table",
        "```\nMaple_Tree\nlynx\ncafé table\n```",
    ],
)
def test_read_class_names_accepts_common_layouts(write_file, text):
    file = write_file(text, "names.txt")
    assert read_class_names(file) == read_class_names(str(file)) == NAMES


@pytest.mark.parametrize(
    "source, expected",
    [
        ("Maple_Tree, lynx,café table", NAMES),
        (("Maple_Tree", " lynx ", "café table"), NAMES),
        (dict(enumerate(NAMES)), NAMES),
        ("lynx,", ["lynx"]),
        ('"tench, Tinca tinca",lynx', ["tench, Tinca tinca", "lynx"]),
        ('lynx, "tench, Tinca tinca"', ["lynx", "tench, Tinca tinca"]),
        ("<b>x</b>,=1+1,猫", ["<b>x</b>", "=1+1", "猫"]),
        ("1. FC Köln\nlynx", ["1. FC Köln", "lynx"]),
        ("grade A,grade A-,NA", ["grade A", "grade A-", "NA"]),
        ("0\n1\n2", ["0", "1", "2"]),
    ],
)
def test_read_class_names_keeps_the_spelling(source, expected):
    assert read_class_names(source) == expected


@pytest.mark.parametrize(
    "source, message",
    [
        ("lynx,Maple_Tree,maple tree", "'Maple_Tree' and 'maple tree'"),
        ("nmaes.txt", "no names file 'nmaes.txt'"),
        ("lynx,okapi\nmaple tree,oak tree", "several parts: .'lynx', 'okapi'"),
        ("hammer\nnuts, bolts and screws\nsaw", "Line 2 .* several parts"),
        ("name\nhammer\nnuts, bolts and screws", "Line 3 .* double quotes"),
        ("nuts, bolts and screws\nhooks, eyes and rings", "Line 1 .* header such as name,description.* double quotes"),
        ("okapi\nlynx\ta wild cat, with tufts", "Line 2 .* header such as name,description"),
        ("nail\nscrew 1,5", "Line 2 .* double quotes"),
        ('["lynx", "okapi"]', "brackets"),
        ("title\nname\naddress", "Line 2 .* a header or a class"),
        (" , ,", "no name"),
        ("name,description", "no name"),
        ("name\n", "no name"),
        (["lynx", 3], "must be text"),
    ],
)
def test_read_class_names_states_the_fault(source, message):
    with pytest.raises(InputError, match=message):
        read_class_names(source)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252", "xlsx"])
def test_read_class_names_accepts_spreadsheet_formats(tmp_path, encoding):
    frame = pd.DataFrame({"name": [*NAMES, "NA"]})
    file = tmp_path / f"names.{encoding}"
    if encoding == "xlsx":
        frame.to_excel(file)
    else:
        frame.to_csv(file, encoding=encoding)
    assert read_class_names(file) == [*NAMES, "NA"]


@pytest.mark.parametrize("names", [["nuts, bolts and screws"], ["nuts, bolts and screws", "hammer; saw"]])
def test_read_class_names_does_not_split_a_workbook_cell(write_workbook, names):
    assert read_class_names(write_workbook([[name] for name in names])) == names


@pytest.mark.parametrize(
    "names",
    [
        ["title", "text", "figure"],
        ["tags", "text", "figure"],
        ["text", "label", "figure"],
        ["defect", "fine"],
        ["first class", "second class", "freight"],
        ["animal", "person", "vehicle"],
    ],
)
def test_read_class_names_keeps_a_first_line_that_is_a_class(names):
    assert read_class_names("\n".join(names)) == names


@pytest.mark.parametrize("header", ["label", "type", "Animal", "defect", "Bird_species", "product name"])
def test_read_class_names_reports_a_line_taken_for_a_header(header):
    with pytest.warns(UserWarning, match=f"'{header}' .* taken for a header.* `name` above it"):
        assert read_class_names(f"{header}\ndent\nscratch") == ["dent", "scratch"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("first", ["label", "animal", "name"])
def test_read_class_names_keeps_every_line_below_the_header_name(first):
    assert read_class_names(f"name\n{first}\nlynx") == [first, "lynx"]


def test_read_class_names_joins_genus_and_species():
    names = read_class_names("Genus,Species\nDaphnia,magna\nLynx,Lynx rufus\nLynx,lynx")
    assert names == ["Daphnia magna", "Lynx rufus", "Lynx lynx"]


def test_read_class_names_reports_ignored_columns():
    with pytest.warns(UserWarning, match="ignoring 'id', 'habitat'"):
        read_class_names("id,name,habitat\n1,lynx,forest\n2,okapi,forest")


def test_read_class_names_ignores_thousands_of_empty_columns(write_file):
    names = [f"n{index}" for index in range(9000)]
    header = ",".join(["name", *(f"c{index}" for index in range(15_000))])
    assert read_class_names(write_file("\n".join([header, *names]))) == names


@pytest.mark.parametrize(
    "source",
    [
        {"lynx": " a wild cat,\nwith tufts", "okapi": None},
        pd.DataFrame({"description": ["a wild cat, with tufts", None], "animal": ["lynx", "okapi"], "count": [3, 4]}),
        pd.DataFrame({"looks like": ["a wild cat, with tufts", None]}, index=pd.Index(["lynx", "okapi"], name="name")),
        'id,name,description\n1,lynx,"a wild cat, with tufts"\n2,okapi,',
        "name\tdescription\nlynx\ta wild cat, with tufts\nokapi",
    ],
)
def test_read_class_descriptions_finds_the_description_column(source):
    assert read_class_descriptions(source) == {"lynx": "a wild cat, with tufts", "okapi": ""}


def test_read_vocabulary_counts_a_repeated_word_once():
    assert read_vocabulary(["word 7", "lynx", "Word_7"]) == ["word 7", "lynx"]


def test_read_vocabulary_has_a_limit_of_100_000_words():
    words = [f"word {index}" for index in range(100_001)]
    assert len(read_vocabulary(words[:-1])) == 100_000
    with pytest.raises(InputError, match="over 100,000 names in the vocabulary"):
        read_vocabulary(words)
