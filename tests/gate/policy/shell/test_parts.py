import pytest

from vigil.gate.policy.shell import TooCostly, Unparsable, parse


def parts(text):
    return parse(text, "/repo", "/home/me")


def fields(text):
    (part,) = parts(text)
    return part.fields


def files(text):
    return [(f.access, f.path) for part in parts(text) for f in part.files if f.access != "enter"]


@pytest.mark.parametrize(
    ("text", "programs"),
    [
        ("a | b && c; d & e || f\ng", "a b c d e f g"),
        ('a "$(b `c`)" <(d) ${x:-$(e)}', "a b c d e"),
        ("if a; then b; else c; fi; while d; do e; done", "a b c d e"),
        ("a <<E\n$(b)\nE\nc <<'E'\n$(no)\nE", "a b c"),
        ("a '$(no)' \\$no # ; no", "a"),
        ("bash -c 'a; sh -ec b'", "a b bash sh"),
        ("sudo -u x env A=1 timeout -k 1 2 a", "a env sudo timeout"),
        ("xargs -n1 a; find . -exec b {} \\;", "a b find xargs"),
        ("uv run python3.12 -m a", "a python3.12 uv"),
        ("x=a; $x", "a"),
    ],
)
def test_every_command_is_a_part(text, programs):
    assert sorted({part.fields["program"] for part in parts(text)} - {""}) == programs.split()


def test_words_lose_their_quotes():
    command = fields("""./bin/l"s" -la 'a b' c\\ d $'\\x41' {e,f} ~/g""")
    assert (command["program"], command["path"], command["name"]) == ("ls", "./bin/ls", "./bin/ls")
    assert command["args"] == ["-la", "a b", "c d", "A", "e", "f", "/home/me/g"]


@pytest.mark.parametrize(
    ("text", "form", "operands"),
    [
        ("/usr/bin/git -C web --no-pager push -uf origin a", "git push -u -f", ["origin", "a"]),
        ("git commit -am -f -- -x", "git commit -a -m --", ["-x"]),
        ("git stash drop 1", "git stash drop", ["1"]),
        ("go test --run=A -count 1 .", "go test -run -count", ["."]),
        (".venv/bin/pip3 install a", "pip install", ["a"]),
        # The word after an unfamiliar flag may be that flag's value.
        ("npm --cache test publish", "npm --cache", ["test", "publish"]),
        ("git --git-dir=x status", "git --git-dir", ["status"]),
    ],
)
def test_subcommands_flags_and_operands(text, form, operands):
    assert (fields(text)["form"], fields(text)["operands"]) == (form, operands)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("grep -A 2 .env a", [("search", "/repo/a")]),
        ("grep -e .env a", [("search", "/repo/a")]),
        ("rg x", [("search", "/repo")]),
        ("true | rg x", []),
        ("sed -i '' p ../a", [("write", "/a")]),
        ("cp a b", [("write", "/repo/b"), ("write", "/repo/b/a"), ("read", "/repo/a")]),
        ("echo a <b >>c 2>&1 2>/dev/null", [("read", "/repo/b"), ("write", "/repo/c")]),
        ("git commit -m .env", []),
        ("git -C /x diff a", [("read", "/x/a")]),
        ("cd /x && rm a", [("delete", "/x/a")]),
        ("cd /x; rm a", [("delete", "/x/a"), ("delete", "/repo/a")]),
        ('cat "$x/a"', [("read", "/<unknown>/a")]),
        ("sort a > a", [("read", "/repo/a"), ("write", "/repo/a"), ("delete", "/repo/a")]),
        ("x=/a/b; rm $x:h", [("delete", "/<unknown>")]),  # In zsh, this is /a.
        ("x=/a/b; rm ${x}:h", [("delete", "/a/b:h")]),
        ("./a.sh", [("run", "/repo/a.sh")]),
    ],
)
def test_files(text, expected):
    assert files(text) == expected


def test_a_command_in_a_workspace_package_stays_in_the_workspace_unless_it_climbs():
    assert ("delete", "/repo/<package>/a") in files("pnpm -F web exec rm a")
    assert ("delete", "/<unknown>/a") in files("pnpm -F web exec rm ../a")


def test_what_is_no_command_is_a_part_too():
    found = [(p.fields["kind"], p.fields["name"]) for p in parts("A=$B; >c; ls() { d; }")]
    assert found == [
        ("assignment", ""),
        ("redirection", ""),
        ("function", "ls()"),
        ("command", "d"),
    ]
    assert (fields("A=$B")["assignments"], fields("A=$B")["expands"]) == (["A=$B"], ["B"])


@pytest.mark.parametrize(
    ("text", "hides"),
    [
        ('a "$x"', True),
        ("a b$x", True),
        ('a -"$x"', True),
        ('a "b$x"', False),
        ('a -- "$x"', False),
    ],
)
def test_a_word_that_could_become_a_flag(text, hides):
    assert (fields(text)["known"], fields(text)["hides_flags"]) == (False, hides)


@pytest.mark.parametrize("text", ["$x", "$(a) b", "a | sh", 'eval "$x"', "env -S a", "trap a EXIT"])
def test_what_runs_may_be_unknown(text):
    assert any(part.reason for part in parts(text))


@pytest.mark.parametrize(
    "text", ["a 'b", "a $(b", "if a; then", "a <<E\nb", "a \0", "a )", "a >! b"]
)
def test_text_that_does_not_parse(text):
    with pytest.raises(Unparsable):
        parts(text)


@pytest.mark.parametrize(
    "text",
    ["a;" * 400_000, "$(" * 400_000, "a " * 500_000, "a=bb;" + "a=$a$a;" * 60, "a" * 2_000_000],
    ids=["commands", "nesting", "words", "doubling", "length"],
)
def test_a_script_past_a_limit_is_refused(text):
    with pytest.raises(Unparsable):
        parts(text)


def test_a_small_budget_runs_out_where_the_full_one_does_not():
    assert len(parse("a " * 2000)) == 1
    with pytest.raises(TooCostly):
        parse("a " * 2000, steps=1000)
