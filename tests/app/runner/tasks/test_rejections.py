from effortgate.runner.tasks.rejections import Rejection, causes_of


def test_rejections_are_grouped_by_the_error_that_they_share():
    def missing(name, folder):
        return (
            f"ImportError while importing test module\nE   ImportError: cannot import name '{name}' ({folder}/urls.py)"
        )

    outputs = [missing("url_quote", "/a"), "E  AssertionError: 1", missing("url_quote", "/b"), missing("other", "/c")]
    outputs += ["E  AssertionError: 1", missing("url_quote", "/d")]
    rejections = [Rejection(str(number), "fails_on_commit", output) for number, output in enumerate(outputs)]
    causes = causes_of([*rejections, Rejection("6", "passes_on_parent", missing("url_quote", "/a"))])
    assert [(cause.reason, cause.error, cause.count, cause.commit) for cause in causes] == [
        ("fails_on_commit", "ImportError: cannot import name 'url_quote'", 3, "0"),
        ("fails_on_commit", None, 3, "1"),
        ("passes_on_parent", None, 1, "6"),
    ]
