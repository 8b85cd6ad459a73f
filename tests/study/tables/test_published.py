"""Tables of votes in the forms in which they are published."""

import pytest

from kpm.study.tables import published

VOTES = [("x", "y", "a"), ("y", "z", "b")]


@pytest.fixture
def read(tmp_path):
    def read(text, **rename):
        (path := tmp_path / "votes.csv").write_text(text.replace(" / ", "\n"), "utf-8")
        return published.read(path, rename)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "id,model_x,model_y,worker,winner,left,right / 0,7,8,5,left,x,y / 0,8,9,6,right,y,z",
        "observer,condition_A,condition_B,is_A_selected / M01,x,y,1 / M01,y,z,0",
        "model_a,model_b,winner / x,y,model_a / y,z,model_b",
        "model_a,model_b,response_a,response_b,winner / x,y,p,q,model_a / y,z,r,s,model_b",
        "model_a,model_b,winner_model_a,winner_model_b,winner_tie / x,y,1,0,0 / y,z,0,1,0",
        "Player1;Player2;Result / x;Y;x / y;z;Z",
        "a,b,winner / x,y,A / y,z,b",
        "a,b,b_won / x,y,false / y,z,true",
        "a,b,a_wins,b_wins / x,y,1,0 / y,z,0,1",
        "Votes of May / first,second,choice / x,y,first / y,z,second",
    ],
)
def test_each_form_gives_the_same_votes(read, text):
    votes = read(text)
    assert [row[:3] for row in votes.rows] == VOTES and votes.items == [*"xyz"]


def test_winners_and_losers_with_counts_ties_and_voters(read):
    votes = read("winner,loser,tie,count,who / x,y,0,2,ann / z,y,1,1,bo", who="voter")
    assert votes.rows == [("x", "y", "a", "ann")] * 2 + [("z", "y", "tie", "bo")]


def test_ties_probabilities_and_rows_that_say_nothing(read):
    votes = read("model_a,model_b,winner / x,y,tie (bothbad) / x,x,model_a / x,z,")
    assert votes.rows == [("x", "y", "tie", None)] and votes.skipped == 2
    votes = read("a,b,p_b / x,y,0.25 / x,y,1 / x,y,0.5")
    assert [row[2] for row in votes.rows] == [0.75, "b", 0.5]


@pytest.mark.parametrize(
    ("text", "message", "cure"),
    [
        ("a,b,winner / x,y,1 / y,z,0", "holds numbers, which do not say", {"winner": "p_a"}),
        ("home,away,winner / x,y,x / y,z,z", "no column 'a'", {"home": "a", "away": "b"}),
        (
            "m_a,m_b,t_a,t_b,winner / x,y,p,q,a / y,z,r,s,b",
            "may be in 'm_a' and 'm_b', or in 't_a' and 't_b'",
            {"m_a": "a", "m_b": "b"},
        ),
        ("a,b,choice,result / x,y,a,b / y,z,b,a", "may mean the same", {"choice": "winner"}),
        ("a,b,winner / A,B,A / B,A,A", "may be sides or items", None),
        ("left,right,winner / x,y,left / y,z,rihgt", "row 3, column 'winner'.*'rihgt'", None),
        ("left,right,winner / x,,left", "row 2, column 'right': the item is blank", None),
        ("a,b,a_won / x,y,2", "row 2, column 'a_won': write 1 if", None),
        ("a,b,score / x,y,1", "no column 'winner'", None),
        ("a,b,winner", "no votes", None),
        ("a,b,winner,count / x,y,a,1e6 / x,y,a,1e6", "limit|from 0 to", None),
    ],
)
def test_what_is_in_doubt_is_refused_by_its_cause(read, text, message, cure):
    with pytest.raises(ValueError, match=message):
        read(text)
    if cure:
        assert [row[:3] for row in read(text, **cure).rows] == VOTES
