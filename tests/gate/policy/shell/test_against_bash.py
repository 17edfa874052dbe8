"""Runs generated scripts in bash, where the only programs are wrappers and stubs that log.

SHELL_CASES and SHELL_SEED choose a longer or another run.
"""

import contextlib
import os
import random
import re
import shlex
import shutil
import signal
import subprocess

import pytest

from vigil.gate.policy.shell import UNKNOWN_FOLDER, Unparsable
from vigil.gate.policy.shell.flow import follow
from vigil.gate.policy.shell.limits import Budget
from vigil.gate.policy.shell.parts import describe

BASH = shutil.which("bash")
CASES = int(os.environ.get("SHELL_CASES", "250"))
SEED = int(os.environ.get("SHELL_SEED", "0"))
TOOLS = ["bash", "sh", "cat", "env", "find", "nice", "timeout", "xargs"]
STUB = """#!/bin/sh
printf '%s\\036' "$(printf '%s\\037' {name} "$PWD" "$@")" >> "$STUB_LOG"
exit {status}
"""

# A capital between angle quotes is filled in: Script, Command, Program call, Word, Quoted script.
WORDS = r"""
a b -r --k=v 'a_b' "a_b" a\_b "" '' a"b"'c' \$x '$x' "\$x" "a\b" $'a\tb' $'\x41\'' a#b a=b {} $
$x "$x" ${x} "${y}z" $y "$y" $x$y "$x_$y" "$HOME" "$PWD" ~ ~/a "~" a=~ a~ "$1" "$@" $? ${#x}
{a,b} a{,b}c {1..3} {a}{b,c} {a,{b,c}} {a,"b"} $x{a,b} {$x,b} \{a,b} {a},{b} {a..c} {~,a}
* f* "f"* f? [f]1 "*" .h* n* [ ] ! in do } {
$(«S») "$(«S»)" `«P»` "`«P»`" <(«S») ${z:-$(«P»)} "${z:-`«P»`}" "${z:-"$(«P»)"}" ${x#$(«P»)}
${y:=k} ${z:-'$(ok)'} "${z:-'a'}" $((1+2)) $((n=4)) $((1/0)) `ok_\`no\``
""".split()  # noqa: SIM905
RARE_WORDS = r"""$((x)) ${v[$(«P»)1]} $(($(«P»)1)) ${!x} ${x:y} "${z:-'$(ok)'}" ${x@P}""".split()  # noqa: SIM905
CALLS = [
    "ok",
    "no",
    "ok «W»",
    "no «W»",
    "ok «W» «W»",
    "o'k' «W»",
    "\\ok «W» \\\n «W»",
    'ok "$x" $y',
]
COMMANDS = [
    *["«P»"] * 20,
    *["cd d", "cd e", "cd missing", "cd", 'cd "$x"', "cd d/e", "(cd d && cd .. && «P»)"] * 2,
    *["x=«W»", "y=«W»", "x=d", "y=e", "x='a b'", "x= y=$x", "export x=«W»", "x+=a"] * 2,
    *["x='v[$(no hidden)]'", "IFS=a", "CDPATH=d", "HOME=d", "unset x", "read x <<< q", "v=(«W»)"],
    *["printf -v y k", "x=«W» «P»", "x=e eval «Q»", "x=e bash -c «Q»", "x=e :", "set -e"],
    *["«P» >o1", ">o2 «P»", "«P» 2>&1 >>o3 «W»", "«P» <missing", "«P» &>o4", '«P» >"o$x"'],
    *["«P» <<<«W»", "«P» >&o5", "«P» <>o6", "«P» >&-", "cd d <missing", "{ «S»\n} >o7"],
    *["(«S»\n)", "{ «S»\n}", "{ «S»\n} <missing", "! «P»", "! cd d", "time «P»", "exit", "break"],
    *["continue", "if «S»\nthen «S»\nfi", "if «C»; then «C»; elif «C»; then «C»; else «C»; fi"],
    *["for x in «W» «W»; do «S»\ndone", "for y in d e\ndo «S»\ndone", "pushd d", "popd"],
    *["for ((i=0; i<2; i++)); do «P»; cd d; done", "while «P»; do «C»; break; done"],
    *["case «W» in a|«W») «C»;; (b) «C»;& *) «S»\nesac", "g() { cd d; x=e; }; g", "cd() { ok; }"],
    *["[[ «W» == «W» && -n «W» ]]", "[[ a =~ (b|$(«P»)) ]]", "[[ $x -eq 1 ]]", '[ -n "$x" ]'],
    *['test -v "$x"', "eval «Q»", "bash -c «Q»", "sh -ec «Q»", "command «P»", "builtin cd d"],
    *["env x=«W» «P»", "env -C d «P»", "env -u y -- «P»", "timeout -k 9 9 «P»", "nice -n1 «P»"],
    *["echo a b | xargs «P»", "echo a | xargs -I% ok x%y", "echo a | xargs -n1 env «P»"],
    *["find . -name f1 -exec «P» {} \\;", "find . -name f1 -execdir ok {} + -exec no \\;"],
    *["{ «P» <<E\n$(«P») `«P»` \\$(no)\n  E\nE\n}", "{ «P» <<'E' | «P»\n$(no)\\\nE\n}"],
    *["{ «P» <<-E; «P» <<F\n\t'$(«P»)'\n\tE\n\"`«P»`\"\nF\n}", "ok \"$(cat <<'E'\na)\n\nE\n)\""],
]
JOINS = ["; ", "\n", " && ", " && ", " || ", " | ", " & ", " # no\n", " &&\n"]
TYPOS = [*"\\'\"`$(){}#;&|<! \n\t\r=-", "\\\n", "$(", "${", "<<E\n", "\nE\n", " ok ", "''"]


def generate(rng, kind="S", depth=0):
    if kind == "Q":
        return shlex.quote(generate(rng, "S", depth))
    if kind == "S":
        count = rng.randint(2, 5) if depth == 0 else rng.randint(1, 2)
        form = "«C»" + "".join(rng.choice(JOINS) + "«C»" for _ in range(count - 1))
    elif kind == "W":
        words = WORDS[:30] if depth > 4 else RARE_WORDS if rng.random() < 0.01 else WORDS
        form = rng.choice(words).replace("_", " ")
    else:
        form = rng.choice(COMMANDS if kind == "C" and depth < 4 else CALLS)
    return re.sub("«(.)»", lambda slot: generate(rng, slot[1], depth + 1), form)


def mistyped(rng, script):
    # A typo beside a slash or dots could name a file outside the test's folder.
    if "/" in script or ".." in script or "()" in script:
        return script
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(script))
        script = script[:at] + rng.choice([*TYPOS, "", ""]) + script[at + rng.randint(0, 1) :]
    return script


class Sandbox:
    def __init__(self, root):
        self.programs, self.log, self.files = root / "bin", root / "log", root / "files"
        self.folder, self.home = self.files / "work", self.files / "home"
        self.programs.mkdir()
        for tool in TOOLS:
            (self.programs / tool).symlink_to(shutil.which(tool))
        for name, status in (("ok", 0), ("no", 1)):
            (self.programs / name).write_text(STUB.format(name=name, status=status))
            (self.programs / name).chmod(0o755)
        for folder in (self.folder / "d/e", self.folder / "d/d", self.folder / "e", self.home):
            folder.mkdir(parents=True)
        self.fixtures = {self.folder / name for name in ("f1", "f2", ".hidden", "d/f1")}
        for file in self.fixtures:
            file.touch()

    def run(self, script):
        """The calls that the stubs logged, and the files that the script made."""
        self.log.write_text("")
        with subprocess.Popen(
            [BASH, "--norc", "-c", "--", script],
            cwd=self.folder,
            env={"PATH": self.programs, "HOME": self.home, "STUB_LOG": self.log},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process:
            try:
                process.communicate(timeout=5)
            except subprocess.TimeoutExpired:
                pass
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        made = {file for file in self.files.rglob("*") if file.is_file()} - self.fixtures
        for file in made:
            file.unlink()
        records = self.log.read_bytes().decode().split("\x1e")[:-1]
        return [record.split("\x1f")[:-1] for record in records], made


def fits(words, args):
    """Whether the arguments are what the parser said of them."""
    if not words:
        return not args
    word, *rest = words
    if word.known:
        return args[:1] == [word.text] and fits(rest, args[1:])
    for count in range(len(args) + 1) if word.many else [1]:
        taken = args[:count]
        if (
            len(taken) == count
            and all(arg.startswith(word.prefix) for arg in taken[:1])
            and fits(rest, args[count:])
        ):
            return True
    return False


@pytest.mark.skipif(not all(map(shutil.which, TOOLS)), reason="needs bash and the GNU wrappers")
def test_every_program_that_bash_runs_is_a_part(tmp_path):
    sandbox = Sandbox(tmp_path.resolve())
    compared, calls_seen, misses = 0, 0, []
    for case in range(SEED, SEED + CASES):
        rng = random.Random(case)
        script = generate(rng)
        script = mistyped(rng, script) if case % 2 else script
        try:
            commands = follow(script, str(sandbox.folder), str(sandbox.home), Budget())
        except Unparsable:
            continue
        if any(command.kind == "unknown" for command in commands):
            continue
        calls, made = sandbox.run(script)
        compared, calls_seen = compared + 1, calls_seen + len(calls)
        for program, folder, *args in calls:
            if not any(
                command.kind == "command"
                and command.words[0].text == program
                and (command.folder == folder or command.folder.startswith(UNKNOWN_FOLDER))
                and fits(command.words[1:], args)
                for command in commands
            ):
                misses.append((case, script, program, folder, args))
        files = [file for command in commands for file in describe(command).files]
        writes = [file for file in files if file.access == "write"]
        if not any(
            file.wildcard or UNKNOWN_FOLDER in file.path or "$" in file.path for file in writes
        ):
            paths = {file.path for file in writes}
            misses += [(case, script, file) for file in made if str(file) not in paths]
    print(f"{compared} of {CASES} scripts were compared, with {calls_seen} calls")
    assert not misses, "\n".join(map(repr, sorted(misses, key=lambda miss: len(miss[1]))[:20]))
    assert compared > CASES / 2
    assert calls_seen > compared
