"""adjustments.csv, as staff type it and as spreadsheets save it."""

import pytest

from tools.command import UserError
from tools.grading.classroom.adjustments import read_adjustments

HEADER = "student,task,score,comment\n"


@pytest.fixture
def read(save):
    return lambda text: read_adjustments(save("a.csv", text), ["Zoë", "007"], {"task1": 4.5})


@pytest.mark.parametrize(
    "text",
    [
        HEADER + 'Zoë,task1,3.5,"Late, a day"',
        "\ufeffsep=;\r\nStudent;Task;Score;Comment\r\nZoë;task1;3,5;Late, a day\r\n;;;\r\n",
        "Appeals\n\ncomment\tby\tscore\ttask\tstudent\nLate, a day\tme\t3.50\tTask1\t zoe\u0308 \n",
        HEADER + 'Zoë,task1,,"Late,"\n' + HEADER + "Zoë,task1,3.5,a day,,\n",
    ],
)
def test_forms_that_mean_the_same(read, text):
    assert read(text) == {("Zoë", "task1"): (3.5, "Late, a day")}


def test_a_name_as_the_gradebook_quotes_it_a_zero_and_an_empty_file(read):
    assert read(HEADER + "'007,task1,0\n") == {("007", "task1"): (0, "")}
    assert read("") == read(HEADER) == {}


@pytest.mark.parametrize(
    "text, cause",
    [
        (HEADER + "\nZed,task1,1,", "line 3: there is no student 'Zed'"),
        (HEADER + "Zoë,task9,1,", "line 2: there is no task 'task9'"),
        *((HEADER + f"Zoë,task1,{s},", "line 2: .* from 0 to 4.5") for s in ("-1", "45", "50%")),
        (HEADER + "Zoë,task1,3,5,late", "line 2: too many cells"),
        (HEADER + 'Zoë,task1,3,"open\n007,task1,1,', "line 3"),
        (HEADER + "Zoë,task1,1,\nZoë,task1,2,", "line 3: an earlier line"),
        ("Zoë,task1,1,", "needs a header"),
        ((HEADER + "Zoë,task1,1,").encode("cp1252"), "save it as CSV UTF-8"),
    ],
)
def test_a_mistake_is_named(read, text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)
