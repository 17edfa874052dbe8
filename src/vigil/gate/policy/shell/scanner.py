"""Reads words, quotes and here-documents as bash does, and refuses what shells read differently.

tree-sitter-bash cannot be given this job. Without reporting an error, it misses commands in
here-documents, in `${...}` and between backquotes, and joins a line to the one before it.
"""

import re
from functools import cache

from vigil.gate.policy.shell.limits import Budget, Unparsable
from vigil.gate.policy.shell.tokens import (
    NAME,
    Assignment,
    Piece,
    Redirection,
    Script,
    Source,
    Token,
    Word,
    bare,
)

_END = r"(?=[ \t\n;&|()<>]|\\\n[ \t\n]|\Z)"
# A line may be continued between tokens, but not inside one.
_BLANKS = r"(?:[ \t]++|(?:(?<![^ \t\n])|(?<=&&)|(?<=\|\|))\\\n|\\\n(?=[ \t\n]))*+"
_GAP = _BLANKS + r"(?:#[^\n]*+)?"
_KEYWORD = r"(?:if|then|elif|else|fi|while|until|do|done|esac|\{|\})" + _END
_OPERATOR = r";;&|;;|;&|;|&&|\|\||\|&|\||&(?!>)|\(|\)"
_REDIRECTION = r"([0-9]{1,4}(?=[<>]))?(<<<|<<-|<<|<>|<&|>&|>>|>\||&>>|&>|[<>](?!\())"
_WORD_START = r"[^ \t\n;&|()<>]|[<>]\("
_FUNCTION = r"([\w.:-]++)[ \t]*+\([ \t]*+\)"
_CLOSERS = ("fi", "done", "esac", "}", ")")
_ESCAPES = dict(zip("abefnrtv\\'\"", "\a\b\x1b\f\n\r\t\v\\'\"", strict=True))

_compiled = cache(lambda pattern: re.compile(pattern, re.DOTALL | re.ASCII))


def scan(source: Source, budget: Budget) -> Script:
    return _Scanner(source, budget).script(nested=False)


class _Cursor:
    def __init__(self, source: Source, budget: Budget) -> None:
        budget.spend(characters=len(source.text))
        self.source, self.budget = source, budget
        self.at = 0

    def sees(self, pattern: str) -> re.Match[str] | None:
        return _compiled(pattern).match(self.source.text, self.at)

    def take(self, pattern: str) -> re.Match[str] | None:
        if found := self.sees(pattern):
            self.at = found.end()
        return found

    def expect(self, pattern: str, problem: str) -> re.Match[str]:
        if found := self.take(pattern):
            return found
        raise self.refusal(problem)

    def refusal(self, problem: str) -> Unparsable:
        return Unparsable(f"{problem} at character {self.source.span(self.at, self.at)[0] + 1}")

    def needs_bash(self) -> None:
        if self.source.portable:
            raise self.refusal("syntax that only some shells have")

    def inner(self, text: str, start: int) -> "_Scanner":
        return _Scanner(self.source.inner(text, self.source.span(start, self.at)), self.budget)

    def script(self, *, nested: bool) -> Script:
        raise NotImplementedError


class _Words(_Cursor):
    def word(self) -> Word:
        pieces: list[Piece] = []
        while not self.sees(_END) or self.sees(r"[<>]\("):
            self.budget.spend()
            if found := self.take(r"""[^ \t\n;&|()<>\\'"$`]++"""):
                pieces.append(Piece("text", found[0]))
            elif self.take(r"[<>]\("):
                pieces.append(Piece("pipe", script=self.script(nested=True)))
            else:
                pieces += self._quotation() or [self._expansion(quoted=False)]
        if not pieces:
            raise self.refusal("a missing word")
        if (
            self.source.portable
            and "{" in (text := bare(tuple(pieces)))
            and re.search(r",|\.\.", text)
        ):
            self.needs_bash()
        return tuple(pieces)

    def quoted(self, closer: str) -> Word:
        """The inside of double quotes or, with no closer, of a here-document."""
        pieces = [Piece("text", "", True)]
        while not self.take(closer or r"\Z"):
            self.budget.spend()
            if found := self.take(rf"(?:[^\\$`{closer}]++|\\[^\\$`\n{closer}])++"):
                pieces.append(Piece("text", found[0], True))
            elif found := self.take(r"\\(.)"):
                pieces.append(Piece("text", found[1].strip("\n"), True))
            else:
                pieces.append(self._expansion(quoted=True, closer=closer))
        return tuple(pieces)

    def arithmetic(self, closer: str) -> Piece:
        pieces: list[Piece] = []
        depth = 0
        with self.budget.deeper():
            while depth or not self.take(closer):
                self.budget.spend()
                if found := self.take(r"""[^][(){}\\'"$`#]++|[(\[]""" + (r"|[)\]]" * bool(depth))):
                    depth += (found[0] in "([") - (found[0] in ")]")
                    pieces.append(Piece("text", found[0], True))
                else:
                    pieces.append(self._expansion(quoted=True))
        return Piece("arithmetic", inner=tuple(pieces))

    def _quotation(self) -> Word:
        if found := self.take(r"'([^']*+)'|\\([^\n])"):
            return (Piece("text", found[1] or found[2] or "", True),)
        if self.take('"'):
            return self.quoted('"')
        if found := self.take(r"\$'((?:[^\\']++|\\.)*+)'"):
            self.needs_bash()
            self.budget.spend(found[1].count("\\"))
            escape = _compiled(r"\\(?:x([0-9a-fA-F]{1,2})|([0-7]{1,3})|(.))")
            return (Piece("text", escape.sub(self._unescape, found[1]), True),)
        return ()

    def _unescape(self, escape: re.Match[str]) -> str:
        if escape[3] in _ESCAPES:
            return _ESCAPES[escape[3]]
        code = int(escape[1], 16) if escape[1] else int(escape[2] or "0", 8)
        if not 0 < code < 128:
            raise self.refusal("an escape that depends on the shell or its locale")
        return chr(code)

    def _expansion(self, *, quoted: bool, closer: str = "") -> Piece:
        start = self.at
        if self.take(r"\$\(\("):
            return self.arithmetic(r"\)\)")
        if self.take(r"\$\("):
            return Piece("command", quoted=quoted, script=self.script(nested=True))
        if found := self.take(r"`((?:[^\\`]++|\\.)*+)`"):
            if quoted and not closer and '\\"' in found[1]:
                raise self.refusal("an escaped quote between backquotes")
            self.budget.spend(found[1].count("\\"))
            text = _compiled(rf"\\(?:([\\$`{closer}])|\n)").sub(r"\1", found[1])
            script = self.inner(text, start).script(nested=False)
            return Piece("command", quoted=quoted, script=script)
        # In zsh, `$x:h` and `$x[1]` are parts of the value.
        if found := self.take(rf"\${NAME}(?=:[A-Za-z&]|\[)"):
            return Piece("parameter", found[0], quoted)
        if found := self.take(rf"\$({NAME})(?!\\\n[^ \t\n])|\$\{{({NAME})\}}"):
            return Piece("variable", found[1] or found[2], quoted)
        if found := self.take(r"\$[?#]|\$\$(?![({])"):
            return Piece("number", found[0])
        if found := self.take(r"\$[0-9*@!-]"):
            return Piece("parameter", found[0], quoted and found[0] != "$@")
        if self.take(r"\$\{"):
            with self.budget.deeper():
                return self._parameter(quoted)
        not_after = r"\w\[$" if quoted else r"\w\[$'\""
        self.expect(rf"\$(?![{not_after}]|\\\n)", "an unfinished or unsupported quote or expansion")
        return Piece("text", "$", True)

    def _parameter(self, quoted: bool) -> Piece:
        head = self.expect(rf"([#!]?)({NAME}|[0-9]++|[@*?#])", "an unsupported expansion")
        inner: list[Piece] = []
        many = head[2] == "@" or bool(self.take(r"\[@\]"))
        if not self.take(r"\[\*\]") and self.take(r"\["):
            inner.append(self.arithmetic(r"\]"))
        operator = ""
        if self.take(r":(?![-=?+])"):
            inner.append(self.arithmetic(r"\}"))
        else:
            operator = self.expect(r":?[-=?+]|[#%/^,@]|(?=\})", "an unsupported expansion")[0]
            while not self.take(r"\}"):
                self.budget.spend()
                if self.take(r"""(?:[^{}\\'"$`<>]++|[<>](?![(\\])|\\[^\n]|'[^'"$`{}\\]*+')++"""):
                    continue
                # In double quotes, whether an inner quote counts depends on the operator.
                if quoted and self.sees(r"""\$?'|\$"|"[^"]*?[\\`']"""):
                    raise self.refusal("a quote inside a quoted expansion")
                inner += self._quotation() or [self._expansion(quoted=True)]
        many = many or any(p.kind == "parameter" and not p.quoted for p in inner)
        return Piece(
            "number" if head[1] == "#" and not operator else "parameter",
            f"${{{head[2]}...}}",
            quoted and not many,
            tuple(inner),
            assigns=head[2] if operator.endswith("=") else "",
            evaluates=head[1] == "!" or operator == "@",
        )


class _Scanner(_Words):
    def __init__(self, source: Source, budget: Budget) -> None:
        super().__init__(source, budget)
        # For each open script, the here-documents whose bodies follow this line.
        self._awaited: list[list[Redirection]] = []

    def script(self, *, nested: bool) -> Script:
        """Reads to the end of the text or, if nested, to the bracket that closes the script."""
        self._awaited.append([])
        with self.budget.deeper():
            script = self._outline(nested)
        if self._awaited.pop():
            raise self.refusal("a here-document without a body")
        return script

    def _outline(self, nested: bool) -> Script:
        script = Script(self.source)
        last, brackets, negated, starts_line = "", 0, False, False
        while True:
            self.take(_GAP)
            start = self.at
            token = Token(self.source.span(start, start), negated=negated, starts_line=starts_line)
            if self.take(r"\)" if nested else r"\Z") if not brackets else None:
                return script
            ended = last == "c" or last in _CLOSERS or last == "for x in c"
            if self._newline():
                starts_line = True
                if not ended:
                    continue
                mark = ";"
            elif not last.startswith("|") or last == "||":
                if found := self.take(rf"(!|time(?:[ \t]++-p)?)(?=[ \t]){_BLANKS}(?![-\n;])"):
                    self.budget.spend()
                    if found[1] != "!":
                        self.needs_bash()
                    negated ^= found[1] == "!"
                    continue
                mark = self._token(token, last)
            else:
                mark = self._token(token, last)
            self.budget.spend(10)
            brackets += (mark == "(") - (mark == ")")
            token.span = self.source.span(start, self.at)
            if mark in _CLOSERS:
                while self._redirection(token):
                    token.span = self.source.span(start, self.at)
            if ended and mark in ("then", "elif", "else", "do", "fi", "done", "esac", "}"):
                script.outline += "; "
            script.tokens[len(script.outline)] = token
            script.outline += mark + " "
            last, negated, starts_line = mark, False, starts_line and mark == ";"

    def _token(self, token: Token, last: str) -> str:
        """Fills the token in, and returns what stands for it in the outline."""
        if last in ("case c in", ";;", ";&", ";;&") and not self.sees("esac" + _END):
            self.take(r"\(")
            token.words.append(self._next_word())
            while self.take(_BLANKS + r"\|"):
                token.words.append(self._next_word())
            self.expect(_BLANKS + r"\)", "an unfinished pattern")
            return "p )"
        if self.take(r"\(\("):
            self.needs_bash()
            token.name, token.words = "((", [(self.arithmetic(r"\)\)"),)]
            return "c"
        if found := self.take(_OPERATOR) or self.take(_KEYWORD):
            return found[0]
        if self.take(r"for[ \t]*+\(\("):
            token.words = [(self.arithmetic(r"\)\)"),)]
            return "for x in c"
        if found := self.take(rf"for[ \t]++({NAME})([ \t]++in)?{_END}"):
            token.name = found[1]
            token.words = self._words() if found[2] else [(Piece("parameter", "$@"),)]
            return "for x in c"
        if self.take("case" + _END):
            token.words = [self._next_word()]
            self.expect(rf"{_BLANKS}in{_END}", "a `case` without `in`")
            return "case c in"
        if found := self.take(r"function[ \t]++([\w.:-]++)(?:[ \t]*+\(\))?") or self.take(
            _FUNCTION
        ):
            token.name = found[1]
            return "f ( )"
        if self.take(r"\[\[" + _END):
            self._test(token)
        elif self.sees(r"(?:for|select|coproc|function|in|!|\]\])" + _END):
            raise self.refusal("a misplaced or unsupported keyword")
        else:
            self._simple_command(token)
        return "c"

    def _next_word(self) -> Word:
        self.take(_GAP)
        return self.word()

    def _words(self) -> list[Word]:
        words = []
        while self.take(_GAP) and self.sees(_WORD_START):
            words.append(self.word())
        return words

    def _simple_command(self, token: Token) -> None:
        start = end = self.at
        while True:
            if self._redirection(token):
                pass
            elif not (self.take(_GAP) and self.sees(_WORD_START)):
                break
            elif not token.words and (found := self.take(rf"({NAME})(\+?)=")):
                token.assignments.append(Assignment(found[1], self._assigned(bool(found[2]))))
            else:
                token.words.append(self.word())
                if self.sees("[<>]") and re.fullmatch(r"\{.*\}|[0-9]+", bare(token.words[-1])):
                    raise self.refusal("an unsupported descriptor")
            end = self.at
        if end == start or self.sees(r"\("):
            raise self.refusal("an unexpected bracket or end")
        self.at = end

    def _assigned(self, appended: bool) -> Word:
        self.budget.spend()
        if self.take(r"\("):
            words = self._words()
            while self._newline():
                words += self._words()
            self.expect(r"\)" + _END, "an unfinished array")
            inner = tuple(piece for word in words for piece in word)
            indexed = any(bare(word).startswith("[") for word in words)
            return (Piece("parameter", "(...)", inner=inner, evaluates=indexed),)
        word = self.word() if self.sees(rf"(?!\\\n[ \t\n])(?:{_WORD_START})") else ()
        if appended:
            self.needs_bash()
            return (Piece("parameter", "${...}", inner=word),)
        return word

    def _test(self, token: Token) -> None:
        self.needs_bash()
        token.name = "[["
        depth = 0
        while self.take(_BLANKS) and (depth or not self.take(r"(?<=[ \t])\]\]" + _END)):
            self.budget.spend()
            if found := self.take(r"&&|\|\|?|[<>](?!\()|\(" + r"|\)" * bool(depth)):
                depth += (found[0] == "(") - (found[0] == ")")
                token.words.append((Piece("text", found[0], True),))
            elif self.sees(r"#|\]\]" + _END):
                raise self.refusal("an unsupported test")
            else:
                token.words.append(self.word())
        while self._redirection(token):
            pass

    def _redirection(self, token: Token) -> bool:
        found = self.take(_BLANKS + _REDIRECTION)
        if not found:
            return False
        descriptor, operator = found[1] or "", found[2]
        if operator.startswith("&") or len(descriptor) > 1:
            self.needs_bash()
        if operator in ("<&", ">&") and self.take(_BLANKS + "-"):  # bash ends the word here
            word: Word = (Piece("text", "-"),)
        else:
            word = self._next_word()
        if ">" in operator and bare(word).startswith("!"):
            raise self.refusal("`>!`, which in zsh overwrites the next word")
        token.redirections.append(redirection := Redirection(descriptor, operator, word))
        if operator in ("<<", "<<-"):
            self._awaited[-1].append(redirection)
        return True

    def _newline(self) -> bool:
        if not self.take(r"\n"):
            return False
        if any(self._awaited[:-1]):
            raise self.refusal("a line break between a here-document and its body")
        for redirection in self._awaited[-1]:
            redirection.word = self._here_document(redirection)
        self._awaited[-1].clear()
        self.budget.spend()
        self.take(r"(?:[ \t]*+(?:#[^\n]*+)?\n)*+")
        return True

    def _here_document(self, redirection: Redirection) -> Word:
        text, start = self.source.text, self.at
        delimiter = "".join(p.text if p.kind == "text" else "$" for p in redirection.word)
        if not re.fullmatch(r"[\w.:!@%+=-][\w .:!@%+=-]{0,200}", delimiter):
            raise self.refusal("an unsupported here-document delimiter")
        tabs = "\t" if redirection.operator == "<<-" else ""
        literal = any(piece.quoted for piece in redirection.word)
        lines = []
        while True:
            if self.at == len(text):
                raise self.refusal("a here-document without its end")
            pattern = r"([^\n]*+)\n?" if literal else r"((?:[^\\\n]++|\\.?)*+)\n?"
            line = self.expect(pattern, "an unfinished line")[1].lstrip(tabs)
            if "\n" in line:
                # Shells differ on whether a continued line can be the delimiter.
                if line.replace("\\\n", "").lstrip(tabs).startswith(delimiter) or tabs:
                    raise self.refusal("a continued line in a here-document")
                line = line.replace("\\\n", "")
            if line == delimiter:
                break
            if len(self._awaited) > 1 and line.startswith(delimiter) and ")" in line:
                raise self.refusal("a here-document that a bracket may end")
            lines.append(line + "\n")
        self.budget.spend(len(lines) // 32)
        body = "".join(lines)
        return (Piece("text", body, True),) if literal else self.inner(body, start).quoted("")
