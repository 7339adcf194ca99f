from numpy.random import default_rng

from effortgate.experiments.lesson_matching import Injection, choose, keeping_earlier_coins
from effortgate.experiments.routing.learner import Beta


def test_a_lesson_on_probation_goes_first_and_leaves_its_place_empty_when_withheld():
    counters = {"good": Beta(100, 100, 1), "suspect": Beta(100, 1, 100)}
    draws = [choose(["good", "suspect"], 1, {"suspect"}, counters, default_rng(seed)) for seed in range(20)]
    assert {(tuple(drawn.injected), tuple(drawn.withheld)) for drawn in draws} == {
        (("suspect",), ()),
        ((), ("suspect",)),
    }


def test_a_second_draw_tosses_only_the_coins_of_new_lessons():
    earlier = Injection(injected=["a"], on_trial=["a", "b"], withheld=["b"])
    drawn = Injection(injected=["b"], on_trial=["a", "b", "c"], withheld=["a", "c"])
    assert keeping_earlier_coins(drawn, earlier) == Injection(["a"], ["a", "b", "c"], ["b", "c"])
