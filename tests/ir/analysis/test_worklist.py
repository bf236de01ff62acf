from ir.analysis.worklist import Worklist


def test_numbers_come_in_order_and_once_each():
    assert list(Worklist([3, 1, 3, 2])) == [1, 2, 3]
    assert list(Worklist([3, 1, 3, 2], descending=True)) == [3, 2, 1]


def test_a_number_that_has_had_its_turn_may_be_added_again():
    worklist, seen = Worklist([0, 1, 2]), []
    for number in worklist:
        seen.append(number)
        if seen == [0, 1]:
            worklist.add(2)
            worklist.add(0)
    assert seen == [0, 1, 0, 2]
