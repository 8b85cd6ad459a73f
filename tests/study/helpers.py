"""Small problems, and forked processes, which cost no second import of torch."""

import multiprocessing

import numpy as np

import kpm

BOX = {"x": (0, 1), "y": (0, 1)}
FORK = multiprocessing.get_context("fork")


def hill(params):
    return -((params["x"] - 0.3) ** 2) - (params["y"] - 0.6) ** 2


def answer(query):
    """The exact result of a value, gradient or duel on the hill."""
    if query.feedback == "duel":
        return "a" if hill(query.params) > hill(query.other) else "b"
    if query.feedback == "gradient":
        return [-2 * (query.params["x"] - 0.3), -2 * (query.params["y"] - 0.6)]
    return hill(query.params)


def play(study, rounds, evaluate=answer, **options):
    queries = []
    for _ in range(rounds):
        queries.append(study.ask(**options))
        study.tell(queries[-1], evaluate(queries[-1]))
    return queries


def settings(queries):
    """`queries x numbers`, with a duel's two points side by side."""
    return np.array([[v for point in q.points for v in point.values()] for q in queries])


def started(function, *arguments):
    process = FORK.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def together(function, count):
    """Run `function(i)` in `count` processes that start at once. All must succeed."""
    barrier = FORK.Barrier(count)

    def child(i):
        barrier.wait()
        function(i)

    processes = [started(child, i) for i in range(count)]
    for process in processes:
        process.join(300)
    assert [process.exitcode for process in processes] == [0] * count


class Slope(kpm.Feedback):
    """A kind from outside the package: the rise of f over 0.1 in x."""

    def observe(self, f, x):
        return f.at(x, [[0.1, 0], [0, 0]]).sum(x.new_tensor([1, -1]))
