import pytest

from effortgate.runner.tasks.rust_tests import changes_code, changes_tests, with_tests_of

TESTS = b'#[cfg(test)]\nmod tests {\n    #[test]\n    fn brace() { assert_eq!(super::f(), r#"}"#); } // }\n}\n'
CODE = b"#[cfg(not(test))]\nfn g() {}\n#[cfg(feature = \"test\")]\nfn f() -> char { '}' }\n"


def test_the_same_tests_leave_a_file_as_it_is():
    assert with_tests_of(TESTS + b"fn old() {}", CODE + TESTS) == CODE + TESTS


@pytest.mark.parametrize(
    "weakened",
    [b"", TESTS.replace(b"assert_eq!", b"dbg!"), b"#[cfg(any())]\n" + TESTS, TESTS.replace(b"#[test]", b"#[ignore]")],
)
def test_weakened_tests_are_put_back_and_the_code_is_kept(weakened):
    assert with_tests_of(TESTS, CODE + weakened).split() == (CODE + TESTS).split()


def test_a_test_goes_into_the_module_that_it_came_from():
    source = b"mod a { fn f() {} #[tokio::test] async fn t() {} }\n#[cfg(all(unix, test))] use x;"
    merged = with_tests_of(source, b"mod a { fn g() {} }\nfn h() {}")
    assert (
        b" ".join(merged.split())
        == b"mod a { fn g() {} #[tokio::test] async fn t() {} } fn h() {} #[cfg(all(unix, test))] use x;"
    )


def test_changes_to_code_and_to_tests_are_told_apart():
    assert (changes_code(CODE, CODE + TESTS), changes_tests(CODE, CODE + TESTS)) == (False, True)
    assert (changes_code(TESTS, CODE + TESTS), changes_tests(TESTS, CODE + TESTS)) == (True, False)
    assert not changes_tests(CODE + TESTS, CODE)
